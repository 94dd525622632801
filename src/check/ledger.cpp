// The ledger's record of allocations and frees. ledger_work.cpp tracks the work on the blocks.
#include "check/ledger.hpp"

#include <algorithm>
#include <chrono>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "base/thread_state.hpp"

namespace forebay::detail {
namespace {

// For naming the block in a double free, or a copy, that comes after its delay has ended.
constexpr std::size_t freed_blocks_to_remember = 16384;
// The thread that holds the lock may be the one that has faulted.
constexpr std::chrono::seconds longest_wait_in_handler{1};

bool includes(const Span& span, Address address) noexcept {
  return address - span.begin < span.bytes();
}

}  // namespace

Ledger::Live* Ledger::live_around(Address address) {
  auto next = live_.upper_bound(address);
  if (next == live_.begin()) return nullptr;
  Live& live = (--next)->second;
  return includes(live.block->facts.whole, address) ? &live : nullptr;
}

std::vector<Hazard>& Ledger::hazards_of(const PoolChecker* checker, const Timeline& timeline) {
  StreamHazards& entry = hazards_[checker][&timeline];
  // A timeline passes to another stream only once its work is done.
  if (entry.generation != timeline.generation()) entry = {timeline.generation(), {}};
  std::erase_if(entry.hazards, [](const Hazard& each) { return each.access.epoch.awaited(); });
  return entry.hazards;
}

void Ledger::add(std::shared_ptr<CheckedBlock> block, StreamState& stream, const Timeline* reuser) {
  const BlockFacts& facts = block->facts;
  const std::lock_guard guard{lock_};
  Live& live = live_[facts.whole.begin] = {std::move(block), {}};
  if (reuser == nullptr || !is_order_tracked(stream) || stream.is_calling_thread()) return;
  const std::vector<Hazard>& hazards = hazards_of(facts.checker, *reuser);
  if (!hazards.empty()) live.history.inherit(hazards, clocks_.of(stream).advance());
}

void Ledger::hand_over(const PoolChecker& checker, const Timeline& from, const Timeline& to) {
  const std::lock_guard guard{lock_};
  const std::vector<Hazard> given = hazards_of(&checker, from);
  for (const Hazard& each : given) add_hazard(hazards_of(&checker, to), each);
}

void Ledger::keep_for(Live& live, StreamState& stream) {
  const std::shared_ptr<Clock>& clock = clocks_.of(stream).clock;
  // The pool records a borrowed stream's event at once.
  stream.borrowed() ? live.history.keep_until(*clock) : live.history.keep_for(clock);
  if (const auto running = clocks_.of_running_function()) live.history.keep_for(running);
}

void Ledger::remember_freed(const BlockFacts& facts) {
  freed_.push_front(facts);
  if (freed_.size() > freed_blocks_to_remember) freed_.pop_back();
}

void Ledger::note_use(Address address, StreamState& stream) {
  const std::lock_guard guard{lock_};
  if (Live* const live = live_around(address)) keep_for(*live, stream);
}

void Ledger::note_free(const PoolChecker& checker, Address address, StreamState& stream) {
  const Stack* const here = capture_stack();
  const std::lock_guard guard{lock_};
  Live* const live = live_around(address);
  if (live == nullptr) return;
  BlockFacts& facts = live->block->facts;
  if (facts.checker != &checker || facts.data.begin != address) return;
  if (facts.freed == nullptr) facts.freed = here;
  keep_for(*live, stream);
  // Some frees cannot be checked. A deleter runs after the library has seen its work finish, which the ledger
  // does not record, and an affine stream may wait for a block's other users only after the free.
  if (!is_order_tracked(stream) || stream.affine() || this_thread().in_clean_up) live->followed = false;
}

void Ledger::note_refused_free(const PoolChecker& checker, Address address) {
  const auto is_it = [&](const BlockFacts& each) {
    return each.checker == &checker && each.data.begin == address && each.freed != nullptr;
  };
  std::unique_lock guard{lock_};
  const Live* const live = live_around(address);
  const auto past = live == nullptr ? std::find_if(freed_.begin(), freed_.end(), is_it) : freed_.end();
  if (live != nullptr ? !is_it(live->block->facts) : past == freed_.end()) return;
  const BlockFacts facts = live != nullptr ? live->block->facts : *past;
  guard.unlock();
  report({Finding::Kind::double_free,
          facts,
          text("{} was freed twice", describe(facts)),
          {{"freed again", capture_stack()}}});
}

std::shared_ptr<CheckedBlock> Ledger::remove(Address base, StreamState* stream, const Timeline* reuser) {
  std::unique_lock guard{lock_};
  Live* const found = live_around(base);
  if (found == nullptr) return nullptr;
  const Live live = std::move(*found);
  const BlockFacts& facts = live.block->facts;
  live_.erase(facts.whole.begin);
  remember_freed(facts);
  if (!live.followed) return live.block;

  const std::optional<Misuse> race = live.history.check_free(facts);
  if (reuser != nullptr) {
    live.history.export_hazards(*clocks_.of(*stream).clock, facts, hazards_of(facts.checker, *reuser));
  }
  guard.unlock();
  if (race) report(*race);
  return live.block;
}

std::vector<std::pair<std::shared_ptr<CheckedBlock>, BlockFacts>> Ledger::blocks_of(
    const PoolChecker& checker) {
  std::vector<std::pair<std::shared_ptr<CheckedBlock>, BlockFacts>> blocks;
  const std::lock_guard guard{lock_};
  for (const auto& [begin, live] : live_) {
    if (live.block->facts.checker == &checker) blocks.emplace_back(live.block, live.block->facts);
  }
  return blocks;
}

const Stack* Ledger::allocation_site(Address address) {
  const std::lock_guard guard{lock_};
  const Live* const live = live_around(address);
  return live != nullptr ? live->block->facts.allocated : nullptr;
}

std::optional<BlockFacts> Ledger::last_block_at(Address address) noexcept {
  const auto deadline = std::chrono::steady_clock::now() + longest_wait_in_handler;
  for (BackOff back_off; !lock_.try_lock(); back_off.pause()) {
    if (std::chrono::steady_clock::now() > deadline) return std::nullopt;
  }
  const std::lock_guard guard{lock_, std::adopt_lock};
  if (const Live* const live = live_around(address)) return live->block->facts;
  const auto past =
      std::ranges::find_if(freed_, [&](const auto& each) { return includes(each.whole, address); });
  return past != freed_.end() ? std::optional{*past} : std::nullopt;
}

void Ledger::forget(const PoolChecker& checker) noexcept {
  const std::lock_guard guard{lock_};
  for (const auto& each : live_) {
    const BlockFacts& facts = each.second.block->facts;
    if (facts.checker == &checker) succeeds([&] { remember_freed(facts); });
  }
  std::erase_if(live_, [&](const auto& each) { return each.second.block->facts.checker == &checker; });
  for (BlockFacts& each : freed_) {
    if (each.checker == &checker) each.checker = nullptr;
  }
  hazards_.erase(&checker);
}

std::optional<Misuse> Ledger::explain_refusal(Range range, std::string_view action) {
  const Address address = address_of(range.data);
  const auto fault = [&](Finding::Kind kind, const BlockFacts& facts, std::string_view reason) {
    return Misuse{kind, facts,
                  text("a call to {} {} bytes at offset {} of {} was refused, since {}", action, range.bytes,
                       static_cast<std::ptrdiff_t>(address - facts.data.begin), describe(facts), reason)};
  };
  if (const Live* const live = live_around(address)) {
    const BlockFacts& facts = live->block->facts;
    return address < facts.data.begin ? fault(Finding::Kind::underrun, facts, "they start before it")
                                      : fault(Finding::Kind::overrun, facts, "they run past its end");
  }
  for (const BlockFacts& each : freed_) {
    if (each.checker == nullptr || !includes(each.data, address)) continue;
    return fault(Finding::Kind::use_after_free, each, "it has been freed");
  }
  return std::nullopt;
}

void Ledger::on_refusal(Range range, std::string_view action) {
  std::unique_lock guard{lock_};
  std::optional<Misuse> fault = explain_refusal(range, action);
  guard.unlock();
  if (!fault) return;
  fault->sites.push_back({"called", capture_stack()});
  report(*fault);
}

}  // namespace forebay::detail
