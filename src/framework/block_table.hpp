#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "base/hash.hpp"
#include "framework/shared_pool.hpp"

namespace forebay::detail::framework {

struct PrivatePool;

/// What frameworks round a request to, and count.
[[nodiscard]] constexpr std::size_t counted_bytes(std::size_t requested) noexcept {
  return align_up(requested, 512);
}

/// What a free needs to know of a live block, since a framework's deleter is given only the address.
struct Entry {
  /// Rarely needed fields, which are allocated on demand.
  struct Details {
    std::shared_ptr<Home> mortal_home;
    std::shared_ptr<PrivatePool> pool;
    /// PyTorch names a stream before it queues the work there, so the pool is told at the free.
    std::vector<std::shared_ptr<Home>> users;
    /// For pinned memory, the graphs that copy it at each launch.
    std::vector<std::shared_ptr<PrivatePool>> graphs;
    std::shared_ptr<void> frames;
  };

  [[nodiscard]] Details& detail() { return details ? *details : *(details = std::make_unique<Details>()); }
  [[nodiscard]] PrivatePool* pool() const noexcept { return details ? details->pool.get() : nullptr; }
  [[nodiscard]] bool has_users() const noexcept {
    return details && !(details->users.empty() && details->graphs.empty());
  }

  Address address{};
  std::size_t requested{};
  Home* home{};
  std::unique_ptr<Details> details{};
};

/// The live blocks by address. It is open-addressed, since a standard map would cost more than the pool's own
/// allocation.
class BlockTable {
 public:
  [[nodiscard]] Entry* find(Address address) noexcept {
    Entry& entry = place_of(address);
    return entry.address != 0 ? &entry : nullptr;
  }

  /// The entry is still the caller's if this throws.
  Entry& add(Entry&& entry) {
    if (2 * count_ == entries_.size()) [[unlikely]] {
      for (Entry& each : std::exchange(entries_, std::vector<Entry>(2 * entries_.size()))) {
        if (each.address != 0) place_of(each.address) = std::move(each);
      }
    }
    Entry& place = place_of(entry.address);
    count_ += place.address == 0 ? 1 : 0;
    return place = std::move(entry);
  }

  // Backward-shift deletion: a later entry moves into the gap if its probe sequence passes there, so that no
  // search ends early.
  [[nodiscard]] Entry take(Entry& entry) noexcept {
    auto gap = static_cast<std::size_t>(&entry - entries_.data());
    Entry taken = std::move(entry);
    const std::size_t mask = entries_.size() - 1;
    for (std::size_t next = (gap + 1) & mask; entries_[next].address != 0; next = (next + 1) & mask) {
      if (((next - hash_of(entries_[next].address)) & mask) < ((next - gap) & mask)) continue;
      entries_[gap] = std::move(entries_[next]);
      gap = next;
    }
    entries_[gap].address = 0;
    --count_;
    return taken;
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const Entry& each : entries_) {
      if (each.address != 0) visit(each);
    }
  }

 private:
  [[nodiscard]] static std::size_t hash_of(Address address) noexcept { return hashed_index(address, 32); }

  /// The block's entry, or the empty one where it would go.
  [[nodiscard]] Entry& place_of(Address address) noexcept {
    const std::size_t mask = entries_.size() - 1;
    for (std::size_t index = hash_of(address);; ++index) {
      Entry& entry = entries_[index & mask];
      if (entry.address == address || entry.address == 0) return entry;
    }
  }

  std::size_t count_{};
  std::vector<Entry> entries_ = std::vector<Entry>(256);  // A power of two, and at most half full.
};

}  // namespace forebay::detail::framework
