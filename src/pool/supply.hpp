#pragma once

#include "pool/page_policy.hpp"
#include "pool/page_table.hpp"
#include "pool/storage.hpp"

namespace forebay::detail {

enum class Supplied : std::uint8_t { yes, at_limit, device_full, no_addresses };

/// What growth may do to idle memory.
enum class Moves : std::uint8_t {
  none,       ///< A graph is being captured.
  by_policy,  ///< Move it, if the pool would otherwise hold too much more than it has ever used.
  all,        ///< Move or release it: there is no other room.
};

/// The heaps that give memory up.
enum class Donors : std::uint8_t { any, retired };

[[nodiscard]] inline bool is_among(Donors donors, const Heap& heap) noexcept {
  return heap.may_lose_memory() && (donors == Donors::any || heap.retired);
}

/// Moves memory between a pool's page table and its heaps: by pages, or by whole driver allocations. A
/// driver's failure is thrown, with nothing lost.
class Supply {
 public:
  explicit Supply(Storage& storage);

  /// Adds ready memory until the request's heap can serve it.
  [[nodiscard]] Supplied grow(const Request& request, Moves moves) FOREBAY_REQUIRES(pages.mutex);
  /// Notes a request that its heap cannot serve, and says whether growth may look for idle pages first.
  [[nodiscard]] bool prefers_moving(const Request& request) FOREBAY_EXCLUDES(pages.mutex);
  /// Gives back ready memory, `bytes` of it or just over, and returns how much.
  std::size_t shrink(std::size_t bytes, Donors donors = Donors::any) FOREBAY_REQUIRES(pages.mutex);
  /// For ordinary host memory: discards the physical pages behind large free blocks, which stay mapped.
  void discard_gaps() FOREBAY_REQUIRES(pages.mutex);
  /// Releases everything, live blocks included, and returns how much. Whatever the driver refuses to release
  /// is leaked.
  std::size_t release_all() noexcept FOREBAY_EXCLUDES(pages.mutex);
  /// Releases the ready host pages: only the spilled ones, or all. It is defined in page_supply.cpp.
  void release_host_pages(bool only_spilled) FOREBAY_REQUIRES(pages.mutex);

  /// From now on it grows by whole driver allocations, and so moves nothing. That is for a program that
  /// registers the pool's memory with a library, segment by segment.
  void grow_by_segments() noexcept FOREBAY_REQUIRES(pages.mutex) { paged_ = false; }

  void report_spilled() FOREBAY_EXCLUDES(storage_.lock);

  PageTable pages;

 private:
  class IdleRuns;

  // page_supply.cpp
  Supplied grow_by_pages(const Request& request, Moves moves) FOREBAY_REQUIRES(pages.mutex);
  [[nodiscard]] std::size_t bytes_to_move(std::size_t fresh, Moves moves) const noexcept
      FOREBAY_REQUIRES(pages.mutex);
  Supplied fill(const Request& request, const Growth& growth, IdleRuns& idle, Moves moves)
      FOREBAY_REQUIRES(pages.mutex);
  Supplied fill_from_host(const Request& request, const Growth& growth) FOREBAY_REQUIRES(pages.mutex);
  bool reserve(const Request& request) FOREBAY_REQUIRES(pages.mutex);
  std::size_t unmap_idle(std::size_t bytes, Donors donors, bool (*of_kind)(PageKind))
      FOREBAY_REQUIRES(pages.mutex);
  void release_unused_reservations() FOREBAY_REQUIRES(pages.mutex);

  // segment_supply.cpp
  Supplied grow_by_segment(const Request& request, bool pressure) FOREBAY_REQUIRES(pages.mutex);
  bool add_segment(const Request& request, std::size_t bytes) FOREBAY_REQUIRES(pages.mutex);
  void enter_segment(Heap& heap, RegionKind kind, Span span) FOREBAY_REQUIRES(pages.mutex);
  std::size_t release_idle_segments(std::size_t bytes, Donors donors) FOREBAY_REQUIRES(pages.mutex);

  Storage& storage_;
  std::atomic<bool> paged_{storage_.settings.traits.paged};
  MovePolicy policy_ FOREBAY_GUARDED_BY(pages.mutex){storage_.settings.traits.process_memory};
};

}  // namespace forebay::detail
