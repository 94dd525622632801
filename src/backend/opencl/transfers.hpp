#pragma once

#include <cstdint>

#include "backend/opencl/device_memory.hpp"

namespace forebay::detail::opencl {

/// Copies and fills that touch device memory. OpenCL leaves it undefined for two queues to use one memory
/// object at once, so each command goes through a sub-buffer over its own bytes alone.
class Transfers {
 public:
  explicit Transfers(DeviceMemory& memory) noexcept : memory_{memory} {}

  void upload(cl_command_queue queue, void* to, const void* from, std::size_t bytes);
  void download(cl_command_queue queue, void* to, const void* from, std::size_t bytes);
  void copy(cl_command_queue queue, void* to, const void* from, std::size_t bytes);
  void fill(cl_command_queue queue, void* to, std::uint8_t value, std::size_t bytes);

 private:
  /// A memory object that starts at most one base alignment before some bytes, and ends with them.
  struct Window {
    Owned<cl_mem> sub_buffer;  ///< A queued command keeps its own reference.
    cl_mem memory{};
    std::size_t offset{};
  };

  [[nodiscard]] Window window(const void* start, std::size_t bytes);

  DeviceMemory& memory_;
};

}  // namespace forebay::detail::opencl
