#pragma once

#include <forebay/device.hpp>

#include <cstddef>
#include <string>

// What the system says about this machine. `root` goes before the paths in /proc and /sys.
namespace forebay::detail {

/// The machine's memory without swap, or less where this process's control group or one above it has a limit.
/// Caches that the kernel can drop count as free.
[[nodiscard]] MemoryInfo machine_memory(const std::string& root = {});

/// The machine's memory plus swap. The kernel refuses any single larger request, whatever a control group
/// allows.
[[nodiscard]] std::size_t largest_request(const std::string& root = {});

/// How many kernel mappings a process may have.
[[nodiscard]] std::size_t mapping_limit(const std::string& root = {});

[[nodiscard]] std::string processor_name(const std::string& root = {});

}  // namespace forebay::detail
