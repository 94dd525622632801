#include <cstdlib>

#include "base/fail.hpp"
#include "managed/paged_allocation.hpp"

namespace forebay::detail::paging {
namespace {

// A fault costs about as much as copying this, and reading in order soon reaches `largest_fault`.
constexpr std::size_t first_fault_bytes = 64 * kib;
constexpr std::size_t read_ahead_growth = 4;

std::mutex serving;

[[noreturn]] void abort_with(std::string_view message) noexcept {
  warn(message);
  std::abort();
}

/// Why waiting for the claim could never end; empty if it could.
std::string_view deadlock(const Claim& claim, const Fault& fault, const void* callback_stream) noexcept {
  if (claim.open && claim.opener == fault.thread) return "the thread that holds it in an open scope";
  if (claim.started && claim.stream == callback_stream)
    return "a function queued inside the scope that holds it";
  return {};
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

bool PagedAllocation::serve(Fault fault) {
  if (fault.address - layout().base >= pages_.view().bytes()) return false;
  const auto held = Pager::lock();
  ++pages_.statistics.faults;
  waiting_faults_.push_back(std::move(fault));
  serve_waiting_faults();
  return true;
}

void PagedAllocation::serve_waiting_faults() noexcept {
  std::erase_if(waiting_faults_, [&](const Fault& fault) {
    bool served = false;
    try {
      const auto attempt = [&] { served = try_to_serve(fault); };
      if (!succeeds(attempt)) attempt();
    } catch (const std::exception& error) {
      abort_with(text("the host touched {:#x}, in {}, and its page cannot be fetched: {}", fault.address,
                      describe(), error.what()));
    }
    if (served) fault.resume();
    return served;
  });
}

bool PagedAllocation::try_to_serve(const Fault& fault) {
  const std::size_t offset = align_down(fault.address - layout().base, managed::page_bytes);
  const Span page{offset, offset + managed::page_bytes};
  const auto [advised, advice] = attributes().at(offset);
  const void* callback_stream = callback_stream_of(fault.thread);
  const auto blocks = [&, shared = advice.read_mostly && !fault.write](const Claim& claim) {
    if (claim.window == nullptr || (shared && !claim.writes)) return false;
    // The scope's own start may be queued behind this callback.
    return claim.started || callback_stream == nullptr;
  };

  bool blocked = false;
  for (Claim& claim : claims_) {
    if (!claim.span.overlaps(page) || !blocks(claim)) continue;
    blocked = true;
    const std::string_view culprit = deadlock(claim, fault, callback_stream);
    if (culprit.empty()) continue;
    // The report may be stale, from before the scope opened. A thread that is really stuck faults again.
    if (!std::exchange(claim.suspected, true)) return true;
    abort_with(
        text("deadlock: byte {} of {} is acquired on {}, and was touched through the host's pointer by {}; "
             "use the scope's data(), or touch it after the scope",
             fault.address - layout().base, describe(), claim.window->device.name(), culprit));
  }
  if (blocked) return false;

  const auto [alike, copies] = pages_.at(offset);
  // The host cannot map a device's memory, so a copy is the nearest thing to leaving the page there.
  const bool keep =
      !fault.write && (copies.on_host || advice.read_mostly || copies.on(advice.preferred) != nullptr ||
                       (advice.preferred != &host_device() && advice.is_accessed_by(host_device())));
  pages_.view().map_again(page);
  for (const Span part : outside(claims_, read_ahead(offset).within(alike).within(advised), blocks)) {
    if (!part.covers(page)) continue;
    if (!copies.on_host) pages_.note_forced_return(part);
    fetch(part, keep);
  }
  return true;
}

Span PagedAllocation::read_ahead(std::size_t offset) {
  const std::size_t least = std::min(first_fault_bytes, largest_fault_);
  const std::size_t begin = align_down(offset, least);
  const bool in_order = begin == align_down(last_fetched_.end, least);
  const std::size_t grown = align_up(last_fetched_.bytes() * read_ahead_growth, least);
  return {begin, begin + (in_order ? std::clamp(grown, least, largest_fault_) : least)};
}

void PagedAllocation::fetch(Span span, bool keep_other_copies) {
  if (keep_other_copies) {
    pages_.copy_to(nullptr, span, Counted::yes);
  } else {
    pages_.move_to(nullptr, span, Counted::yes);
  }
  pages_.open_view(span);
  last_fetched_ = span;
}

void PagedAllocation::open_unclaimed(Span span) {
  const auto is_scope = [](const Claim& each) { return each.window != nullptr; };
  for (const Span part : outside(claims_, span, is_scope)) pages_.open_view(part);
}

}  // namespace forebay::detail::paging
