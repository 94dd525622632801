#include "workspace/source.hpp"

#include <forebay/allocator.hpp>

#include "base/fail.hpp"
#include "base/thread_state.hpp"
#include "pool/pool_state.hpp"

namespace forebay::detail {

void* BlockSource::allocate(std::size_t bytes, std::size_t alignment) const {
  if (file) return file->allocate();
  const LabelOverride labelled{this_thread_or_throw().label, label.id()};
  return pool.allocate_aligned(bytes, alignment, stream);
}

void BlockSource::free(void* block) const noexcept {
  if (block == nullptr) return;
  if (file) return FileBlocks::free(block, stream);
  free_or_warn(pool, block, stream);
}

bool is_host_memory(const Pool& pool) noexcept {
  return state_of(pool).settings().traits.cpu_written;
}

Pool host_pool_or_default(const std::optional<Pool>& chosen, const Device& device) {
  if (!chosen) return device.default_pool(MemoryKind::pinned);
  if (!is_host_memory(*chosen)) {
    fail(ErrorCode::invalid_argument,
         "cannot use the device memory of {} as a host_pool; give a pool on host, or one with memory=pinned",
         chosen->device().name());
  }
  return *chosen;
}

Mark end_of_work(const Stream& stream) noexcept {
  CallCounter calls;
  return Mark::now(*state_of(stream).position(calls).timeline);
}

void wait_for(const Mark& mark, const Stream& stream, std::string_view action) {
  if (mark.done()) return;
  state_of(stream).device().require_driver(action);
  CallCounter calls;
  mark.timeline->wait(mark.sequence, calls);
  if (!mark.done()) {
    fail(ErrorCode::invalid_state,
         "cannot {}: a copy may still use that memory, and a captured stream cannot be waited for; "
         "synchronise the stream before the capture begins",
         action);
  }
}

}  // namespace forebay::detail
