#include "managed/paged_allocation.hpp"

#include "base/fail.hpp"
#include "base/immortal.hpp"

namespace forebay::detail::paging {

DeviceState& host_device() {
  struct Host {
    DeviceState& state = Device{"host"}.state();
  };
  return immortal<Host>().state;
}

std::unique_ptr<Allocation> PagedAllocation::create(DeviceState& home, std::size_t bytes, Trap trap,
                                                    const managed::Options& options) {
  static_cast<void>(host_device());  // The fault thread must not be the first to need the devices' lock.
  auto held = Pager::lock();
  if (trap != Trap::none) start_watching_waits();
  std::unique_ptr<HostView> view = HostView::create(bytes, trap);
  held.unlock();
  if (!view) {
    fail_to_allocate(bytes, home,
                     "the system refuses to map it; ask for less, or raise ulimit -v, ulimit -f or "
                     "vm.max_map_count");
  }
  return std::make_unique<PagedAllocation>(home, bytes, std::move(view), options);
}

PagedAllocation::PagedAllocation(DeviceState& home, std::size_t bytes, std::unique_ptr<HostView> view,
                                 const managed::Options& options)
    : Allocation{home, {view->base(), bytes, view->addresses()}, options.attach},
      pages_{*this, std::move(view)},
      largest_fault_{options.largest_fault} {}

void PagedAllocation::advise(Span span, Advice advice, DeviceState* /*named*/) {
  if (advice != Advice::unset_read_mostly) return;
  const auto held = Pager::lock();
  for (const Span part : idle_parts(span)) collapse_copies(part);
}

void PagedAllocation::collapse_copies(Span span) {
  for (const auto& [advised, advice] : attributes().in(span)) {
    if (!advice.read_mostly) continue;
    for (const auto& [part, copies] : pages_.in(advised)) {
      if (copies.windows.empty()) continue;
      Window* kept = copies.on(advice.preferred);
      if (kept == nullptr && (!copies.on_host || copies.untouched)) kept = copies.windows.front();
      pages_.move_to(kept, part, Counted::no);
      open_unclaimed(part);
    }
  }
}

void PagedAllocation::prefetch(Span span, DeviceState& target, const Stream& stream) {
  if (!migrates()) return;
  state_of(stream).call([self = shared(), span, &target] {
    const auto held = Pager::lock();
    self->migrate(span, target, Keeping::read_mostly_copies, Counted::yes);
  });
}

std::vector<Span> PagedAllocation::idle_parts(Span span) const {
  return outside(claims_, span, [](const Claim& each) { return each.started; });
}

/// Shortens `span` to what the window holds.
Window* PagedAllocation::room_on(DeviceState& target, Span& span) {
  const Copies first = pages_.at(span.begin).value;
  if (Window* there = first.on(&target); there != nullptr && there->span.covers(span)) return there;
  if (Window* known = pages_.window_for(target, span)) return known;
  DeviceSpace& space = DeviceSpace::of(target);
  span.end = span.begin + space.room(span.bytes(), DeviceSpace::Evictable::unclaimed);
  if (span.bytes() == 0) return nullptr;
  Window* shorter = pages_.window_for(target, span);
  return shorter != nullptr ? shorter : pages_.open_window(space, span);
}

void PagedAllocation::migrate(Span span, DeviceState& target, Keeping keeping, Counted counted) {
  Window* place = nullptr;
  if (&target != &host_device()) {
    place = room_on(target, span);
    if (place == nullptr) return;
    place->space.touch(*place);
  }
  for (const Span idle : idle_parts(span)) {
    for (const auto& [part, advice] : attributes().in(idle)) {
      const bool keep = advice.read_mostly && keeping == Keeping::read_mostly_copies;
      if (place == nullptr) fetch_unclaimed(part, keep, counted);
      if (keep) {
        pages_.copy_to(place, part, counted);
      } else {
        pages_.move_to(place, part, counted);
      }
    }
    if (place == nullptr) open_unclaimed(idle);
  }
}

std::vector<managed::Residence> PagedAllocation::residence(Span span) {
  const auto held = Pager::lock();
  std::vector<managed::Residence> runs;
  for (const auto& [part, copies] : pages_.in(span)) {
    std::vector<Device> places;
    if (copies.on_host && !copies.untouched) places.emplace_back(host_device());
    for (const Window* each : copies.windows) places.emplace_back(each->device);
    sort_for_answer(places);
    places.erase(std::unique(places.begin(), places.end()), places.end());
    if (!runs.empty() && runs.back().copies == places) {
      runs.back().bytes += part.bytes();
    } else {
      runs.push_back({part.begin, part.bytes(), std::move(places)});
    }
  }
  return runs;
}

managed::Stats PagedAllocation::stats() {
  const auto held = Pager::lock();
  return pages_.stats;
}

}  // namespace forebay::detail::paging
