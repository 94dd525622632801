#include "backend/cuda/managed.hpp"

#include "base/fail.hpp"

namespace forebay::detail::cuda {

bool ManagedMemory::has(CUdevice_attribute attribute) {
  require_driver();
  int value = 0;
  const auto& [name, ask] = context_.driver().device_attribute;
  context_.check(name, ask(&value, attribute, context_.device()));
  return value != 0;
}

managed::Support ManagedMemory::support() {
  const bool available = has(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
  // An integrated GPU shares the host's memory, so nothing moves.
  return {.available = available,
          .migrates = available && !has(CU_DEVICE_ATTRIBUTE_INTEGRATED),
          .concurrent_access = available && has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS),
          .trap = managed::Trap::driver};
}

void* ManagedMemory::allocate(std::size_t bytes, managed::Attach attach) {
  if (!has(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY)) {
    fail(ErrorCode::unsupported, "{} has no managed memory; use a pool and copies", context_.name());
  }
  // Without concurrent access, the flag for the host would keep kernels out, and ours is only a hint.
  const bool to_host = attach == managed::Attach::host && takes_hints(this);
  CUdeviceptr base = 0;
  const bool allocated =
      Current{context_}.call_unless(CUDA_ERROR_OUT_OF_MEMORY, &Driver::managed_allocate, &base, bytes,
                                    unsigned{to_host ? CU_MEM_ATTACH_HOST : CU_MEM_ATTACH_GLOBAL});
  if (!allocated) return nullptr;
  ++allocations_;
  return pointer_to(base);
}

void ManagedMemory::release(void* base) {
  context_.release([&](Current& current) { current.call(&Driver::memory_free, device_pointer(base)); });
  --allocations_;
}

bool ManagedMemory::needs_idle_device() {
  return allocations_ != 0 && !has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
}

bool ManagedMemory::takes_hints(ManagedSource* place) {
  return place == nullptr ||
         static_cast<ManagedMemory*>(place)->has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
}

CUdevice ManagedMemory::ordinal_of(ManagedSource* place) noexcept {
  return place != nullptr ? static_cast<ManagedMemory*>(place)->context_.device() : CU_DEVICE_CPU;
}

void ManagedMemory::advise(Range pages, managed::Advice advice, ManagedSource* named) {
  // CUDA has no grains, and the other numbers are its own.
  if (advice > managed::Advice::unset_accessed_by || !takes_hints(this) || !takes_hints(named)) return;
  Current{context_}.call(&Driver::managed_advise, device_pointer(pages.data), pages.bytes,
                         static_cast<CUmem_advise>(advice), ordinal_of(named));
}

void ManagedMemory::prefetch(NativeStream stream, Range pages, ManagedSource* target) {
  if (!takes_hints(this) || !takes_hints(target)) return;
  Current current{context_};
  if (current.prepare(static_cast<CUstream>(stream)).active()) {
    fail(ErrorCode::invalid_state, "{}: a prefetch cannot be captured; queue it before the graph's launch",
         context_.name());
  }
  current.call(&Driver::managed_prefetch, device_pointer(pages.data), pages.bytes, ordinal_of(target),
               static_cast<CUstream>(stream));
}

}  // namespace forebay::detail::cuda
