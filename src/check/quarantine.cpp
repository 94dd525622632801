#include "check/quarantine.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"
#include "pool/pool_state.hpp"

namespace forebay::detail {
namespace {

// Bounds the records, and the pause when blocks are inspected.
constexpr std::size_t max_held_blocks = 16384;
// Each inspection waits for the device once, so a quarter of the blocks leave together.
constexpr std::size_t share_to_release = 4;
constexpr std::size_t bytes_to_inspect_at_once = 4 * mib;

bool is_finished(const Mark& mark, bool driver) noexcept {
  if (mark.done() || !driver) return mark.done();
  CallCounter calls;
  succeeds([&] { mark.timeline->poll(mark.sequence, calls); });
  return mark.done();
}

/// Removes the completed marks, and returns true if none remain.
bool are_finished(std::vector<Mark>& marks, bool driver) noexcept {
  std::erase_if(marks, [&](const Mark& each) { return is_finished(each, driver); });
  return marks.empty();
}

Patterns written_guards(const CheckedBlock& block) {
  return block.has_guards ? guards_of(block.facts) : Patterns{};
}

/// Returns the end of what it has read of `seen`.
const std::uint8_t* compare(CheckedBlock& block, const BlockFacts& facts, const Patterns& patterns,
                            const std::uint8_t* seen) {
  for (const Pattern& each : patterns) {
    const unsigned bit = 1U << static_cast<unsigned>(each.fault);
    if (const auto fault = (block.reported & bit) == 0 ? find_damage(each, seen, facts) : std::nullopt) {
      block.reported |= bit;
      report(*fault);
    }
    seen += each.bytes.bytes();
  }
  return seen;
}

/// Calls `finish` on the first `most` entries, and removes those for which it returns true.
template <class Entry, class Finish>
void remove_finished(std::list<Entry>& entries, std::size_t most, const Finish& finish) {
  for (auto each = entries.begin(); each != entries.end() && most != 0; --most) {
    each = finish(*each) ? entries.erase(each) : std::next(each);
  }
}

}  // namespace

Quarantine::Quarantine(PoolState& pool, Probe& probe)
    : pool_{pool},
      probe_{probe},
      max_bytes_{process_options().check_delay},
      max_poison_{process_options().check_poison} {}

void Quarantine::admit(std::shared_ptr<CheckedBlock> block, std::vector<Mark> marks, StreamState* stream,
                       const Timeline* timeline, bool driver) {
  marks.push_back(block->guards_written);
  std::erase_if(marks,
                [&](const Mark& each) { return is_finished(each, driver && each.timeline != timeline); });
  Held held{std::move(block), std::move(marks), {}};
  // An affine stream may have been destroyed, and its order need not follow the block's last reader.
  const bool can_queue = driver && stream != nullptr && !stream->affine() && probe_.can_queue_on(*stream);
  bool poisoned = false;
  if (held.marks.empty() && (probe_.is_direct() || (driver && !can_queue))) {
    poison_now(held);
    poisoned = true;
  } else if (can_queue) {
    poisoned = queue_checks(held, *stream, *timeline);
  }
  newest_bytes_ = held.block->facts.whole.bytes();
  bytes_ += newest_bytes_;
  poisoned ? poisoned_.push_back(std::move(held)) : waiting_.push_back(std::move(held));
  catch_up(2, driver);
  trim(driver);
}

bool Quarantine::queue_checks(Held& held, StreamState& stream, const Timeline& timeline) {
  const auto is_ordered = [&](const Mark& each) { return each.timeline == &timeline || each.done(); };
  const bool alone = std::all_of(held.marks.begin(), held.marks.end(), is_ordered);
  const Patterns guards = is_ordered(held.block->guards_written) ? written_guards(*held.block) : Patterns{};
  Patterns poison = alone ? poison_of(held.block->facts, max_poison_) : Patterns{};
  // All host memory is taken first: what is queued cannot be withdrawn.
  std::list<GuardReadback> reading{{held.block, std::vector<std::uint8_t>(total_bytes(guards)), {}}};
  held.marks.reserve(held.marks.size() + 1);

  const std::optional<Mark> mark = probe_.queue(stream, guards, reading.front().seen.data(), poison);
  if (!mark) return false;
  held.marks.push_back(*mark);
  held.poison = std::move(poison);
  reading.front().mark = *mark;
  if (!guards.empty()) readings_.splice(readings_.end(), reading);
  return alone;
}

void Quarantine::poison_now(Held& held) {
  succeeds([&] {
    const Patterns guards = written_guards(*held.block);
    Patterns poison = poison_of(held.block->facts, max_poison_);
    std::vector<std::uint8_t> seen(total_bytes(guards));
    probe_.run(guards, seen.data(), poison);
    held.poison = std::move(poison);
    held.depth = fork_depth();
    compare(*held.block, held.block->facts, guards, seen.data());
  });
}

void Quarantine::catch_up(std::size_t most, bool driver) {
  remove_finished(readings_, most, [&](GuardReadback& each) {
    if (!is_finished(each.mark, driver)) return false;
    if (each.depth == fork_depth()) {
      compare(*each.block, each.block->facts, written_guards(*each.block), each.seen.data());
    }
    return true;
  });
  if (!can_reach(driver)) return;
  remove_finished(waiting_, most, [&](Held& each) {
    if (!are_finished(each.marks, driver)) return false;
    poison_now(each);
    poisoned_.push_back(std::move(each));
    return true;
  });
}

Quarantine::Inspection Quarantine::inspection_of(const Held& held) {
  Patterns patterns = written_guards(*held.block);
  if (held.depth == fork_depth()) patterns.insert(patterns.end(), held.poison.begin(), held.poison.end());
  return {held.block.get(), held.block->facts, std::move(patterns)};
}

void Quarantine::inspect(const std::vector<Inspection>& inspections) {
  std::vector<std::uint8_t> seen;
  for (auto next = inspections.begin(); next != inspections.end();) {
    const auto first = next;
    Patterns reads;
    std::size_t bytes = 0;
    for (; next != inspections.end() && bytes < bytes_to_inspect_at_once; ++next) {
      reads.insert(reads.end(), next->patterns.begin(), next->patterns.end());
      bytes += total_bytes(next->patterns);
    }
    if (!probe_.is_direct()) {
      seen.resize(std::max(seen.size(), bytes));
      if (!succeeds([&] { probe_.run(reads, seen.data(), {}); })) continue;
    }
    const std::uint8_t* at = seen.data();
    for (auto each = first; each != next; ++each) {
      for (const Pattern& pattern : each->patterns) {
        if (probe_.is_direct()) at = static_cast<const std::uint8_t*>(pointer_to(pattern.bytes.begin));
        at = compare(*each->block, each->facts, {pattern}, at);
      }
    }
  }
}

void Quarantine::inspect_everything(const PoolChecker& checker, bool driver) {
  catch_up(SIZE_MAX, driver);
  if (!can_reach(driver)) return;
  std::vector<Inspection> inspections;
  for (Held& each : poisoned_) {
    if (are_finished(each.marks, driver)) inspections.push_back(inspection_of(each));
  }
  // A block that is freed meanwhile cannot be reused, since only this class ends its quarantine.
  const auto live = immortal<Ledger>().blocks_of(checker);
  for (const auto& [block, facts] : live) {
    if (block->has_guards && is_finished(block->guards_written, driver)) {
      inspections.push_back({block.get(), facts, guards_of(facts)});
    }
  }
  inspect(inspections);
}

// The newest block is held whatever its size, unless the pool has a release threshold to keep.
bool Quarantine::is_over(std::size_t bytes, std::size_t blocks) const noexcept {
  return bytes_ - std::min(bytes_, newest_bytes_) > bytes || poisoned_.size() + waiting_.size() > blocks ||
         bytes_ > pool_.settings().release_threshold.value_or(SIZE_MAX);
}

void Quarantine::trim(bool driver) {
  if (!is_over(max_bytes_, max_held_blocks)) return;
  std::vector<Held> leaving;
  leaving.reserve(poisoned_.size() + waiting_.size());
  const auto take_oldest = [&](auto& from) {
    bytes_ -= from.front().block->facts.whole.bytes();
    leaving.push_back(std::move(from.front()));
    from.pop_front();
  };
  while (is_over(max_bytes_ - max_bytes_ / share_to_release,
                 max_held_blocks - max_held_blocks / share_to_release)) {
    waiting_.empty() || poisoned_.size() > 1 ? take_oldest(poisoned_) : take_oldest(waiting_);
  }
  release(leaving, driver);
}

void Quarantine::release_everything(bool driver) {
  catch_up(SIZE_MAX, driver);
  std::vector<Held> leaving;
  leaving.reserve(poisoned_.size() + waiting_.size());
  std::move(poisoned_.begin(), poisoned_.end(), std::back_inserter(leaving));
  std::move(waiting_.begin(), waiting_.end(), std::back_inserter(leaving));
  poisoned_.clear();
  waiting_.clear();
  bytes_ = 0;
  release(leaving, driver);
}

void Quarantine::release(const std::vector<Held>& leaving, bool driver) {
  succeeds([&] {
    if (!can_reach(driver)) return;
    std::vector<Inspection> inspections;
    for (const Held& each : leaving) {
      const auto finished = [&](const Mark& mark) { return is_finished(mark, driver); };
      if (std::all_of(each.marks.begin(), each.marks.end(), finished))
        inspections.push_back(inspection_of(each));
    }
    inspect(inspections);
  });
  for (const Held& each : leaving) pool_.checking()->end_delay(each.block->facts.data.begin, each.marks);
}

std::vector<Mark> Quarantine::pending_marks() const {
  std::vector<Mark> marks;
  for (const Held& each : poisoned_) marks.insert(marks.end(), each.marks.begin(), each.marks.end());
  for (const Held& each : waiting_) marks.insert(marks.end(), each.marks.begin(), each.marks.end());
  for (const GuardReadback& each : readings_) marks.push_back(each.mark);
  std::erase_if(marks, [](const Mark& each) { return each.done(); });
  return marks;
}

}  // namespace forebay::detail
