#include "backend/host/page_advice.hpp"

#include <algorithm>
#include <iterator>
#include <mutex>

#include "backend/backend.hpp"
#include "backend/host/system_pages.hpp"
#include "base/fail.hpp"

namespace forebay::detail {

void PageAdvice::advise(Span memory) noexcept {
  const Span pages{align_up(memory.begin, page_bytes), align_down(memory.end, page_bytes)};
  if (pages.begin >= pages.end) return;
  const std::scoped_lock lock{mutex_};
  const auto run = first_ending_after(pages.begin);
  const bool has_it =
      run != runs_.end() && run->second.huge && run->first <= pages.begin && pages.end <= run->second.end;
  if (!has_it && runs_.size() < max_runs_) give(pages, true);
}

void PageAdvice::withdraw(Span memory) noexcept {
  const Span pages{align_down(memory.begin, page_bytes), align_up(memory.end, page_bytes)};
  const std::scoped_lock lock{mutex_};
  for (Address next = pages.begin; next < pages.end;) {
    const auto run = first_ending_after(next);
    if (run == runs_.end() || run->first >= pages.end) return;
    const Span whole{run->first, run->second.end};
    const Span part = whole.within(pages);
    if (run->second.huge) give(runs_.size() < max_runs_ ? part : whole, false);
    next = whole.end;
  }
}

bool PageAdvice::was_given(Span pages) noexcept {
  const std::scoped_lock lock{mutex_};
  const auto run = first_ending_after(pages.begin);
  return run != runs_.end() && run->first < pages.end;
}

void PageAdvice::forget(Span pages) noexcept {
  const std::scoped_lock lock{mutex_};
  erase(pages);
}

PageAdvice::Runs::iterator PageAdvice::first_ending_after(Address address) noexcept {
  const auto next = runs_.upper_bound(address);
  return next != runs_.begin() && std::prev(next)->second.end > address ? std::prev(next) : next;
}

void PageAdvice::give(Span pages, bool huge) noexcept {
  erase(pages);
  Runs::iterator run;
  const bool noted = succeeds([&] { run = runs_.emplace(pages.begin, Run{pages.end, huge}).first; });
  // If the run could not be recorded, it gets no huge pages, since they could never be withdrawn.
  advise_pages(pointer_to(pages.begin), pages.bytes(), huge && noted ? PageSize::huge : PageSize::small);
  if (!noted) return;
  const auto join_next = [this](Runs::iterator first) {
    const auto next = std::next(first);
    if (next == runs_.end() || next->first != first->second.end || next->second.huge != first->second.huge)
      return;
    first->second.end = next->second.end;
    runs_.erase(next);
  };
  join_next(run);
  if (run != runs_.begin()) join_next(std::prev(run));
}

void PageAdvice::erase(Span pages) noexcept {
  for (auto run = first_ending_after(pages.begin); run != runs_.end() && run->first < pages.end;) {
    if (run->second.end > pages.end) succeeds([&] { runs_.emplace(pages.end, run->second); });
    run->second.end = pages.begin;
    run = run->first < pages.begin ? std::next(run) : runs_.erase(run);
  }
}

}  // namespace forebay::detail
