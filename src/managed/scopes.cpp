#include <unistd.h>

#include <map>
#include <utility>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "managed/paged_allocation.hpp"

namespace forebay::detail::paging {
namespace {

/// Which thread's open scope each blocked thread waits for.
using Waits = std::map<pid_t, pid_t>;

bool leads_to(pid_t from, pid_t thread) {
  const Waits& waits = immortal<Waits>();
  for (std::size_t hops = 0; from != thread && hops < waits.size(); ++hops) {
    const auto next = waits.find(from);
    if (next == waits.end()) break;
    from = next->second;
  }
  return from == thread;
}

void close_claim(Claim& claim, Waits& waits) noexcept {
  claim.open = false;
  if (claim.window != nullptr) --claim.window->open_claims;
  // Those that waited for its thread now look again, and until then must not seem to be part of a circle.
  std::erase_if(waits, [&](const auto& wait) { return wait.second == claim.opener; });
  Pager::notify();
}

Claim claim_for(Span bytes, bool writes, const Stream& stream) {
  if (state_of(stream).in_capture_scope()) {
    fail(ErrorCode::invalid_state,
         "cannot use managed memory in a capture on {}, since its pages move once and a graph runs many "
         "times; "
         "use a pool's block",
         stream.device().name());
  }
  return {.bytes = bytes,
          .span = pages_around(bytes),
          .writes = writes,
          .opener = gettid(),
          .stream = state_of(stream).identity()};
}

/// Where pages remain although `user` works on them, as if it had mapped them from afar; null if they move.
DeviceState* remote_home(const DeviceState& user, const PageAttributes& advice, const Copies& copies) {
  if (advice.read_mostly || copies.untouched || advice.preferred == &user) return nullptr;
  DeviceState& home = copies.on_host ? host_device() : copies.windows.front()->device;
  if (&home == &user || copies.on(&user) != nullptr) return nullptr;
  if (advice.preferred == &home || copies.on(advice.preferred) != nullptr) return advice.preferred;
  return advice.is_accessed_by(user) ? &home : nullptr;
}

/// Pages that running work has borrowed go back with whichever of the two claims ends last.
void share_debts(const Claims& claims, Claim& starting) {
  for (const Claim& other : claims) {
    if (!other.started || other.window != starting.window) continue;
    for (const auto& [span, home] : other.borrowed) {
      if (span.overlaps(starting.span)) starting.borrowed.push_back({span.within(starting.span), home});
    }
  }
}

}  // namespace

/// Queues a claim's first step when it is made, and its last when it is destroyed.
class PagedAllocation::Scope final : public Loan {
 public:
  Scope(std::shared_ptr<PagedAllocation> allocation, const Stream& stream)
      : allocation_{std::move(allocation)}, stream_{stream} {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  ~Scope() override {
    if (!claim_ || allocation_->lost_in_fork()) return;
    const auto close_once = [claim = *claim_, closed = closed_, waits = waits_] {
      if (!std::exchange(*closed, true)) close_claim(*claim, *waits);
    };
    const auto end = [allocation = allocation_, claim = *claim_, close_once] {
      const auto held = Pager::lock();
      close_once();
      allocation->end(claim);
    };
    // Queued before it closes: a claim that waits for this one could otherwise get ahead of it on the stream.
    const auto queue_end = [&] { stream_.call(end); };
    const bool queued = succeeds_in_two_tries(queue_end);
    {
      const auto held = Pager::lock();
      close_once();
    }
    if (queued) return;
    // Nothing else would ever give the range back.
    clean_up_outside_callbacks([end, stream = stream_] {
      succeeds([&] { stream.synchronize(); });
      succeeds(end);
    });
  }

  void open(Claims::iterator claim, std::unique_lock<std::mutex>& held) {
    const std::size_t offset = claim->bytes.begin;
    Window* window = claim->window;
    operand_ =
        window != nullptr ? window->operand(offset) : Operand{allocation_->pages_.view().alias(offset)};
    claim_ = claim;
    held.unlock();
    if (window != nullptr) shut_host_out(*claim);
    stream_.call([allocation = allocation_, claim] {
      auto lock = Pager::lock();
      allocation->start(claim, lock);
    });
  }

  [[nodiscard]] Operand operand() const noexcept override { return operand_; }

 private:
  // From now, and not from when the stream gets here, so that the host cannot overtake the work.
  void shut_host_out(const Claim& claim) const {
    const auto held = Pager::lock();
    // A launch that is running may be using the view. The start of this claim closes it in any case.
    const auto launching = [](const Claim& each) { return each.started && each.launched_on != nullptr; };
    for (const Span span : outside(allocation_->claims_, claim.span, launching)) {
      for (const auto& [part, advice] : allocation_->attributes().in(span)) {
        const bool shared = advice.read_mostly && !claim.writes;
        allocation_->pages_.view().restrict(part, shared ? Rights::read : Rights::none);
      }
    }
  }

  std::shared_ptr<PagedAllocation> allocation_;
  Stream stream_;
  std::optional<Claims::iterator> claim_;
  Operand operand_;
  // Made here, since the destructor must not fail. The flag outlives the claim, which its last step erases.
  std::shared_ptr<bool> closed_ = std::make_shared<bool>();
  Waits* waits_ = &immortal<Waits>();
};

std::unique_ptr<Loan> PagedAllocation::acquire(Span bytes, Use use, const Stream& stream) {
  DeviceState& target = state_of(stream).device();
  if (&target == &host_device()) {
    return lend({pointer_to(layout().base + bytes.begin), bytes.bytes()}, {use == Use::write, true}, stream);
  }
  Claim claim = claim_for(bytes, use == Use::write, stream);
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
  const auto other = std::find_if(claims_.begin(), claims_.end(),
                                  [&](const Claim& each) { return each.open && each.conflicts_with(claim); });
  if (other == claims_.end()) return false;
  if (leads_to(other->opener, claim.opener)) {
    fail(ErrorCode::invalid_state,
         "cannot use bytes {} to {} of {}: they share a page with an open scope of {}, and one of the two "
         "writes; use that scope's data(), close it first, or acquire one range that covers both",
         claim.bytes.begin, claim.bytes.end, describe(),
         other->opener == claim.opener ? "this thread" : "a thread that is waiting for this one");
  }
  auto& waits = immortal<Waits>();
  waits[claim.opener] = other->opener;
  Pager::wait(held);
  waits.erase(claim.opener);
  return true;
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
    const bool possible = space.room(bytes, DeviceSpace::Giving::after_queued_work) == bytes;
    if (Window* fresh = possible ? pages_.open_window(space, claim.span) : nullptr) return *fresh;
    if (!possible || !space.has_work_in_flight()) space.fail_to_fit(bytes, describe());
    Pager::wait(held);
  }
}

std::unique_ptr<Loan> PagedAllocation::open_scope(const Claim& claim, const Stream& stream,
                                                  std::unique_lock<std::mutex>& held) {
  auto scope = std::make_unique<Scope>(shared(), stream);
  const auto made = claims_.insert(claims_.end(), claim);
  if (Window* window = claim.window) {
    ++window->claims;
    ++window->open_claims;
    window->space.touch(*window);
  }
  scope->open(made, held);
  return scope;
}

void PagedAllocation::start(Claims::iterator claim, std::unique_lock<std::mutex>& held) {
  while (
      std::any_of(claims_.begin(), claim, [&](const Claim& each) { return each.conflicts_with(*claim); })) {
    Pager::wait(held);
  }
  share_debts(claims_, *claim);
  for (const auto& [advised, advice] : attributes().in(claim->span)) {
    for (const auto& [part, copies] : pages_.in(advised)) bring(*claim, part, advice, copies);
  }
  if (claim->launched_on != nullptr) {
    const auto running = [](const Claim& each) { return each.started && each.window != nullptr; };
    for (const Span part : outside(claims_, claim->span, running)) pages_.open_view(part);
  }
  claim->started = true;
}

void PagedAllocation::bring(Claim& claim, Span span, const PageAttributes& advice, const Copies& copies) {
  DeviceState* home = nullptr;
  if (claim.window != nullptr) {
    if (traps()) home = remote_home(claim.window->device, advice, copies);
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
  if (home == nullptr && !advice.read_mostly && !is_copy && traps()) {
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
    }
    if (ran) {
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
    // What is left was written meanwhile, by a claim that shared the debt.
    for (const auto& [part, copies] : pages_.in(span)) {
      if (copies.in(claim.window)) migrate(part, *home, Keeping::nothing, Counted::no);
    }
  }
}

// A launch's function runs on the CPU, through the view. Its pages then go where a kernel would have left
// them.
void PagedAllocation::follow_launch(const Claim& claim) {
  if (claim.launched_on == nullptr || claim.launched_on == &host_device() || !traps()) return;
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
  if (claim->window != nullptr) --claim->window->claims;
  claims_.erase(claim);
  serve_waiting_faults();
  Pager::notify();
}

}  // namespace forebay::detail::paging
