#include "pool/checking.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "base/fail.hpp"
#include "pool/recovery.hpp"

namespace forebay::detail {
namespace {

// The most that a large block's flags can encode.
constexpr std::size_t max_guard_units = 64;

void warn_of_missing_guards(std::size_t bytes, const DeviceState& device) noexcept {
  static std::atomic<bool> warned;
  if (warned.exchange(true)) return;
  succeeds([&] {
    warn(text(
        "checked mode had no room for the guards of a block of {} bytes on {}, so writes around such blocks "
        "can go unseen; give the pool more memory",
        bytes, device.name()));
  });
}

}  // namespace

Checking::Checking(PoolState& pool) : pool_{pool}, storage_{pool.storage()}, checker_{make_checker(pool)} {}

std::optional<Request> Checking::with_guards(const Request& plain) const noexcept {
  const std::size_t unit = guard_unit(storage_.settings.traits.alignment);
  const std::size_t units = std::max(plain.alignment, unit) / unit;
  // An exact block must start its driver allocation.
  const std::size_t front = storage_.settings.traits.exact || units > max_guard_units ? 0 : units * unit;
  const std::size_t bytes =
      front + std::max(plain.charged, align_up(plain.requested + unit, storage_.settings.traits.alignment));
  if (bytes > storage_.settings.largest_block || plain.position.capturing()) return std::nullopt;

  Request guarded = plain;
  if (front != 0) guarded.guard_flags = static_cast<BlockFlags>(guard_flag * std::bit_width(units));
  const std::size_t least = guarded.guard_flags > guard_flag ? largest_small_bytes + 1 : 0;
  guarded.shortage =
      pool_.shortage_for(align_up(std::max(bytes, least), storage_.settings.traits.alignment), plain);
  return guarded;
}

// If the request fits only without guards, its padding is all the guard that it gets.
void* Checking::allocate(const Request& plain, StreamState& stream) {
  const std::optional<Request> guarded = with_guards(plain);
  void* start = guarded ? storage_.take(*guarded) : nullptr;
  if (guarded && start == nullptr) start = Recovery{pool_, *guarded, stream}.try_without_waiting();
  const Request& served = start != nullptr ? *guarded : plain;
  if (start == nullptr) start = storage_.take(plain);
  if (start == nullptr) start = Recovery{pool_, plain, stream}.run();
  if (guarded && &served == &plain) warn_of_missing_guards(plain.requested, storage_.device);

  const Address begin = address_of(start);
  const Shortage& room = served.shortage;
  const Span whole{begin, begin + (room.small ? class_info[room.size_class].bytes : room.need.bytes)};
  const Address data =
      begin + front_guard(served.guard_flags, guard_unit(storage_.settings.traits.alignment));
  if (storage_.settings.traits.poisoned) unpoison(begin, whole.bytes());
  checker_->on_allocation({whole, {data, data + plain.requested}, plain.label}, stream, plain.position);
  return pointer_to(data);
}

void Checking::announce_delay(Address base, StreamState* stream, const Position& position) {
  std::optional<std::vector<Mark>> marks;
  {
    const Locked guard{storage_.lock};
    if (const auto found = delayed_.find(base); found != delayed_.end()) marks.swap(found->second.marks);
  }
  if (marks) checker_->on_delay(base, std::move(*marks), stream, position);
}

void Checking::end_delay(Address base, const std::vector<Mark>& marks) noexcept {
  const Locked guard{storage_.lock};
  const auto found = delayed_.find(base);
  if (found == delayed_.end() || storage_.closed) return;
  if (succeeds([&] { found->second.freed.region->heap().pending_frees.release(found->second.freed, marks); }))
    delayed_.erase(found);
}

std::vector<Freed> Checking::delayed() const {
  std::vector<Freed> blocks;
  blocks.reserve(delayed_.size());
  for (const auto& entry : delayed_) blocks.push_back(entry.second.freed);
  return blocks;
}

}  // namespace forebay::detail
