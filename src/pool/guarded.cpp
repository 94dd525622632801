// The pool's part in checked mode: room for guards, and freed blocks that wait for the checker.
#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <utility>

#include "base/fail.hpp"
#include "device/lookup.hpp"
#include "pool/checker.hpp"
#include "pool/recovery.hpp"

namespace forebay::detail {
namespace {

// As many as a large block's flags can say.
constexpr std::size_t most_guard_units = 64;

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

std::optional<Request> PoolState::with_guards(const Request& plain) const noexcept {
  const std::size_t unit = guard_unit(storage_.traits.alignment);
  const std::size_t units = std::max(plain.alignment, unit) / unit;
  // An exact block must start its driver allocation.
  const std::size_t front = storage_.traits.exact || units > most_guard_units ? 0 : units * unit;
  const std::size_t bytes =
      front + std::max(plain.charged, align_up(plain.requested + unit, storage_.traits.alignment));
  if (bytes > settings_.largest_block || plain.position.capturing()) return std::nullopt;

  Request guarded = plain;
  if (front != 0) guarded.guard_flags = static_cast<BlockFlags>(guard_flag * std::bit_width(units));
  const std::size_t least = guarded.guard_flags > guard_flag ? largest_small_bytes + 1 : 0;
  guarded.shortage = shortage_for(align_up(std::max(bytes, least), storage_.traits.alignment),
                                  plain.alignment, plain.position);
  return guarded;
}

// Where only the bare request fits, the block has no more guard than its padding.
void* PoolState::allocate_checked(const Request& plain, StreamState& stream) {
  const std::optional<Request> guarded = with_guards(plain);
  void* start = guarded ? take(*guarded) : nullptr;
  if (guarded && start == nullptr) start = Recovery{*this, *guarded, stream}.try_gently();
  const Request& served = start != nullptr ? *guarded : plain;
  if (start == nullptr) start = take(plain);
  if (start == nullptr) start = Recovery{*this, plain, stream}.run();
  if (guarded && &served == &plain) warn_of_missing_guards(plain.requested, device_);

  const Address begin = address_of(start);
  const Shortage& room = served.shortage;
  const Span whole{begin, begin + (room.small ? class_info[room.size_class].bytes : room.need.bytes)};
  const Address data = begin + front_guard(served.guard_flags, guard_unit(storage_.traits.alignment));
  storage_.unpoison(begin, whole.bytes());
  checker_->on_allocation({whole, {data, data + plain.requested}, plain.label}, stream, plain.position);
  return pointer_to(data);
}

void PoolState::announce_free(Address address, StreamState& stream) {
  if (look_up(address).block.owner == nullptr) checker_->before_free(address, stream);
}

void PoolState::delay(const LiveBlock& block, Mark mark) {
  std::vector<Mark> marks = marks_of_uses(block.base());
  marks.push_back(mark);
  delayed_[block.base()] = {block.parts(), std::move(marks)};
  uses_.erase(block.base());
}

void PoolState::announce_delay(Address base, StreamState* stream, const Position& position) {
  std::unique_lock guard{storage_.lock};
  const auto found = delayed_.find(base);
  if (found == delayed_.end() || !found->second.marks) return;
  std::vector<Mark> marks = *std::exchange(found->second.marks, std::nullopt);
  guard.unlock();
  checker_->on_delay(base, std::move(marks), stream, position);
}

void PoolState::end_delay(Address base, const std::vector<Mark>& marks) noexcept {
  const std::lock_guard guard{storage_.lock};
  const auto found = delayed_.find(base);
  if (found == delayed_.end() || closed_) return;
  if (succeeds([&] { backlog_.release(found->second.freed, marks); })) delayed_.erase(found);
}

void PoolState::end_delays(bool may_call_driver) {
  if (checker_ && !closed()) checker_->give_way(may_call_driver);
}

}  // namespace forebay::detail
