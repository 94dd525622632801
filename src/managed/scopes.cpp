#include <unistd.h>

#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "device/deferred.hpp"
#include "managed/paged_allocation.hpp"

namespace forebay::detail::paging {
namespace {

using Need = Waiter::Need;

void close_claim(Claim& claim) noexcept {
  claim.open = false;
  if (claim.window != nullptr) --claim.window->open_claims;
  Pager::notify();
}

template <class Predicate>
std::vector<const Claim*> claims_that(const Predicate& chosen, Claims::const_iterator first,
                                      Claims::const_iterator last) {
  std::vector<const Claim*> found;
  for (; first != last; ++first) {
    if (chosen(*first)) found.push_back(&*first);
  }
  return found;
}

Claim claim_for(Span bytes, bool writes, const Stream& stream) {
  if (state_of(stream).in_capture_scope()) {
    fail(ErrorCode::invalid_state,
         "cannot use managed memory in a capture on {}, since its pages move once and a graph runs many "
         "times; use a pool's block",
         stream.device().name());
  }
  const StreamState& state = state_of(stream);
  return {.bytes = bytes,
          .span = pages_around(bytes),
          .writes = writes,
          .opener = gettid(),
          .stream = state.is_calling_thread() ? nullptr : state.identity(),
          .last_work = {queue_timeline(state), UINT64_MAX}};
}

/// The device on which pages stay while `user` works on them, as if it had mapped them remotely. Null if they
/// migrate.
DeviceState* remote_home(const DeviceState& user, const PageAttributes& advice, const Copies& copies) {
  if (advice.read_mostly || copies.untouched || advice.preferred == &user) return nullptr;
  DeviceState& home = copies.on_host ? host_device() : copies.windows.front()->device;
  if (&home == &user || copies.on(&user) != nullptr) return nullptr;
  if (advice.preferred == &home || copies.on(advice.preferred) != nullptr) return advice.preferred;
  return advice.is_accessed_by(user) ? &home : nullptr;
}

/// Pages that running work has borrowed go back with whichever of the two claims ends last.
void share_borrowed_pages(const Claims& claims, Claim& starting) {
  for (const Claim& other : claims) {
    if (!other.started || other.window != starting.window) continue;
    for (const auto& [span, home] : other.borrowed) {
      if (span.overlaps(starting.span)) starting.borrowed.push_back({span.within(starting.span), home});
    }
  }
}

/// Runs `end` after the work of a stream that would not take it as a function.
template <class End>
void end_from_the_host(const Stream& stream, const End& end) noexcept {
  if (!in_stream_callback()) {
    succeeds([&] { stream.synchronize(); });
    succeeds(end);
    return;
  }
  succeeds([&] {
    defer_until([stream, end, after_work = std::optional<Event>{}]() mutable {
      if (state_of(stream).device().lost_in_fork()) return true;
      bool done = true;  // So it is, if the device is lost.
      succeeds_with_retries([&] {
        if (!after_work) after_work = state_of(stream).record();
        done = after_work->done();
      });
      if (done) succeeds(end);
      return done;
    });
  });
}

}  // namespace

/// Queues a claim's first step when it is made, and its last when it is destroyed.
class PagedAllocation::Scope final : public Loan {
 public:
  Scope(std::shared_ptr<PagedAllocation> allocation, const Stream& stream)
      : allocation_{std::move(allocation)}, stream_{stream} {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  // NOLINTNEXTLINE(bugprone-exception-escape): the lock throws only in a forked child, which returns first
  ~Scope() override {
    if (!claim_ || allocation_->lost_in_fork()) return;
    if (Mark& last = (*claim_)->last_work; last.timeline != nullptr) {
      const auto held = Pager::lock();
      last = Mark::now(*last.timeline);
    }
    const auto close_once = [claim = *claim_, closed = closed_] {
      if (!std::exchange(*closed, true)) close_claim(*claim);
    };
    const auto end = [allocation = allocation_, claim = *claim_, close_once] {
      const auto held = Pager::lock();
      close_once();
      allocation->end(claim);
    };
    // Queued before it closes: a claim that waits for this one could otherwise get ahead of it on the stream.
    const auto queue_end = [&] { state_of(stream_).call(end); };
    const bool queued = succeeds_with_retries(queue_end);
    {
      const auto held = Pager::lock();
      close_once();
    }
    if (queued) return;
    // Nothing else would ever give the range back.
    end_from_the_host(stream_, end);
  }

  void open(Claims::iterator claim, std::unique_lock<std::mutex>& held) {
    const std::size_t offset = claim->bytes.begin;
    Window* window = claim->window;
    operand_ =
        window != nullptr ? window->operand(offset) : Operand{allocation_->pages_.view().alias(offset)};
    claim_ = claim;
    held.unlock();
    state_of(stream_).call([allocation = allocation_, claim] {
      auto lock = Pager::lock();
      allocation->start(claim, lock);
    });
    if (window == nullptr || !allocation_->traps()) return;
    auto relocked = Pager::lock();
    allocation_->wait_for_earlier_functions(claim, stream_, relocked);
    // Host access is revoked now, and not when the stream gets here, so that the host cannot overtake the
    // work.
    claim->acquired = true;
    allocation_->revoke_host_access(claim->span, claim->writes ? Access::write : Access::read);
    look_for_deadlock_later();
  }

  [[nodiscard]] Operand operand() const noexcept override { return operand_; }

 private:
  std::shared_ptr<PagedAllocation> allocation_;
  Stream stream_;
  std::optional<Claims::iterator> claim_;
  Operand operand_;
  // Made here, since the destructor must not fail. The flag outlives the claim, which its last step erases.
  std::shared_ptr<bool> closed_ = std::make_shared<bool>();
};

std::unique_ptr<Loan> PagedAllocation::acquire(Span bytes, Access access, const Stream& stream) {
  DeviceState& target = state_of(stream).device();
  if (&target == &host_device()) {
    return lend({pointer_to(layout().base + bytes.begin), bytes.bytes()}, {access == Access::write, true},
                stream);
  }
  Claim claim = claim_for(bytes, access == Access::write, stream);
  auto held = Pager::lock();
  claim.window = &find_window(claim, target, held);
  return open_scope(claim, stream, held);
}

std::unique_ptr<Loan> PagedAllocation::lend(Range range, Purpose purpose, const Stream& stream) {
  Claim claim = claim_for(bytes_of(range), purpose.writes, stream);
  if (DeviceState& user = state_of(stream).device(); purpose.launch) {
    claim.launched_on = can_use(user) ? &user : &host_device();
  }
  auto held = Pager::lock();
  while (wait_for_open_conflict(claim, held)) {
  }
  return open_scope(claim, stream, held);
}

/// False, at once, if there is none.
bool PagedAllocation::wait_for_open_conflict(const Claim& claim, std::unique_lock<std::mutex>& held) {
  const auto conflicts = [&] {
    const auto in_the_way = [&](const Claim& each) { return each.open && each.conflicts_with(claim); };
    return claims_that(in_the_way, claims_.begin(), claims_.end());
  };
  const std::vector<const Claim*> others = conflicts();
  if (others.empty()) return false;
  if (wait_for_claims(Need::every_close, conflicts, held)) return true;
  const bool own = std::any_of(others.begin(), others.end(),
                               [&](const Claim* each) { return each->opener == claim.opener; });
  fail(ErrorCode::invalid_state,
       "cannot use bytes {} to {} of {}: they share a page with an open scope of {}, and one of the two "
       "writes; use that scope's data(), close it first, or acquire one range that covers both",
       claim.bytes.begin, claim.bytes.end, describe(),
       own ? "this thread" : "a thread that is waiting for this one");
}

Window& PagedAllocation::find_window(Claim claim, DeviceState& target, std::unique_lock<std::mutex>& held) {
  DeviceSpace& space = DeviceSpace::of(target);
  const std::size_t bytes = claim.span.bytes();
  // It stands for a new window, which is no other claim's place.
  Window unmade{space, pages_, claim.span, nullptr};
  for (;;) {
    Window* known = pages_.window_for(target, claim.span);
    claim.window = known != nullptr ? known : &unmade;
    if (wait_for_open_conflict(claim, held)) continue;
    if (known != nullptr) return *known;
    const bool possible = space.room(bytes, DeviceSpace::Evictable::after_queued_work) == bytes;
    if (Window* fresh = possible ? pages_.open_window(space, claim.span) : nullptr) return *fresh;
    const auto holders = [&] { return std::vector<const Claim*>(space.claims.begin(), space.claims.end()); };
    if (!possible || !space.has_work_in_flight() || !wait_for_claims(Need::any_end, holders, held)) {
      space.fail_to_fit(bytes, describe());
    }
  }
}

std::unique_ptr<Loan> PagedAllocation::open_scope(const Claim& claim, const Stream& stream,
                                                  std::unique_lock<std::mutex>& held) {
  auto scope = std::make_unique<Scope>(shared(), stream);
  Claims one{claim};
  const auto made = one.begin();
  if (Window* window = claim.window) {
    window->space.claims.insert(&*made);
    ++window->claims;
    ++window->open_claims;
    window->space.touch(*window);
  }
  claims_.splice(claims_.end(), one);
  scope->open(made, held);
  return scope;
}

// Page protection applies to all threads. So a page cannot be closed while the scope may be queued behind a
// host function that needs it. Once the stream has reached the scope, no such function is left.
void PagedAllocation::wait_for_earlier_functions(Claims::iterator claim, const Stream& stream,
                                                 std::unique_lock<std::mutex>& held) {
  const std::uint64_t ticket = next_ticket();
  Timeline* const timeline = queue_timeline(state_of(stream));
  const Mark start = timeline != nullptr ? Mark::now(*timeline) : Mark{};
  const auto launches = [&] {
    const auto in_the_way = [&](const Claim& each) {
      return each.launched_on != nullptr && each.conflicts_with(*claim);
    };
    return claims_that(in_the_way, claims_.begin(), claim);
  };
  const auto ready = [&] { return claim->acquired || (!has_functions_before(ticket) && launches().empty()); };
  const auto need = [&]() -> Waiter {
    if (claim->acquired) return {.need = Need::turn};
    return {.need = Need::turn,
            .claims = launches(),
            .mark = start,
            .functions = marks_of_functions_before(ticket)};
  };
  if (ready() || wait_for_turn(ready, need, held)) return;
  fail(ErrorCode::invalid_state,
       "cannot acquire bytes {} to {} of {}: the scope must wait for a function that was queued before it, "
       "and "
       "that function waits for this thread; close the scope whose range it touches first",
       claim->bytes.begin, claim->bytes.end, describe());
}

void PagedAllocation::start(Claims::iterator claim, std::unique_lock<std::mutex>& held) {
  const auto earlier = [&] {
    return claims_that([&](const Claim& each) { return each.conflicts_with(*claim); }, claims_.begin(),
                       claim);
  };
  while (!earlier().empty()) static_cast<void>(wait_for_claims(Need::every_end, earlier, held));
  if (claim->window != nullptr && !std::exchange(claim->acquired, true)) Pager::notify();
  share_borrowed_pages(claims_, *claim);
  if (claim->window != nullptr && !traps()) {
    copy_in(*claim);
  } else {
    for (const auto& [advised, advice] : attributes().in(claim->span)) {
      for (const auto& [part, copies] : pages_.in(advised)) bring(*claim, part, advice, copies);
    }
  }
  if (claim->launched_on != nullptr) {
    claim->writes ? pages_.open_view(claim->span, Rights::write) : open_for_reader(claim->span);
  }
  claim->started = true;
  look_for_deadlock_later();
}

// Without a trap, the host's copy is authoritative, except for the exact bytes that running work holds.
void PagedAllocation::copy_in(const Claim& claim) {
  const std::vector<Pages::Run> before = pages_.in(claim.span);
  pages_.copy_to(claim.window, claim.span, Counted::yes);
  const auto shares = [&](const Claim& each) { return each.started && each.window == claim.window; };
  for (const auto& [part, copies] : before) {
    if (copies.windows.empty()) continue;
    for (const Span bytes : outside(claims_, part.within(claim.bytes), shares, &Claim::bytes)) {
      pages_.refresh(*claim.window, bytes);
    }
  }
}

void PagedAllocation::bring(Claim& claim, Span span, const PageAttributes& advice, const Copies& copies) {
  DeviceState* home = nullptr;
  if (claim.window != nullptr) {
    if (migrates()) home = remote_home(claim.window->device, advice, copies);
  } else if (claim.launched_on == &host_device()) {
    home = remote_home(host_device(), advice, copies);
  } else if (!copies.on_host) {
    home = &copies.windows.front()->device;
  }
  if (home != nullptr) claim.borrowed.push_back({span, home});
  const Counted counted = home != nullptr ? Counted::no : Counted::yes;
  if (claim.writes) {
    pages_.move_to(claim.window, span, counted);
    return;
  }
  const bool is_copy = claim.window == nullptr && claim.launched_on != &host_device();
  if (home == nullptr && !advice.read_mostly && !is_copy && migrates()) {
    for (const Span part : idle_parts(span)) pages_.move_to(claim.window, part, counted);
  }
  pages_.copy_to(claim.window, span, counted);
}

void PagedAllocation::end(Claims::iterator claim) {
  try {
    const bool ran = std::exchange(claim->started, false);
    if (claim->window != nullptr && !traps()) {
      if (ran && claim->writes) pages_.write_back(*claim->window, claim->bytes);
      for (const Span part : idle_parts(claim->span)) pages_.forget_devices(part);
    } else if (traps() && !migrates()) {
      // Done now and not at a synchronisation, since Forebay does not see every kind of synchronisation.
      claim->acquired = false;
      return_to_host(claim->span);
    } else if (ran && migrates()) {
      send_back(*claim);
      follow_launch(*claim);
    }
  } catch (...) {
    remove(claim);
    throw;
  }
  remove(claim);
}

void PagedAllocation::send_back(const Claim& claim) {
  for (const auto& [span, home] : claim.borrowed) {
    if (claim.writes) {
      migrate(span, *home, Keeping::nothing, Counted::no);
      continue;
    }
    for (const Span part : idle_parts(span)) pages_.drop(claim.window, part);
    // What remains was written meanwhile, by a claim that shared the borrowed pages.
    for (const auto& [part, copies] : pages_.in(span)) {
      if (copies.in(claim.window)) migrate(part, *home, Keeping::nothing, Counted::no);
    }
  }
}

// A launch's function runs on the CPU, through the view. Its pages then go where a kernel would have left
// them.
void PagedAllocation::follow_launch(const Claim& claim) {
  if (claim.launched_on == nullptr || claim.launched_on == &host_device()) return;
  const Keeping keeping = claim.writes ? Keeping::nothing : Keeping::read_mostly_copies;
  std::vector<Span> moving;
  for (const auto& [advised, advice] : attributes().in(claim.span)) {
    for (const auto& [part, copies] : pages_.in(advised)) {
      if (remote_home(*claim.launched_on, advice, copies) != nullptr) continue;
      if (moving.empty() || moving.back().end != part.begin) moving.push_back(part);
      moving.back().end = part.end;
    }
  }
  for (const Span part : moving) migrate(part, *claim.launched_on, keeping, Counted::yes);
}

void PagedAllocation::remove(Claims::iterator claim) noexcept {
  if (Window* window = claim->window) {
    --window->claims;
    window->space.claims.erase(&*claim);
  }
  claims_.erase(claim);
  serve_waiting_faults();
  Pager::notify();
}

}  // namespace forebay::detail::paging
