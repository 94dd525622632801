#pragma once

#include <atomic>
#include <cstddef>

#include "backend/cuda/context.hpp"

namespace forebay::detail::cuda {

/// The driver's own managed memory.
class ManagedMemory final : public ManagedSource {
 public:
  explicit ManagedMemory(Context& context) noexcept : context_{context} {}

  [[nodiscard]] managed::Support support() override;
  [[nodiscard]] void* allocate(std::size_t bytes, managed::Attach attach) override;
  void release(void* base) override;
  void advise(Range pages, managed::Advice advice, ManagedSource* named) override;
  void prefetch(NativeStream stream, Range pages, ManagedSource* target) override;

  /// Whether there is an allocation that the CPU may touch only while the device is idle.
  [[nodiscard]] bool needs_idle_device();

 private:
  [[nodiscard]] bool has(CUdevice_attribute attribute);
  /// Null is the host, which always does.
  [[nodiscard]] static bool takes_hints(ManagedSource* place);
  [[nodiscard]] static CUdevice ordinal_of(ManagedSource* place) noexcept;

  Context& context_;
  std::atomic<std::size_t> allocations_{};
};

}  // namespace forebay::detail::cuda
