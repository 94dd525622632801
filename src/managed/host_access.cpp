#include <algorithm>

#include "base/fail.hpp"
#include "device/embedder.hpp"
#include "managed/paged_allocation.hpp"

namespace forebay::detail::paging {
namespace {

// A fault costs about as much as copying this, and reading in order soon reaches `largest_fault`.
constexpr std::size_t first_fault_bytes = 64 * kib;
// Faults in order fetch four times as much each, and from here on twice, since more may go unread.
constexpr std::size_t end_of_fast_growth = mib;

std::mutex serving;

bool is_acquired(const Claim& claim) noexcept {
  return claim.acquired;
}

}  // namespace

void wait_for_fault_threads() {
  const std::lock_guard guard{serving};
}

bool serve_fault(Fault fault) noexcept {
  const std::lock_guard guard{serving};
  const auto allocation = std::dynamic_pointer_cast<PagedAllocation>(Allocation::at(fault.address));
  return allocation && allocation->serve(std::move(fault));
}

Waiter PagedAllocation::WaitingFault::waiter() const {
  const Visitor visitor = allocation.visitor_of(fault);
  Waiter waiter{
      .thread = fault.thread, .need = Waiter::Need::every_end, .callback = callback_of(fault.thread)};
  for (const Claim& each : allocation.claims_) {
    if (each.span.overlaps(visitor.page) && visitor.waits_for(each)) waiter.claims.push_back(&each);
  }
  return waiter;
}

std::string PagedAllocation::WaitingFault::describe() const {
  const std::vector<const Claim*> claims = waiter().claims;
  return text("touched the page at byte {} of {} through the host's pointer while it is acquired on {}",
              allocation.visitor_of(fault).page.begin, allocation.describe(),
              claims.empty() ? "a device" : claims.front()->window->device.name());
}

bool PagedAllocation::WaitingFault::is_current() const {
  return allocation.pages_.view().has_kept_out(fault);
}

void PagedAllocation::WaitingFault::dismiss() {
  fault.resume();
  allocation.waiting_faults_.remove_if([&](const WaitingFault& each) { return &each == this; });
}

bool PagedAllocation::Visitor::waits_for(const Claim& claim) const noexcept {
  return claim.acquired && (claim.writes || !may_share);
}

PagedAllocation::Visitor PagedAllocation::visitor_of(const Fault& fault) {
  const std::size_t offset = align_down(fault.address - layout().base, managed::page_bytes);
  return {.page = {offset, offset + managed::page_bytes},
          .may_share = !fault.write && attributes().at(offset).value.read_mostly};
}

// A launch that reads beside a scope has its pages, even if reclaim has closed them.
PagedAllocation::Turn PagedAllocation::turn_of(const Fault& fault) {
  const std::size_t offset = fault.address - layout().base;
  const auto has_it = [&](const Claim& each) {
    return each.is_running_launch() && each.span.overlaps({offset, offset + 1}) &&
           (each.writes || !fault.write);
  };
  return std::any_of(claims_.begin(), claims_.end(), has_it) ? Turn::now : Turn::after_scopes;
}

bool PagedAllocation::serve(Fault fault) {
  if (fault.address - layout().base >= pages_.view().bytes()) return false;
  const auto held = Pager::lock();
  ++pages_.stats.faults;
  if (serve_or_abort(fault, turn_of(fault))) return true;
  WaitingFault& waiting = waiting_faults_.emplace_back(*this, std::move(fault));
  if (has_embedder()) waiting.is_current() ? waiting.fault.release_lock() : waiting.dismiss();
  look_for_deadlock();
  // This starts the clock for the warning about a long wait.
  look_for_deadlock_later();
  return true;
}

void PagedAllocation::serve_waiting_faults() noexcept {
  waiting_faults_.remove_if(
      [&](const WaitingFault& each) { return serve_or_abort(each.fault, Turn::after_scopes); });
}

bool PagedAllocation::serve_or_abort(const Fault& fault, Turn turn) noexcept {
  bool served = false;
  try {
    with_retries([&] { served = try_to_serve(fault, turn); });
  } catch (const std::exception& error) {
    abort_with(text("the host touched {:#x}, in {}, and its page cannot be fetched: {}", fault.address,
                    describe(), error.what()));
  }
  if (served) fault.resume();
  return served;
}

bool PagedAllocation::try_to_serve(const Fault& fault, Turn turn) {
  const Visitor visitor = visitor_of(fault);
  const Span page = visitor.page;
  const auto awaited = [&](const Claim& each) { return visitor.waits_for(each); };
  if (turn == Turn::after_scopes && outside(claims_, page, awaited).empty()) return false;

  const auto [advised, advice] = attributes().at(page.begin);
  const auto [alike, copies] = pages_.at(page.begin);
  // The host cannot map a device's memory, so a copy is the nearest thing to leaving the page there.
  const bool keep =
      !fault.write && (copies.on_host || visitor.may_share || copies.on(advice.preferred) != nullptr ||
                       (advice.preferred != &host_device() && advice.is_accessed_by(host_device())));
  const std::vector<Span> open_to_all =
      outside(claims_, read_ahead(page.begin).within(alike).within(advised), awaited);
  const auto around =
      std::find_if(open_to_all.begin(), open_to_all.end(), [&](Span each) { return each.covers(page); });
  const Span span = around != open_to_all.end() ? *around : page;

  pages_.view().map_again(page);
  if (!copies.on_host) pages_.note_forced_return(span);
  fetch(span, fault, keep);
  return true;
}

void PagedAllocation::fetch(Span span, const Fault& fault, bool keep_other_copies) {
  fetch_unclaimed(span, keep_other_copies, Counted::yes);
  if (keep_other_copies) {
    pages_.copy_to(nullptr, span, Counted::yes);
  } else {
    pages_.move_to(nullptr, span, Counted::yes);
  }
  fault.write ? pages_.open_view(span, Rights::write) : open_for_reader(span);
  last_fetched_ = span;
}

Span PagedAllocation::read_ahead(std::size_t offset) {
  const std::size_t least = std::min(first_fault_bytes, largest_fault_);
  const std::size_t begin = align_down(offset, least);
  const bool in_order = begin == align_down(last_fetched_.end, least);
  const std::size_t last = last_fetched_.bytes();
  const std::size_t grown = align_up(last * (last < end_of_fast_growth ? 4 : 2), least);
  return {begin, begin + (in_order ? std::clamp(grown, least, largest_fault_) : least)};
}

void PagedAllocation::fetch_unclaimed(Span span, bool keep_other_copies, Counted counted) {
  for (const Span part : outside(claims_, span, is_acquired))
    pages_.fetch_and_open(part, keep_other_copies, counted);
}

void PagedAllocation::open_unclaimed(Span span) {
  for (const Span part : outside(claims_, span, is_acquired)) pages_.open_view(part, Rights::write);
}

void PagedAllocation::open_for_reader(Span span) {
  open_unclaimed(span);
  for (const Span part : inside(claims_, span, is_acquired)) pages_.open_view(part, Rights::read);
}

void PagedAllocation::return_to_host(Span span) {
  for (const Span part : outside(claims_, span, is_acquired)) {
    pages_.move_to(nullptr, part, Counted::yes);
    pages_.view().grant(part, Rights::write);
  }
}

void PagedAllocation::shut_host_out(Span span, Access access) {
  if (access != Access::read) {
    pages_.view().restrict(span, Rights::none);
    return;
  }
  // A launch that only reads may still be running.
  const auto launching = [](const Claim& each) { return each.is_running_launch(); };
  for (const Span unused : outside(claims_, span, launching)) {
    for (const auto& [part, advice] : attributes().in(unused)) {
      if (!advice.read_mostly) pages_.view().restrict(part, Rights::none);
    }
  }
  pages_.view().restrict(span, Rights::read);
}

}  // namespace forebay::detail::paging
