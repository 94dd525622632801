#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "backend/backend.hpp"
#include "backend/opencl/buffer.hpp"
#include "backend/opencl/context.hpp"
#include "base/bytes.hpp"

namespace forebay::detail::opencl {

/// OpenCL buffers. Each is identified by an inaccessible range of host addresses that is reserved for it.
class DeviceMemory final : public MemorySource {
 public:
  struct Place {
    cl_mem buffer{};
    Span span;
    bool whole{};
  };

  /// `held_bytes` is shared by every context of the device.
  DeviceMemory(Context& context, std::atomic<std::size_t>& held_bytes) noexcept
      : context_{context}, held_bytes_{held_bytes} {}

  [[nodiscard]] MemoryAbilities abilities() const noexcept override;
  [[nodiscard]] MemoryInfo info() override;
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment) override;
  void release(void* base, std::size_t bytes) override;

  [[nodiscard]] bool empty();

  // These throw `Error` for a range that is not within one buffer.

  [[nodiscard]] Place locate(Range range);
  /// `part` lies in `block`, which is live, and starts at the base alignment.
  [[nodiscard]] cl_mem sub_buffer(Range block, Range part);

 private:
  struct Buffer {
    Owned<cl_mem> memory;
    std::size_t bytes{};
    SubBuffers sub_buffers{};
  };
  using Buffers = std::map<Address, Buffer>;

  [[nodiscard]] bool claim(std::size_t bytes) noexcept;
  [[nodiscard]] Owned<cl_mem> create_committed(std::size_t bytes);
  [[nodiscard]] std::unique_lock<std::mutex> lock();
  [[nodiscard]] Buffers::iterator holder_of(Range range);

  Context& context_;
  std::atomic<std::size_t>& held_bytes_;
  std::mutex mutex_;
  Buffers buffers_;
};

}  // namespace forebay::detail::opencl
