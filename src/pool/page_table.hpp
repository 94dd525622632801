#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "base/locked.hpp"
#include "pool/arena.hpp"
#include "pool/settings.hpp"

namespace forebay::detail {

/// Observes the mapping and unmapping of a pool's memory. It is called under the page table's mutex and no
/// other lock.
class PageListener {
 public:
  /// The span's region has been registered by the time of the call.
  virtual void on_backed(Span span) noexcept = 0;
  /// For a segment, it is called before the driver gets the memory back.
  virtual void on_unbacked(Span span) noexcept = 0;

 protected:
  ~PageListener() = default;
};

/// What a pool holds from its driver: virtual address ranges and the physical handles behind them, counted
/// against the limit. It knows nothing of blocks or streams, so the caller must not unmap memory that is in
/// use. A driver's failure is thrown, with nothing lost.
class PageTable {
 public:
  using Runs = std::map<Address, PageHandle>;

  /// `on_change` is called with each new value of `reserved_bytes`.
  PageTable(const Settings& settings, CallCounter& calls, std::function<void(std::size_t)> on_change) noexcept
      : settings_{settings}, calls_{calls}, on_change_{std::move(on_change)} {}

  /// One driver allocation; 0 when the device is full.
  [[nodiscard]] Address allocate(std::size_t bytes, std::size_t alignment) FOREBAY_REQUIRES(mutex);
  void release(Span allocation) FOREBAY_REQUIRES(mutex);

  /// Reserves virtual address space for much more than `least` bytes, up to `most`. Empty if the system
  /// refuses even `least`.
  [[nodiscard]] Span reserve(std::size_t least, std::size_t most) FOREBAY_REQUIRES(mutex);
  /// Also unmaps whatever is left in the reservation. Anything that the driver keeps refusing to release is
  /// leaked.
  void unreserve(Span reservation) noexcept FOREBAY_REQUIRES(mutex);
  /// False when the device is full. The handles are of one kind.
  [[nodiscard]] bool map(Address at, std::span<PageHandle> handles) FOREBAY_REQUIRES(mutex);
  /// These two take whole handles that lie side by side.
  void move(Span from, Address to, bool for_large_block) FOREBAY_REQUIRES(mutex);
  void unmap(Span span) FOREBAY_REQUIRES(mutex);
  [[nodiscard]] const Runs& runs() const noexcept FOREBAY_REQUIRES(mutex) { return runs_; }

  /// It must be no less than `reserved_bytes`.
  void set_limit(std::size_t bytes) noexcept FOREBAY_REQUIRES(mutex) { limit_ = bytes; }
  void set_ceiling(std::size_t bytes) noexcept FOREBAY_REQUIRES(mutex) { ceiling_ = bytes; }
  /// The lower of the limit and the ceiling, or `SIZE_MAX` if neither is set.
  [[nodiscard]] std::size_t limit() const noexcept { return std::min(own_limit(), ceiling_.load()); }
  [[nodiscard]] std::size_t own_limit() const noexcept { return limit_.load(); }
  [[nodiscard]] std::size_t headroom() const noexcept FOREBAY_REQUIRES(mutex) {
    return limit() - std::min(limit(), reserved_bytes());
  }
  [[nodiscard]] std::size_t reserved_bytes() const noexcept { return reserved_.load(); }
  [[nodiscard]] std::size_t peak_bytes() const noexcept { return std::max(peak_.load(), reserved_.load()); }
  void reset_peak() noexcept {
    peak_ = reserved_.load();
    peak_spilled_ = spilled_.load();
  }
  [[nodiscard]] PageStats stats() const noexcept { return {created_.load(), moved_bytes_.load()}; }
  [[nodiscard]] std::size_t metadata_bytes() const noexcept;

  // Host pages count towards neither `reserved_bytes` nor the limit. Spilled pages have a limit of their own.

  void set_spill_limit(std::size_t bytes) noexcept { spill_limit_ = bytes; }
  [[nodiscard]] std::size_t spill_limit() const noexcept { return spill_limit_.load(); }
  [[nodiscard]] std::size_t spilled_bytes() const noexcept { return spilled_.load(); }
  [[nodiscard]] std::size_t peak_spilled_bytes() const noexcept {
    return std::max(peak_spilled_.load(), spilled_.load());
  }
  [[nodiscard]] std::size_t host_bytes() const noexcept { return on_host_.load(); }
  [[nodiscard]] std::size_t headroom_for(PageKind kind) const noexcept FOREBAY_REQUIRES(mutex);

  /// Held while memory is being mapped or unmapped, so that no thread mistakes memory in transit for a
  /// shortage. It is taken before the pool's lock, and never held across a wait for a stream.
  Mutex mutex;
  std::vector<PageListener*> listeners FOREBAY_GUARDED_BY(mutex);
  /// Notifies the listeners. The table does so itself for pages, but cannot know when a segment's region is
  /// registered.
  void announce(Span span, bool backed) const noexcept FOREBAY_REQUIRES(mutex) {
    for (PageListener* each : listeners) backed ? each->on_backed(span) : each->on_unbacked(span);
  }

 private:
  [[nodiscard]] std::vector<PageHandle> handles_in(Span span) const FOREBAY_REQUIRES(mutex);
  /// Returns the memory source, and counts `calls` driver calls. An operation on host memory counts as one.
  [[nodiscard]] MemorySource& driver(std::size_t calls = 1) const noexcept;
  void set_reserved(std::size_t bytes) noexcept FOREBAY_REQUIRES(mutex);
  /// `change` wraps round for a decrease.
  void count(PageKind kind, std::size_t change) noexcept FOREBAY_REQUIRES(mutex);

  const Settings& settings_;
  CallCounter& calls_;
  const std::function<void(std::size_t)> on_change_;
  Runs runs_ FOREBAY_GUARDED_BY(mutex);
  std::atomic<std::size_t> limit_{settings_.first_limit.value_or(SIZE_MAX)};
  std::atomic<std::size_t> ceiling_{SIZE_MAX};
  std::atomic<std::size_t> reserved_{};
  std::atomic<std::size_t> peak_{};
  std::atomic<std::size_t> spill_limit_{};
  std::atomic<std::size_t> spilled_{};
  std::atomic<std::size_t> peak_spilled_{};
  std::atomic<std::size_t> on_host_{};
  std::atomic<std::size_t> run_count_{};
  std::atomic<std::uint64_t> created_{};
  std::atomic<std::uint64_t> moved_bytes_{};
};

}  // namespace forebay::detail
