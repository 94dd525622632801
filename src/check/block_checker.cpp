#include "check/block_checker.hpp"

#include <algorithm>
#include <utility>

#include "base/borrowed_labels.hpp"
#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "check/leaks.hpp"
#include "pool/pool_state.hpp"

namespace forebay::detail {
namespace {

// Whoever holds the mutex may be in a driver call that waits for the callback.
constexpr std::chrono::seconds longest_wait_in_callback{1};

}  // namespace

BlockChecker::BlockChecker(PoolState& pool)
    : pool_{pool},
      ledger_{immortal<Ledger>()},
      probe_{pool.device(), pool.settings().memory},
      quarantine_{pool, probe_} {}

bool BlockChecker::driver_is_usable() const noexcept {
  return !in_stream_callback() && !pool_.device().capturing();
}

template <class Action>
bool BlockChecker::exclusively(const Action& action) noexcept {
  if (pool_.device().lost_in_fork()) return false;
  std::unique_lock guard{mutex_, std::defer_lock};
  if (in_stream_callback()) {
    const auto deadline = std::chrono::steady_clock::now() + longest_wait_in_callback;
    for (BackOff back_off; !guard.try_lock(); back_off.pause()) {
      if (std::chrono::steady_clock::now() > deadline) return false;
    }
  } else {
    guard.lock();
  }
  if (released_) return false;
  succeeds(action);
  return true;
}

const Timeline* BlockChecker::reuser(const Position& position) const noexcept {
  return pool_.settings().traits.cpu_written || position.capturing() ? nullptr : position.timeline;
}

// The block's last owner may still be at work on its stream, so the guards go in that stream's order.
void BlockChecker::write_guards(CheckedBlock& block, StreamState& stream, Timeline& timeline) {
  const Patterns guards = guards_of(block.facts);
  if (guards.empty()) return;
  const bool idle = pool_.settings().traits.cpu_written || Mark::now(timeline).done();
  const auto write_now = [&] {
    probe_.run({}, nullptr, guards);
    block.has_guards = true;
  };
  if (idle && probe_.is_direct()) {
    write_now();
  } else if (!in_stream_callback() && probe_.can_queue_on(stream)) {
    const std::optional<Mark> written = probe_.queue(stream, {}, nullptr, guards);
    block.has_guards = written.has_value();
    block.guards_written = written.value_or(Mark{});
  } else if (idle && driver_is_usable()) {
    exclusively(write_now);
  }
}

void BlockChecker::on_allocation(const GuardedBlock& block, StreamState& stream,
                                 const Position& position) noexcept {
  succeeds([&] {
    auto checked = std::make_shared<CheckedBlock>();
    checked->facts = {block, this, &pool_.device(), pool_.settings().memory == MemoryKind::pinned,
                      capture_stack()};
    if (!position.capturing()) write_guards(*checked, stream, *position.timeline);
    ledger_.add(std::move(checked), stream, reuser(position));
  });
}

void BlockChecker::on_hand_over(const Timeline& from, const Timeline& to) noexcept {
  succeeds([&] { ledger_.hand_over(*this, from, to); });
}

void BlockChecker::before_use(Address address, StreamState& stream) noexcept {
  succeeds([&] { ledger_.note_use(address, stream); });
}

void BlockChecker::before_free(Address address, StreamState& stream) noexcept {
  succeeds([&] { ledger_.note_free(*this, address, stream); });
}

void BlockChecker::on_refused_free(Address address) noexcept {
  succeeds([&] { ledger_.note_refused_free(*this, address); });
}

void BlockChecker::on_delay(Address base, std::vector<Mark> marks, StreamState* stream,
                            const Position& position) noexcept {
  std::shared_ptr<CheckedBlock> block;
  succeeds([&] { block = ledger_.remove(base, stream, reuser(position)); });
  const bool driver = driver_is_usable() && !position.capturing();
  const auto admit = [&] { quarantine_.admit(block, marks, stream, position.timeline, driver); };
  if (block && exclusively(admit)) return;
  if (block) succeeds([&] { marks.push_back(block->guards_written); });
  pool_.checking()->end_delay(base, marks);
}

std::vector<Mark> BlockChecker::pending_marks() {
  std::vector<Mark> marks;
  exclusively([&] { marks = quarantine_.pending_marks(); });
  return marks;
}

void BlockChecker::flush_quarantine(bool may_call_driver) noexcept {
  exclusively([&] { quarantine_.release_everything(may_call_driver && driver_is_usable()); });
}

void BlockChecker::catch_up() noexcept {
  exclusively([&] { quarantine_.catch_up(SIZE_MAX, driver_is_usable()); });
}

void BlockChecker::inspect(std::chrono::steady_clock::time_point deadline) noexcept {
  succeeds([&] {
    if (!driver_is_usable() || pool_.device().lost_in_fork()) return;
    std::vector<Mark> marks = pending_marks();
    for (const auto& each : ledger_.blocks_of(*this)) marks.push_back(each.first->guards_written);
    CallCounter calls;
    const auto is_settled = [&](const Mark& each) {
      return each.done() || !each.timeline->waitable() || each.timeline->poll(each.sequence, calls);
    };
    BackOff back_off;
    while (std::erase_if(marks, is_settled), !marks.empty() && std::chrono::steady_clock::now() < deadline) {
      back_off.pause();
    }
  });
  exclusively([&] { quarantine_.inspect_everything(*this, driver_is_usable()); });
}

std::vector<Mark> BlockChecker::before_close() {
  std::vector<Mark> marks = pending_marks();
  for (const auto& each : ledger_.blocks_of(*this)) marks.push_back(each.first->guards_written);
  std::erase_if(marks, [](const Mark& each) { return each.done(); });
  const BorrowedLabels borrowed;
  // Not in a forked child, which would list its parent's blocks.
  if (fork_depth() == depth_) list_leaks(pool_.blocks(), "in a pool that is dropped");
  return marks;
}

void BlockChecker::before_release() noexcept {
  exclusively([&] {
    released_ = true;
    succeeds([&] { quarantine_.inspect_everything(*this, true); });
    probe_.close();
    ledger_.forget(*this);
  });
}

}  // namespace forebay::detail
