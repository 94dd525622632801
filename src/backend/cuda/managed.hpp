#pragma once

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

 private:
  [[nodiscard]] bool has(CUdevice_attribute attribute);
  /// Null is the host, which always does.
  [[nodiscard]] static bool takes_hints(ManagedSource* place);
  [[nodiscard]] static CUdevice ordinal_of(ManagedSource* place) noexcept;

  Context& context_;
};

}  // namespace forebay::detail::cuda
