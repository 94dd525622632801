#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "backend/backend.hpp"
#include "device/timeline.hpp"
#include "pool/storage.hpp"

namespace forebay::detail {

enum class Supplied : std::uint8_t { yes, at_limit, device_full, no_addresses };

/// Makes room in `list` for idle blocks that were just taken, or gives them back and throws.
template <class Entry>
void make_room_for(const std::vector<Block*>& taken, Arena& arena, std::vector<Entry>& list) {
  try {
    list.reserve(list.size() + taken.size());
  } catch (...) {
    for (Block* each : taken) arena.release(each, {});
    throw;
  }
}

/// Moves memory between a pool and its driver. The caller holds `mutex`, so that memory on its way is never
/// mistaken for missing, and does not hold the pool's lock. A driver's failure is thrown, with nothing lost.
class Supply {
 public:
  virtual ~Supply() = default;

  /// Adds ready memory until the arena of `kind` can meet the need. Under `pressure` idle memory may be moved
  /// or given back to make room.
  [[nodiscard]] virtual Supplied grow(RegionKind kind, const Need& need, bool pressure) = 0;
  /// Gives back ready memory, `bytes` of it or just over, and returns how much.
  virtual std::size_t shrink(std::size_t bytes) = 0;
  /// Gives back everything, live blocks included. What the driver refuses is abandoned.
  void release_all() noexcept;

  std::mutex mutex;

 protected:
  Supply(Storage& storage, MemorySource& source, std::size_t limit, CallCounter& calls) noexcept
      : storage_{storage}, source_{source}, limit_{limit}, calls_{calls} {}

  /// Makes a driver call.
  [[nodiscard]] MemorySource& driver() const noexcept {
    ++calls_;
    return source_;
  }
  /// `reserved_bytes` changes only under both locks, so either serves to read it.
  [[nodiscard]] std::size_t headroom() const noexcept { return limit_ - storage_.reserved_bytes; }
  /// Gives back all of a region that nothing can reach any more.
  virtual void release_region(const Region& region) noexcept = 0;

  Storage& storage_;
  MemorySource& source_;
  const std::size_t limit_;

 private:
  CallCounter& calls_;
};

/// Reserves addresses and maps pages into them.
[[nodiscard]] std::unique_ptr<Supply> make_page_supply(Storage& storage, MemorySource& source,
                                                       std::size_t limit, std::size_t capacity,
                                                       CallCounter& calls);
/// Takes whole driver allocations: segments, or under the exact strategy single blocks.
[[nodiscard]] std::unique_ptr<Supply> make_segment_supply(Storage& storage, MemorySource& source,
                                                          std::size_t limit, CallCounter& calls);

}  // namespace forebay::detail
