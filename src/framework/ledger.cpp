#include "framework/ledger.hpp"

#include <algorithm>

namespace forebay::detail::framework {
namespace {

thread_local const Origin* current_origin;

BlockState state_of_entry(const Entry& entry, bool allocated) {
  return {counted_bytes(entry.requested), entry.requested, allocated, true,
          entry.details ? entry.details->frames : nullptr};
}

}  // namespace

OriginScope::OriginScope(const Origin* origin) noexcept : outer_{std::exchange(current_origin, origin)} {}

OriginScope::~OriginScope() {
  current_origin = outer_;
}

Ledger::Ledger(PoolState& pool) : pool_{pool} {
  PageTable& pages = pool.supply().pages;
  const Locked supplying{pages.mutex};
  for (const Span& each : pool.contents().segments) on_backed(each);
  pages.listeners.push_back(this);
}

Ledger::~Ledger() {
  PageTable& pages = pool_.supply().pages;
  const Locked supplying{pages.mutex};
  std::erase(pages.listeners, static_cast<PageListener*>(this));
}

// A region goes only under the page table's mutex, which the caller holds.
void Ledger::on_backed(Span span) noexcept {
  const Region& region = *pool_.storage().regions.find(span.begin);
  const auto* const tag = static_cast<const HeapOwner*>(region.heap().tag.get());
  const HeapOwner owner = tag != nullptr ? *tag : HeapOwner{};
  Segment segment{span.begin, span.bytes(), owner.stream, owner.pool, region.holds_slabs(), region.paged};
  const Locked guard{lock_};
  if (current_origin != nullptr && history_.keeps_frames()) segment.frames = current_origin->frames;
  ++counts_.growths;
  succeeds([&]() FOREBAY_NO_ANALYSIS { segments_.add(std::move(segment), region.base()); });
  const Action action = region.paged ? Action::segment_map : Action::segment_allocate;
  if (history_.is_observed())
    history_.add({action, span.begin, span.bytes(), owner.stream, owner.pool}, current_origin);
}

void Ledger::on_unbacked(Span span) noexcept {
  const Locked guard{lock_};
  complete_finished();
  ++counts_.releases;
  Segment segment;
  succeeds([&]() FOREBAY_NO_ANALYSIS { segment = segments_.remove(span); });
  const Action action = segment.expandable ? Action::segment_unmap : Action::segment_free;
  if (history_.is_observed() && segment.bytes != 0)
    history_.add({action, span.begin, span.bytes(), segment.stream, segment.pool}, current_origin);
}

void Ledger::count_splits(const Entry& entry, bool up) noexcept {
  const Span block{entry.address, entry.address + counted_bytes(entry.requested)};
  succeeds([&]() FOREBAY_NO_ANALYSIS { segments_.count_active(block, up); });
}

void Ledger::note(Action action, const Entry& entry, const Origin* origin) noexcept {
  const PoolId pool = entry.pool() != nullptr ? entry.pool()->id : PoolId{};
  // A free that has no frames of its own shows those of the allocation.
  Origin shown = origin != nullptr ? *origin : Origin{};
  if (!shown.frames && entry.details) shown.frames = entry.details->frames;
  history_.add({action, entry.address, entry.requested, entry.home->handle, pool}, &shown);
}

Ledger::Removed Ledger::remove_as_busy(Entry& entry, const Origin* origin) {
  static_cast<void>(entry.detail());
  const auto busy = busy_.emplace(busy_.end());
  count_allocated(entry.requested, false);
  if (history_.is_observed()) note(Action::free_requested, entry, origin);
  *busy = {blocks_.take(entry), 1};
  return {{busy->entry.address, busy->entry.requested}, busy};
}

void Ledger::end_wait(BusyBlock block, const Origin* origin) noexcept {
  if (--block->waits != 0) return;
  count_active(block->entry, false);
  if (history_.is_observed()) note(Action::free_completed, block->entry, origin);
  busy_.erase(block);
}

void Ledger::await(BusyBlock block, const std::vector<Mark>& marks, const Origin* origin) noexcept {
  const Locked guard{lock_};
  for (const Mark& each : marks) {
    if (each.done()) continue;
    const auto wait = [&]()
                          FOREBAY_NO_ANALYSIS { waiting_[each.timeline].emplace_back(each.sequence, block); };
    block->waits += succeeds(wait) ? 1 : 0;
  }
  end_wait(block, origin);
}

void Ledger::complete_finished() noexcept {
  for (auto each = waiting_.begin(); each != waiting_.end();) {
    auto& queue = each->second;
    for (; !queue.empty() && queue.front().first <= each->first->completed(); queue.pop_front()) {
      end_wait(queue.front().second, nullptr);
    }
    each = queue.empty() ? waiting_.erase(each) : std::next(each);
  }
}

std::vector<Mark> Ledger::awaited(const PrivatePool* pool) {
  const Locked guard{lock_};
  std::vector<Mark> marks;
  for (const auto& [timeline, queue] : waiting_) {
    const auto last = std::find_if(queue.rbegin(), queue.rend(), [&](const auto& each) {
      return pool == nullptr || each.second->entry.pool() == pool;
    });
    if (last != queue.rend()) marks.push_back({timeline, last->first});
  }
  return marks;
}

std::size_t Ledger::allocated() noexcept {
  const Locked guard{lock_};
  return counts_.metrics[allocated_bytes][0].current;
}

Statistics Ledger::statistics() {
  const Locked guard{lock_};
  complete_finished();
  Statistics now = counts_;
  now.reserved_by_pool.assign(segments_.reserved_by_pool.begin(), segments_.reserved_by_pool.end());
  now.retries = static_cast<std::int64_t>(pool_.stalls - earlier_stalls_);
  now.synchronizations += now.retries;
  return now;
}

void Ledger::count_delegated(const Metrics& now) {
  const Locked guard{lock_};
  for (std::size_t metric = 0; metric < metric_count; ++metric) {
    for (std::size_t size = 0; size < now[metric].size(); ++size) {
      Counter& counter = counts_.metrics[metric][size];
      const std::int64_t rise = now[metric][size].current - delegated_[metric][size].current;
      rise > 0 ? raise(counter, rise) : lower(counter, -rise);
    }
  }
  delegated_ = now;
}

void Ledger::count_failure(std::size_t bytes, std::size_t device_free, const Home& home,
                           const Origin* origin) {
  const Locked guard{lock_};
  ++counts_.failures;
  if (history_.is_observed()) history_.add({Action::out_of_memory, device_free, bytes, home.handle}, origin);
}

void Ledger::count_synchronization() {
  const Locked guard{lock_};
  ++counts_.synchronizations;
}

template <class Visit>
void Ledger::for_each_counter(const Visit& visit) {
  complete_finished();
  for (Counters& each : counts_.metrics) std::for_each(each.begin(), each.end(), visit);
  for (auto& [id, each] : segments_.reserved_by_pool) std::for_each(each.begin(), each.end(), visit);
}

void Ledger::reset_peaks() {
  const Locked guard{lock_};
  for_each_counter([](Counter& each) { each.peak = each.current; });
}

void Ledger::reset_totals() {
  const Locked guard{lock_};
  for_each_counter([](Counter& each) { each.allocated = each.freed = 0; });
  counts_ = {counts_.metrics};
  earlier_stalls_ = pool_.stalls;
}

void Ledger::configure(const HistoryOptions& options) {
  const Locked guard{lock_};
  history_.configure(options);
}

void Ledger::add_tracker(std::function<void(const Event&)> tracker) {
  Supply& supply = pool_.supply();
  const Locked supplying{supply.pages.mutex};
  const Locked guard{lock_};
  history_.add_tracker(std::move(tracker));
  supply.grow_by_segments();
}

std::vector<Event> Ledger::history() {
  const Locked guard{lock_};
  complete_finished();
  return history_.events();
}

bool Ledger::annotate(Address address, const Origin* origin, std::shared_ptr<void>& frames) {
  return with_entry(address, [&](const Entry& entry) FOREBAY_NO_ANALYSIS {
    frames = entry.details ? entry.details->frames : nullptr;
    if (origin != nullptr && history_.is_observed()) note(Action::annotate, entry, origin);
  });
}

std::vector<Segment> Ledger::snapshot(PoolId id) {
  const std::vector<PoolContents::Live> in_pool = pool_.contents().blocks;
  std::multimap<Address, BlockState> blocks;
  const Locked guard{lock_};
  complete_finished();
  blocks_.for_each([&](const Entry& each) { blocks.emplace(each.address, state_of_entry(each, true)); });
  for (const Busy& each : busy_) blocks.emplace(each.entry.address, state_of_entry(each.entry, false));
  // Other libraries' blocks are shown too, or their memory would look free.
  for (const PoolContents::Live& each : in_pool) {
    const auto next = blocks.lower_bound(each.address);
    const std::size_t bytes = counted_bytes(each.bytes);
    if (next == blocks.end() || next->first >= each.address + bytes)
      blocks.emplace(each.address, BlockState{bytes, each.bytes, true, true});
  }
  std::vector<Segment> segments = segments_.list(id);
  tile(segments, blocks);
  const auto active_now = static_cast<std::size_t>(counts_.metrics[active_bytes][0].current);
  if (history_.is_observed()) history_.add({Action::snapshot, 0, active_now, nullptr, id}, nullptr);
  return segments;
}

std::pair<void*, std::size_t> Ledger::segment_at(Address address) {
  const Locked guard{lock_};
  const Segment* const segment = segments_.find(address);
  if (segment == nullptr) return {};
  return {pointer_to(segment->address), segment->bytes};
}

}  // namespace forebay::detail::framework
