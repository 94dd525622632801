#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <utility>

#include "framework/counters.hpp"
#include "framework/history.hpp"
#include "framework/private_pools.hpp"
#include "framework/segments.hpp"

namespace forebay::detail::framework {

/// Names the origin of the growth and the releases that the calling thread causes during its life.
class OriginScope {
 public:
  explicit OriginScope(const Origin* origin) noexcept;
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope();

 private:
  const Origin* outer_;
};

/// What one framework holds of a pool: its blocks, its counters and its history. Every member is thread-safe.
/// The pool calls it under the page table's mutex, so it never calls the pool under its own lock.
class Ledger final : PageListener {
 public:
  explicit Ledger(PoolState& pool);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger();

  /// Takes a block that the pool has just given. It is still the caller's if this throws.
  void add(Entry&& entry, const Origin* origin) {
    const Locked guard{lock_};
    if (!waiting_.empty()) [[unlikely]]
      complete_finished();
    const Entry& added = blocks_.add(std::move(entry));
    count_allocated(added.requested, true);
    count_active(added, true);
    if (history_.is_observed()) [[unlikely]]
      note(Action::allocate, added, origin);
  }

  /// What remains of a free: either the entry's block goes to the pool, or the busy block must be settled.
  struct Removed {
    Entry entry{};
    std::optional<BusyBlock> busy{};
  };
  /// The entry's address is 0 for an unknown block. A block that no other stream uses is complete at once,
  /// unless it is `suspect`.
  [[nodiscard]] Removed remove(Address address, const Origin* origin, bool suspect) {
    const Locked guard{lock_};
    Entry* const found = blocks_.find(address);
    if (found == nullptr) return {};
    if (suspect || found->has_users()) [[unlikely]]
      return remove_as_busy(*found, origin);
    count_allocated(found->requested, false);
    count_active(*found, false);
    if (history_.is_observed()) [[unlikely]] {
      note(Action::free_requested, *found, origin);
      note(Action::free_completed, *found, origin);
    }
    return {blocks_.take(*found)};
  }
  /// The block stays active until the marks are done. Call it before the pool has the block.
  void await(BusyBlock block, const std::vector<Mark>& marks, const Origin* origin) noexcept;
  /// What the busy blocks wait for, in one private pool or anywhere.
  [[nodiscard]] std::vector<Mark> awaited(const PrivatePool* pool);

  /// Runs `use` on a live block's entry under the lock. False if there is none.
  template <class Use>
  bool with_entry(Address address, const Use& use) {
    const Locked guard{lock_};
    Entry* const found = blocks_.find(address);
    if (found != nullptr) use(*found);
    return found != nullptr;
  }
  template <class Visit>
  void for_each_in(const PrivatePool& pool, const Visit& visit) {
    const Locked guard{lock_};
    blocks_.for_each([&](const Entry& each) {
      if (each.pool() == &pool) visit(each);
    });
  }

  [[nodiscard]] std::size_t allocated() noexcept;
  [[nodiscard]] Statistics statistics();
  void count_delegated(const Metrics& now);
  void count_failure(std::size_t bytes, std::size_t device_free, const Home& home, const Origin* origin);
  void count_synchronization();
  void reset_peaks();
  void reset_totals();

  void configure(const HistoryOptions& options);
  void add_tracker(std::function<void(const Event&)> tracker);
  [[nodiscard]] std::vector<Event> history();
  bool annotate(Address address, const Origin* origin, std::shared_ptr<void>& frames);
  [[nodiscard]] std::vector<Segment> snapshot(PoolId id);
  [[nodiscard]] std::pair<void*, std::size_t> segment_at(Address address);

 private:
  void on_backed(Span span) noexcept override;
  void on_unbacked(Span span) noexcept override;

  [[nodiscard]] static bool is_small(std::size_t requested) noexcept {
    return requested <= largest_small_bytes;
  }
  [[gnu::always_inline]] void count_allocated(std::size_t requested, bool up) noexcept
      FOREBAY_REQUIRES(lock_) {
    change(counts_.metrics[allocation], is_small(requested), 1, up);
    change(counts_.metrics[allocated_bytes], is_small(requested), counted_bytes(requested), up);
  }
  [[gnu::always_inline]] void count_active(const Entry& entry, bool up) noexcept FOREBAY_REQUIRES(lock_) {
    const std::size_t requested = entry.requested;
    change(counts_.metrics[active], is_small(requested), 1, up);
    change(counts_.metrics[active_bytes], is_small(requested), counted_bytes(requested), up);
    change(counts_.metrics[requested_bytes], is_small(requested), requested, up);
    if (segments_.any_is_whole()) [[unlikely]]
      count_splits(entry, up);
  }
  void count_splits(const Entry& entry, bool up) noexcept FOREBAY_REQUIRES(lock_);
  void note(Action action, const Entry& entry, const Origin* origin) noexcept FOREBAY_REQUIRES(lock_);
  Removed remove_as_busy(Entry& entry, const Origin* origin) FOREBAY_REQUIRES(lock_);
  void end_wait(BusyBlock block, const Origin* origin) noexcept FOREBAY_REQUIRES(lock_);
  void complete_finished() noexcept FOREBAY_REQUIRES(lock_);
  template <class Visit>
  void for_each_counter(const Visit& visit) FOREBAY_REQUIRES(lock_);

  PoolState& pool_;
  SpinLock lock_;
  BlockTable blocks_ FOREBAY_GUARDED_BY(lock_);
  Statistics counts_ FOREBAY_GUARDED_BY(lock_);
  Metrics delegated_ FOREBAY_GUARDED_BY(lock_){};
  std::uint64_t earlier_stalls_ FOREBAY_GUARDED_BY(lock_){pool_.stalls};
  Segments segments_ FOREBAY_GUARDED_BY(lock_){counts_.metrics};
  History history_ FOREBAY_GUARDED_BY(lock_);
  std::list<Busy> busy_ FOREBAY_GUARDED_BY(lock_);
  /// Oldest first, and never empty.
  std::map<Timeline*, std::deque<std::pair<Sequence, BusyBlock>>> waiting_ FOREBAY_GUARDED_BY(lock_);
};

}  // namespace forebay::detail::framework
