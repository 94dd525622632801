#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "backend/backend.hpp"
#include "backend/opencl/context.hpp"
#include "base/bytes.hpp"

namespace forebay::detail::opencl {

/// Buffers in the driver's host memory, mapped for their whole life: OpenCL's way to ask for pinned pages.
class PinnedMemory final : public MemorySource {
 public:
  explicit PinnedMemory(Context& context) noexcept : context_{context} {}

  [[nodiscard]] MemoryAbilities abilities() const noexcept override;
  [[nodiscard]] MemoryInfo info() override;
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment) override;
  void release(void* base, std::size_t bytes) override;

 private:
  struct Mapping {
    Owned<cl_mem> buffer;
    void* start{};
  };

  [[nodiscard]] std::optional<Mapping> map_new(std::size_t bytes);
  void unmap_buffer(const Mapping& mapping);

  Context& context_;
  /// The driver chooses the address. Once it has returned a misaligned one, later buffers are padded.
  std::atomic<bool> needs_slack_{};
  std::mutex mutex_;
  std::map<Address, Mapping> mappings_;
};

}  // namespace forebay::detail::opencl
