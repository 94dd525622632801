// PyTorch's CPU allocator. The layout of its base class changes between versions, so this is compiled on the
// user's machine, against the PyTorch that is installed there.
#include <c10/core/Allocator.h>
#include <c10/core/CPUAllocator.h>
#include <c10/util/Exception.h>

#include "plugins.h"

namespace {

void free_block(void* block) {
  if (block == nullptr) return;
  c10::profiledCPUMemoryReporter().Delete(block);
  forebay_plugin_host_free(block);
}

[[noreturn]] void fail(std::size_t bytes) {
  TORCH_CHECK(forebay_plugin_ran_out_of_memory(), forebay_plugin_error());
  c10::profiledCPUMemoryReporter().OutOfMemory(bytes);
  // Libraries that retry with a smaller batch look for the words of PyTorch's own allocator.
  C10_THROW_ERROR(OutOfMemoryError,
                  c10::str("DefaultCPUAllocator: can't allocate memory: ", forebay_plugin_error()));
}

class PoolAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    void* const block = forebay_plugin_host_allocate(bytes);
    if (block == nullptr && bytes != 0) fail(bytes);
    c10::DataPtr owner{block, block, free_block, c10::Device{c10::DeviceType::CPU}};
    c10::profiledCPUMemoryReporter().New(block, bytes);
    return owner;
  }

  c10::DeleterFnPtr raw_deleter() const override { return free_block; }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

/// False if another allocator has a higher priority.
extern "C" [[gnu::visibility("default")]] bool forebay_install() {
  // Tensors point to it until the process ends.
  static auto* const allocator = new PoolAllocator;
  c10::SetCPUAllocator(allocator, 1);
  return c10::GetCPUAllocator() == allocator;
}
