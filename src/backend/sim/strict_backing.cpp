#include "backend/sim/strict_backing.hpp"

#include <algorithm>
#include <utility>

#include "backend/backend.hpp"
#include "backend/host/shared_files.hpp"
#include "backend/host/system_pages.hpp"
#include "base/sanitizers.hpp"
#include "base/virtual_memory.hpp"

namespace forebay::detail {
namespace {

// A region costs two kernel mappings, so small allocations share one, a chunk.
constexpr std::size_t chunk_bytes = 64 * mib;
constexpr std::size_t largest_in_chunk = 16 * mib;
// Each open span costs two kernel mappings too. A launch that declares more spans also gets access to the
// smallest gaps between them.
constexpr std::size_t max_open_spans = 1024;

Span span_of(const void* start, std::size_t bytes) noexcept {
  return {address_of(start), address_of(start) + bytes};
}

Span pages_around(Span span) noexcept {
  return {align_down(span.begin, system_page_bytes), align_up(span.end, system_page_bytes)};
}

Span pages_inside(Span span) noexcept {
  return {align_up(span.begin, system_page_bytes), align_down(span.end, system_page_bytes)};
}

std::vector<Span> with_smallest_gaps_filled(std::vector<Span> spans) {
  if (spans.size() <= max_open_spans) return spans;
  std::vector<Span> gaps = without({{spans.front().begin, spans.back().end}}, spans);
  std::ranges::sort(gaps, {}, [](const Span& gap) { return std::pair{gap.bytes(), gap.begin}; });
  gaps.resize(spans.size() - max_open_spans);
  spans.insert(spans.end(), gaps.begin(), gaps.end());
  return merged(std::move(spans));
}

}  // namespace

template <class Action>
void StrictBacking::for_each_part(Span span, Action action) const {
  for (auto each = regions_.upper_bound(span.begin);
       each != regions_.end() && each->second.span().begin < span.end; ++each) {
    action(each->second, span.within(each->second.span()));
  }
}

void* StrictBacking::allocate(std::size_t bytes, std::size_t alignment) {
  const std::scoped_lock lock{mutex_};
  if (bytes > largest_in_chunk) {
    const AliasedRegion* own = add_committed_region(bytes, alignment);
    return own != nullptr ? pointer_to(own->span().begin) : nullptr;
  }
  if (const auto start = chunk_space_.take(bytes, alignment)) return pointer_to(*start);
  const AliasedRegion* chunk = add_committed_region(chunk_bytes, alignment);
  if (chunk == nullptr) return nullptr;
  ++chunks_;
  const Span whole = chunk->span();
  chunk_space_.add({whole.begin + bytes, whole.end}, whole);
  return pointer_to(whole.begin);
}

void StrictBacking::release(void* base, std::size_t bytes) {
  unpoison(address_of(base), bytes);
  const std::scoped_lock lock{mutex_};
  const AliasedRegion region = *region_at(address_of(base));
  if (bytes > largest_in_chunk) {
    remove_region(region);
    return;
  }
  const Span unused = chunk_space_.add(span_of(base, bytes), region.span());
  // The last chunk stays, so that a loop over one allocation does not make a chunk each time.
  if (unused == region.span() && chunks_ > 1) {
    --chunks_;
    chunk_space_.remove(unused);
    remove_region(region);
  } else if (const Span pages = pages_inside(unused).within(pages_around(span_of(base, bytes)));
             pages.begin < pages.end) {
    region.discard(pages);
  }
}

void* StrictBacking::reserve(std::size_t bytes) {
  const std::scoped_lock lock{mutex_};
  const AliasedRegion* region = add_region(bytes, page_bytes);
  return region != nullptr ? pointer_to(region->span().begin) : nullptr;
}

void StrictBacking::unreserve(void* base, std::size_t /*bytes*/) {
  const std::scoped_lock lock{mutex_};
  remove_region(*region_at(address_of(base)));
}

bool StrictBacking::commit(void* at, std::size_t bytes) {
  const std::scoped_lock lock{mutex_};
  return region_at(address_of(at))->commit(span_of(at, bytes));
}

void StrictBacking::decommit(void* at, std::size_t bytes) {
  unpoison(address_of(at), bytes);
  const std::scoped_lock lock{mutex_};
  for_each_part(span_of(at, bytes), [](const AliasedRegion& region, Span part) { region.decommit(part); });
}

bool StrictBacking::attach(Span part, int file, std::size_t offset) {
  return map_file(span_of(data_at(pointer_to(part.begin)), part.bytes()), file, offset) &&
         map_file(part, file, offset, false);
}

void StrictBacking::detach(Span part) {
  void* const start = pointer_to(part.begin);
  for (void* each : {data_at(start), start}) decommit_pages(each, part.bytes());
}

void* StrictBacking::data_at(void* address) {
  if (!ever_used_) return address;
  const std::scoped_lock lock{mutex_};
  const AliasedRegion* region = region_at(address_of(address));
  return region != nullptr ? region->alias_of(address_of(address)) : address;
}

std::function<void()> StrictBacking::with_access(std::function<void()> function,
                                                 const std::vector<Range>& ranges) {
  if (!ever_used_) return function;
  Window window = window_for(ranges);
  if (window.empty()) return function;
  return [this, window = std::move(window), function = std::move(function)] {
    open(window);
    function();
    close(window);
  };
}

bool StrictBacking::is_open(Range range) {
  Window closed{span_of(range.data, range.bytes)};
  const std::scoped_lock lock{mutex_};
  for (const Window* window : open_windows_) closed = without(closed, *window);
  return closed.empty();
}

const AliasedRegion* StrictBacking::add_region(std::size_t bytes, std::size_t alignment) {
  const auto region = AliasedRegion::create(bytes, alignment);
  if (!region) return nullptr;
  ever_used_ = true;
  try {
    return &regions_.emplace(region->span().end, *region).first->second;
  } catch (...) {
    region->destroy();
    throw;
  }
}

const AliasedRegion* StrictBacking::add_committed_region(std::size_t bytes, std::size_t alignment) {
  const AliasedRegion* region = add_region(bytes, alignment);
  if (region == nullptr || region->commit(region->span())) return region;
  remove_region(*region);
  return nullptr;
}

void StrictBacking::remove_region(AliasedRegion region) noexcept {
  regions_.erase(region.span().end);
  region.destroy();
}

const AliasedRegion* StrictBacking::region_at(Address address) const noexcept {
  const auto found = regions_.upper_bound(address);
  return found != regions_.end() && found->second.span().begin <= address ? &found->second : nullptr;
}

StrictBacking::Window StrictBacking::window_for(const std::vector<Range>& ranges) {
  Window pages;
  {
    const std::scoped_lock lock{mutex_};
    for (const Range& range : ranges) {
      if (range.bytes == 0) continue;
      for_each_part(span_of(range.data, range.bytes),
                    [&](const AliasedRegion& /*region*/, Span part) { pages.push_back(pages_around(part)); });
    }
  }
  return with_smallest_gaps_filled(merged(std::move(pages)));
}

void StrictBacking::open(const Window& window) {
  const std::scoped_lock lock{mutex_};
  open_windows_.push_back(&window);
  for (const Span span : window) {
    for_each_part(span, [](const AliasedRegion& region, Span part) { region.open(part); });
  }
}

void StrictBacking::close(const Window& window) {
  const std::scoped_lock lock{mutex_};
  std::erase(open_windows_, &window);
  Window unneeded = window;
  for (const Window* other : open_windows_) unneeded = without(unneeded, *other);
  for (const Span span : unneeded) {
    for_each_part(span, [](const AliasedRegion& region, Span part) { region.close(part); });
  }
}

void StrictBacking::after_fork(bool in_child) noexcept {
  if (in_child) {
    for (const auto& [end, region] : regions_) region.disown();
    regions_.clear();
    chunk_space_ = {};
    chunks_ = 0;
    open_windows_.clear();
  }
  mutex_.unlock();
}

}  // namespace forebay::detail
