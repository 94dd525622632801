#include "pool/thread_caches.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/locked.hpp"

namespace forebay::detail {
namespace {

constexpr std::uint64_t stopped_key = ~std::uint64_t{0};

std::uint64_t next_key() noexcept {
  static std::atomic<std::uint64_t> last;
  return ++last;
}

}  // namespace

/// One thread's caches. The pools own them; this returns them when the thread exits.
class ThreadCaches::Attachment final : public ThreadAttachment {
 public:
  struct Entry {
    std::uint64_t key{};
    ThreadCache* cache{};
    std::weak_ptr<ThreadCaches> owner;
  };

  Attachment() = default;
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() override {
    for (const Entry& each : entries) {
      if (const auto owner = each.owner.lock()) owner->remove(each.cache);
    }
  }

  std::vector<Entry> entries;
};

ThreadCaches::ThreadCaches(PoolLock& lock, PendingFrees& pending_frees, const Settings& settings) noexcept
    : live_key_{next_key()},
      key_{live_key_},
      mode_{settings.mode},
      reuses_pending_{!settings.traits.cpu_written},
      lock_{lock},
      pending_frees_{pending_frees} {}

ThreadCache* ThreadCaches::switch_to(ThreadState& thread) const noexcept {
  if (!thread.caches) return nullptr;
  for (const Attachment::Entry& each : static_cast<Attachment&>(*thread.caches).entries) {
    if (each.key != key_) continue;
    thread.cache_key = key_;
    thread.fast_path_key = mode_ == Mode::fast && !thread.needs_reader_fence ? key_ : 0;
    thread.cache = each.cache;
    return each.cache;
  }
  return nullptr;
}

ThreadCache* ThreadCaches::create(ThreadState& thread) noexcept {
  // A thread that cannot have a cache must still be able to free.
  const bool added = succeeds([&] { add(thread); });
  bool revokes_bias = false;
  {
    const Locked guard{lock_};
    has_cacheless_thread_ |= !added;
    revokes_bias = caches_.size() > (added ? 1 : 0) && caches_.front()->biased;
  }
  if (revokes_bias) revoke_bias();
  return switch_to(thread);
}

void ThreadCaches::revoke_bias() noexcept {
  stop();
  if (!caches_.empty() && std::exchange(caches_.front()->biased, false)) {
    usage_.absorb(caches_.front()->usage);
    lock_.clear_bias();
  }
  resume();
}

void ThreadCaches::add(ThreadState& thread) {
  if (!thread.caches) thread.caches = std::make_unique<Attachment>();
  auto& entries = static_cast<Attachment&>(*thread.caches).entries;
  std::erase_if(entries, [](const Attachment::Entry& each) { return each.owner.expired(); });
  // Reserved first, or a failure could leave the pool with a cache that no exiting thread returns.
  if (entries.size() == entries.capacity()) entries.reserve(2 * entries.size() + 1);
  auto fresh = std::make_unique<ThreadCache>(reuses_pending_);
  ThreadCache* const cache = fresh.get();
  const Locked guard{lock_};
  cache->biased = caches_.empty() && !has_cacheless_thread_;
  caches_.push_back(std::move(fresh));
  entries.push_back({key_, cache, self_});
  if (cache->biased && mode_ == Mode::fast && !thread.needs_reader_fence && stops_ == 0) {
    biased_cache_ = cache;
    lock_.bias_to_caller();
  }
}

void ThreadCaches::remove(ThreadCache* cache) noexcept {
  lock_.lock_by_spinning();
  const Locked guard{lock_, std::adopt_lock};
  if (cache->biased) lock_.clear_bias();
  // If the host is out of memory the cache stays, where `collect` still reaches it.
  if (!succeeds([&] { cache->flush_all(pending_frees_); })) return;
  usage_.absorb(cache->usage);
  std::erase_if(caches_, [&](const auto& each) { return each.get() == cache; });
}

Usage ThreadCaches::total_usage() noexcept {
  std::int64_t bytes = usage_.bytes;
  std::int64_t blocks = usage_.blocks;
  std::int64_t drop = 0;  // The largest drop of any thread below a peak that it set.
  for (const auto& each : caches_) {
    const ThreadUsage::Snapshot share = each->usage.snapshot();
    bytes += share.bytes;
    blocks += share.blocks;
    drop = std::max(drop, share.drop);
  }
  usage_.peak_bytes = std::max<std::int64_t>(usage_.peak_bytes, bytes + drop);
  return {std::max<std::int64_t>(bytes, 0), std::max<std::int64_t>(blocks, 0), usage_.peak_bytes};
}

void ThreadCaches::stop() noexcept {
  {
    const Locked guard{lock_};
    ++stops_;
    live_key_ = stopped_key;
  }
  if (mode_ != Mode::uncached) rcu_synchronize();
  lock_.lock_by_spinning();
}

void ThreadCaches::resume() noexcept {
  if (--stops_ == 0) live_key_ = key_;
  lock_.unlock();
}

void ThreadCaches::disable_fast_paths(bool closed) noexcept {
  if (std::exchange(fast_paths_disabled_, closed) == closed) return;
  if (closed) return stop_permanently();
  --stops_;
  // A thread can only bias the lock towards itself.
  ThreadCache* const own = current_thread != nullptr ? switch_to(*current_thread) : nullptr;
  if (own != nullptr && own->biased && mode_ == Mode::fast && !current_thread->needs_reader_fence &&
      stops_ == 1) {
    biased_cache_ = own;
    lock_.bias_to_caller();
  }
}

void ThreadCaches::flush_all() {
  FOREBAY_ASSERT(stops_ != 0);
  for (const auto& each : caches_) {
    usage_.absorb_blocks(each->usage);
    each->flush_all(pending_frees_);
  }
}

void ThreadCaches::reset_peak() noexcept {
  for (const auto& each : caches_) usage_.absorb(each->usage);
  usage_.peak_bytes = usage_.bytes;
}

}  // namespace forebay::detail
