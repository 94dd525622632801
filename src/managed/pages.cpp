#include "managed/pages.hpp"

#include "base/fail.hpp"
#include "base/options.hpp"

namespace forebay::detail::paging {
namespace {

// More forced migrations than a program's set-up, checks and checkpoints would cause. A loop that shares a
// page soon reaches it.
constexpr std::uint8_t returns_that_are_thrashing = 32;
// A claim pins its whole window, so a small range gets one of its own if a large one is a fair part of the
// room.
constexpr std::size_t share_of_device_to_pin_freely = 8;

}  // namespace

Window* Copies::on(const DeviceState* device) const noexcept {
  const auto found = std::find_if(windows.begin(), windows.end(),
                                  [&](const Window* each) { return &each->device == device; });
  return found != windows.end() ? *found : nullptr;
}

Pages::Pages(Allocation& allocation, std::unique_ptr<HostView> view)
    : allocation_{allocation},
      view_{std::move(view)},
      copies_{view_->bytes()},
      forced_returns_{view_->bytes()} {}

// NOLINTNEXTLINE(bugprone-exception-escape): the lock throws only in a forked child, which never gets here
Pages::~Pages() {
  const auto held = Pager::lock();
  for (Window* each : windows_) each->space.close(*each);
  view_.reset();
}

std::vector<Pages::Run> Pages::in(Span span) {
  for (const auto& [part, copies] : copies_.in(span)) {
    if (!copies.untouched) continue;
    for (const Span touched : view_->touched(part)) {
      copies_.update(touched, [](Copies& each) { each.untouched = false; });
    }
  }
  return copies_.in(span);
}

Window* Pages::window_for(const DeviceState& device, Span span) const {
  Window* best = nullptr;
  const auto rank = [&](const Window* window) {
    const bool claimed = window->claims != 0;
    return std::tuple{!claimed, !copies_.at(span.begin).value.in(window), window->span.bytes()};
  };
  for (Window* each : windows_) {
    if (&each->device != &device || !each->span.covers(span)) continue;
    if (best == nullptr || rank(each) < rank(best)) best = each;
  }
  if (best == nullptr || best->claims != 0 || best->span.bytes() <= 2 * span.bytes()) return best;
  return best->span.bytes() <= best->space.capacity() / share_of_device_to_pin_freely ? best : nullptr;
}

Window* Pages::open_window(DeviceSpace& space, Span span) {
  std::erase_if(windows_, [&](Window* each) {
    const bool idle = &each->space == &space && each->claims == 0 && usage_of(*each) == Usage::no_pages;
    if (idle) space.close(*each);
    return idle;
  });
  windows_.reserve(windows_.size() + 1);
  Window* window = space.open(*this, span);
  if (window != nullptr) windows_.push_back(window);
  return window;
}

void Pages::download(Window& from, Span span, Counted counted) {
  from.space.transfer({view_->alias(span.begin)}, from.operand(span.begin), span.bytes());
  if (counted == Counted::yes) stats.bytes_to_host += span.bytes();
}

void Pages::upload(Window& to, const Run& run, Counted counted) {
  const auto& [span, copies] = run;
  if (copies.untouched) {
    to.space.zero(to.operand(span.begin), span.bytes());
    return;
  }
  if (const Window* beside = copies.on(&to.device)) {
    to.space.transfer(to.operand(span.begin), beside->operand(span.begin), span.bytes());
    return;
  }
  if (!copies.on_host) download(*copies.windows.front(), span, Counted::no);
  to.space.transfer(to.operand(span.begin), {view_->alias(span.begin)}, span.bytes());
  count(stats.bytes_to_device, span, counted);
}

void Pages::count(std::uint64_t& bytes, Span span, Counted counted) noexcept {
  if (counted == Counted::no) return;
  bytes += span.bytes();
  ++stats.migrations;
}

void Pages::close_and_send(Window& to, Span span, Rights most, Counted counted) {
  for (const auto& [part, copies] : to.space.host_accessible() ? in(span) : std::vector<Run>{}) {
    const bool from_host = copies.on_host && !copies.untouched && copies.on(&to.device) == nullptr;
    if (!from_host || !view_->changes_in_pieces(part)) continue;
    view_->send(part, most, to.operand(part.begin).address);
    copies_.update(part, [&](Copies& each) { each.windows.push_back(&to); });
    count(stats.bytes_to_device, part, counted);
  }
  view_->restrict(span, most);
}

void Pages::fetch_and_open(Span span, bool keep_other_copies, Counted counted) {
  for (const auto& [part, copies] : copies_.in(span)) {
    if (copies.on_host) continue;
    const Window& from = *copies.windows.front();
    if (!from.space.host_accessible() || !view_->changes_in_pieces(part)) continue;
    // First, since it can fail, and a write may land as soon as one piece is open.
    copies_.update(part, [&](Copies& each) {
      each.on_host = true;
      if (!keep_other_copies) each.windows.clear();
    });
    view_->receive(part, from.operand(part.begin).address, keep_other_copies ? Rights::read : Rights::write);
    count(stats.bytes_to_host, part, counted);
  }
}

void Pages::copy_to(Window* place, Span span, Counted counted) {
  // First, so that no write can land after a page has been read.
  if (place != nullptr) close_and_send(*place, span, Rights::read, counted);
  for (const Run& run : in(span)) {
    if (run.value.in(place)) continue;
    if (place != nullptr) {
      upload(*place, run, counted);
      copies_.update(run.span, [&](Copies& each) { each.windows.push_back(place); });
      continue;
    }
    download(*run.value.windows.front(), run.span, counted);
    copies_.update(run.span, [](Copies& each) { each.on_host = true; });
    if (counted == Counted::yes) ++stats.migrations;
  }
}

void Pages::move_to(Window* place, Span span, Counted counted) {
  if (place != nullptr) close_and_send(*place, span, Rights::none, counted);
  copy_to(place, span, counted);
  if (place != nullptr) {
    copies_.assign(span, {false, false, {place}});
    return;
  }
  copies_.update(span, [](Copies& each) { each.windows.clear(); });
}

void Pages::drop(Window* place, Span span) {
  for (const auto& [part, copies] : copies_.in(span)) {
    if (!copies.in(place) || copies.windows.size() + (copies.on_host ? 1 : 0) == 1) continue;
    if (place != nullptr) {
      copies_.update(part, [&](Copies& each) { std::erase(each.windows, place); });
    } else {
      view_->restrict(part, Rights::none);
      copies_.assign(part, {false, false, copies.windows});
    }
  }
}

void Pages::refresh(Window& window, Span bytes) {
  upload(window, {bytes, {.untouched = false}}, Counted::yes);
}

void Pages::write_back(Window& window, Span bytes) {
  download(window, bytes, Counted::yes);
  ++stats.migrations;
}

void Pages::open_view(Span span, Rights most) {
  for (const auto& [part, copies] : copies_.in(span)) {
    if (!copies.on_host) continue;
    view_->grant(part, copies.windows.empty() ? most : Rights::read);
    copies_.update(part, [](Copies& each) { each.untouched = false; });
  }
}

void Pages::note_forced_return(Span span) {
  if (stats.thrashing) return;
  forced_returns_.update(span, [&](std::uint8_t& count) {
    if (++count == returns_that_are_thrashing) stats.thrashing = true;
  });
  if (!stats.thrashing || !process_options().managed_warn) return;
  warn(
      text("{} is thrashing: pages near offset {} have been forced back to the host {} times; advise "
           "read-mostly or a preferred location, prefetch, or work on less at once",
           allocation_.describe(), span.begin, returns_that_are_thrashing));
}

WindowOwner::Usage Pages::usage_of(const Window& window) const {
  Usage stake = Usage::no_pages;
  for (const auto& [part, copies] : copies_.in(window.span)) {
    if (!copies.in(&window)) continue;
    stake = Usage::pages;
    for (const auto& advised : allocation_.attributes().in(part)) {
      if (advised.value.preferred == &window.device) return Usage::preferred_pages;
    }
  }
  return stake;
}

void Pages::vacate(Window& window) {
  for (const auto& [part, copies] : copies_.in(window.span)) {
    if (!copies.in(&window)) continue;
    if (!copies.on_host && copies.windows.size() == 1) {
      copy_to(nullptr, part, Counted::yes);
      note_forced_return(part);
    }
    drop(&window, part);
    stats.evictions += part.bytes() / managed::page_bytes;
  }
  std::erase(windows_, &window);
}

}  // namespace forebay::detail::paging
