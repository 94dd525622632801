// The work on blocks, and what orders it.
#include <forebay/buffer.hpp>

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "check/ledger.hpp"
#include "device/lookup.hpp"

namespace forebay::detail {
namespace {

// A function that keeps a buffer alive is queued with its work, or just after. So it may hold any block that
// was touched since the last function, or one of the last few before that.
constexpr std::size_t touched_blocks_to_remember = 1024;
constexpr std::size_t touched_blocks_past_a_function = 32;
constexpr int max_counts_of_handles = 8;

struct TouchedBuffer {
  Address base;
  const forebay_buffer* buffer;  // Records are never freed.
};

std::vector<std::size_t> count_handles(const std::vector<TouchedBuffer>& buffers) {
  std::vector<std::size_t> counts;
  counts.reserve(buffers.size());
  for (const TouchedBuffer& each : buffers) counts.push_back(each.buffer->count.load());
  return counts;
}

/// Finds which of these buffers the function holds a handle of, by copying the function and watching their
/// reference counts.
std::vector<Address> held_by(const std::function<void()>& function, const std::vector<Address>& blocks) {
  std::vector<TouchedBuffer> unsure;
  for (const Address each : blocks) {
    const auto* const buffer = static_cast<const forebay_buffer*>(look_up(each).block.owner);
    if (buffer != nullptr) unsure.push_back({each, buffer});
  }
  std::vector<Address> held;
  for (int round = 0; round < max_counts_of_handles && !unsure.empty(); ++round) {
    const std::vector<std::size_t> before = count_handles(unsure);
    std::function<void()> twin;
    if (!succeeds([&] { twin = function; })) return held;
    const std::vector<std::size_t> with_twin = count_handles(unsure);
    twin = nullptr;
    const std::vector<std::size_t> after = count_handles(unsure);
    // Other threads take and drop handles meanwhile, as an earlier function does when it ends.
    std::vector<TouchedBuffer> disturbed;
    for (std::size_t index = 0; index < unsure.size(); ++index) {
      if (before[index] != after[index]) {
        disturbed.push_back(unsure[index]);
      } else if (with_twin[index] > before[index]) {
        held.push_back(unsure[index].base);
      }
    }
    unsure = std::move(disturbed);
  }
  // An uncertain buffer counts as held, so that it cannot cause a false finding.
  for (const TouchedBuffer& each : unsure) held.push_back(each.base);
  return held;
}

}  // namespace

void Ledger::on_work(StreamState& stream, std::string_view work, std::span<const Range> reads,
                     std::span<const Range> writes) {
  if (!is_order_tracked(stream)) return;
  const Stack* const here = capture_stack();
  std::vector<Misuse> races;
  std::unique_lock guard{lock_};
  StreamClocks::Entry& entry = clocks_.of(stream);
  const Epoch epoch = entry.advance();
  const auto add = [&](const Range& range, bool writing) {
    const Address begin = address_of(range.data);
    Live* const live = live_around(begin);
    if (live == nullptr || live->self_ordering) return;
    const BlockFacts& facts = live->block->facts;
    const RangeAccess access{epoch, {begin, begin + range.bytes}, writing, work, here};
    if (std::optional<Misuse> race = live->history.add(access, *entry.clock, facts)) races.push_back(*race);
    std::erase(lately_touched_, facts.data.begin);
    lately_touched_.push_back(facts.data.begin);
    if (lately_touched_.size() > touched_blocks_to_remember) lately_touched_.pop_front();
  };
  for (const Range& each : reads) add(each, false);
  for (const Range& each : writes) add(each, true);
  if (stream.is_calling_thread()) entry.clock->mark_awaited();
  guard.unlock();
  report(races);
}

// Whichever handle of a buffer goes last, its free follows the functions that held one.
void Ledger::on_function(const StreamState& stream, const std::function<void()>& function) {
  std::unique_lock guard{lock_};
  clocks_.note_function(stream);
  const std::vector<Address> touched{lately_touched_.begin(), lately_touched_.end()};
  while (lately_touched_.size() > touched_blocks_past_a_function) lately_touched_.pop_front();
  guard.unlock();
  const std::vector<Address> held = held_by(function, touched);
  guard.lock();
  for (const Address each : held) {
    Live* const live = live_around(each);
    if (live != nullptr) live->history.keep_until(*clocks_.of(stream).clock);
  }
}

void Ledger::on_self_ordering(const void* block) {
  const std::lock_guard guard{lock_};
  if (Live* const live = live_around(address_of(block))) live->self_ordering = true;
}

std::shared_ptr<const WorkPoint> Ledger::end_of(StreamState& stream) {
  const std::lock_guard guard{lock_};
  return std::make_shared<WorkPoint>(WorkPoint{*clocks_.of(stream).clock});
}

std::shared_ptr<const WorkPoint> Ledger::end_of(DeviceState& device) {
  const std::lock_guard guard{lock_};
  return std::make_shared<WorkPoint>(WorkPoint{clocks_.of(device)});
}

void Ledger::on_stream_wait(StreamState& stream, const WorkPoint& point) {
  const std::lock_guard guard{lock_};
  if (stream.is_calling_thread()) {
    point.clock.mark_awaited();
  } else {
    clocks_.of(stream).clock->join(point.clock);
  }
}

void Ledger::on_host_wait(const WorkPoint& point) noexcept {
  const std::lock_guard guard{lock_};
  point.clock.mark_awaited();
}

void Ledger::on_stream_end(StreamState& stream) noexcept {
  const std::lock_guard guard{lock_};
  succeeds([&] { clocks_.remove(stream); });
}

}  // namespace forebay::detail
