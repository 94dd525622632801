#pragma once

#include <forebay/managed.hpp>
#include <forebay/pool.hpp>

#include <cstddef>
#include <string>
#include <string_view>

#include "base/bytes.hpp"

namespace forebay::detail {

/// Every option. The table in options.cpp names them, and docs/options.md describes them.
struct Options {
  PoolOptions pool;
  std::string device;
  bool asan_poison = true;
  bool check = false;
  bool check_abort = false;
  std::size_t check_delay = 64 * mib;
  std::size_t check_poison = 4 * mib;
  std::size_t check_status = 66;
  bool cuda_virtual_memory = true;
  bool cuda_exportable = true;
  bool cuda_peer_access = true;
  bool cuda_callback_threads = true;
  std::string hip_backend = "sim";
  bool leaks = false;
  bool log_errors = false;
  std::optional<std::size_t> managed_limit;
  std::optional<managed::Trap> managed_trap;
  bool managed_warn = true;
  std::string opencl_library = "libOpenCL.so.1";
  std::size_t opencl_memory = SIZE_MAX;
  bool pipes_force = false;
  std::size_t sim_devices = 2;
  std::size_t sim_memory = 16 * gib;
  bool sim_strict = false;
  bool sim_virtual_memory = true;
  bool system_huge_pages = true;
  bool system_membarrier = true;
  bool system_mremap = true;
  bool system_userfaultfd = true;
  bool system_kernel_faults = true;
  bool textures = true;
  std::string trace;
  bool trace_force = false;
  std::string trace_out_of_memory;
};

enum class OptionScope : std::uint8_t { pool, process };

/// Throws `Error` for a key that is unknown in `scope`, or a bad value.
[[nodiscard]] Options parse_options(std::string_view pairs, OptionScope scope);

/// `FOREBAY_OPTIONS`, read at the first call that succeeds. Throws `Error` while it is malformed.
[[nodiscard]] const Options& process_options();

}  // namespace forebay::detail
