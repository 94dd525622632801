// A pool's creation and closing, and what `fork` does to it.
#include <bit>

#include "base/options.hpp"
#include "pool/bad_access.hpp"
#include "pool/recovery.hpp"
#include "pool/registry.hpp"

namespace forebay::detail {

PoolState::PoolState(DeviceState& device, const Settings& settings)
    : default_stream_{device.default_stream()},
      retention_{settings.traits.process_memory && !settings.release_threshold
                     ? std::make_unique<Retention>(*this)
                     : nullptr},
      storage_{device, settings},
      checking_{process_options().check ? std::make_unique<Checking>(*this) : nullptr} {
  set_step(settings.step);
  const bool strict =
      device.backend().stream_abilities().launch && !settings.source->abilities().host_accessible;
  if (strict || checking_) explain_bad_accesses();
}

PoolState* PoolState::create(DeviceState& device, const PoolOptions& options,
                             std::optional<std::size_t> spill) {
  device.require_driver("create a pool");
  run_deferred_tasks();
  // Not make_shared: threads that once used the pool would keep all of its record allocated.
  const std::shared_ptr<PoolState> pool{new PoolState{device, settle_options(device, options)}};
  Storage& storage = pool->storage_;
  storage.regions.set_keeper(pool);
  storage.caches.set_self({pool, &storage.caches});
  register_pool(pool);
  try {
    if (const std::size_t initial = pool->settings().initial; initial != 0) {
      // As an allocation, so that it recovers and fails as one does.
      const std::size_t bytes =
          pool->settings().traits.exact ? initial : std::max(initial, largest_small_bytes + 1);
      const Request request = pool->prepare(bytes, 1, pool->default_stream_, nullptr);
      const Address block = address_of(Recovery{*pool, request, pool->default_stream_}.run());
      if (const Locked guard{pool->storage_.lock}; auto live = LiveBlock::find(storage.regions, block)) {
        pool->finish_free(*live, {}, nullptr);
        storage.caches.reset_peak();
      }
      if (pool->checking_) pool->checking_->end_delay(block, {});
    }
    // Only now, since `initial` must not spill. The process's default is not meant for pinned pools.
    if (!spill && pool->settings().memory == MemoryKind::device) spill = process_options().spill;
    pool->spill_.set_limit(spill.value_or(0));
    std::unique_ptr<PoolObserver> observer = pools_observer().on_creation(*pool);
    // Another pool's recovery may be at work in this one already.
    const Locked supplying{pool->supply_.pages.mutex};
    const Locked guard{storage.lock};
    storage.observer = std::move(observer);
  } catch (...) {
    pool->teardown_.begin();
    throw;
  }
  return pool.get();
}

void PoolState::set_step(std::size_t bytes) {
  check_step(bytes);
  const Locked guard{storage_.lock};
  step_ = bytes;
  rounding_mask_ =
      (std::has_single_bit(bytes) ? std::max(bytes, settings().traits.alignment) : block_size_bound) - 1;
}

void PoolState::set_handler(Handler handler) {
  // The old handler is destroyed after the lock is released.
  auto replacement = handler ? std::make_shared<const Handler>(std::move(handler)) : nullptr;
  const Locked guard{storage_.lock};
  handler_.swap(replacement);
}

std::shared_ptr<const PoolState::Handler> PoolState::handler() {
  const Locked guard{storage_.lock};
  return handler_;
}

// A pool whose work is done takes no host memory here, since dropping it may be the cure for a lack of that.
void PoolState::close(std::vector<Mark>& work) {
  const std::vector<Mark> checked_work =
      checking_ ? checking_->checker().before_close() : std::vector<Mark>{};
  const StoppedCaches stopped{storage_.caches, storage_.lock};
  storage_.caches.spill_all();
  storage_.retire();
  std::vector<Mark> marks = storage_.all_marks();
  marks.insert(marks.end(), checked_work.begin(), checked_work.end());
  if (storage_.caches.total_usage().blocks != 0) {
    // A live block may be in the hands of any stream.
    const std::vector<Mark> device_work = device().unfinished_work();
    marks.insert(marks.end(), device_work.begin(), device_work.end());
  }
  uses_.add_all_marks(marks);
  work = std::move(marks);
  storage_.closed = true;
  if (storage_.observer) storage_.observer->on_close();
  storage_.caches.stop_for_good();
}

bool PoolState::closed() {
  const Locked guard{storage_.lock};
  return storage_.closed;
}

void PoolState::before_fork() noexcept {
  // Only a pool that the child will use needs its driver calls finished.
  if (device().backend().survives_fork()) {
    if (checking_) checking_->checker().before_fork();
    supply_.pages.mutex.lock();
  }
  storage_.caches.stop();
}

void PoolState::after_fork(bool in_child) noexcept {
  if (in_child) {
    storage_.caches.forget_other_stops();
    if (storage_.closed || device().lost_in_fork()) storage_.caches.stop_for_good();
  }
  storage_.caches.resume();
  if (!device().backend().survives_fork()) return;
  supply_.pages.mutex.unlock();
  if (checking_) checking_->checker().after_fork();
}

void retain(forebay_pool* pool) noexcept {
  pool->references.retain();
}

void release(forebay_pool* pool) noexcept {
  if (pool->references.release()) state_of(pool).teardown().begin();
}

}  // namespace forebay::detail
