#include "backend/sim/device_memory.hpp"

#include <algorithm>
#include <iterator>

#include "backend/host/shared_files.hpp"
#include "backend/host/system_pages.hpp"
#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"

namespace forebay::detail {
namespace {

void require(bool holds, std::string_view call, std::string_view reason) {
  if (!holds) fail(ErrorCode::driver, "the simulated driver refused the call '{}': {}", call, reason);
}

std::size_t charged(std::size_t bytes) noexcept {
  return align_up(std::max<std::size_t>(bytes, 1), sim_alignment);
}

}  // namespace

SimDeviceMemory::SimDeviceMemory(const SimSettings& settings, Backing& backing, DriverCalls& calls)
    : settings_{settings}, backing_{backing}, calls_{calls}, capacity_{settings.memory} {}

MemoryAbilities SimDeviceMemory::abilities() const noexcept {
  return {.virtual_memory = settings_.virtual_memory,
          .host_accessible = !settings_.strict,
          .ordered_by_allocation = settings_.ordered_by_allocation,
          .zeroed_pages = true,
          .alignment = settings_.alignment.value_or(sim_alignment),
          .largest_allocation = largest_allocation()};
}

MemoryInfo SimDeviceMemory::info() {
  calls_.begin("get memory info");
  return capacity_.info();
}

void* SimDeviceMemory::allocate(std::size_t bytes, std::size_t alignment) {
  if (!calls_.begin_taking_memory() || bytes > largest_allocation()) return nullptr;
  const std::size_t size = charged(bytes);
  return capacity_.take(size, [&]() -> void* {
    void* base = backing_.allocate(size, std::max(alignment, sim_alignment));
    if (base == nullptr) return nullptr;
    const std::scoped_lock lock{mutex_};
    if (succeeds([&] { allocations_.emplace(base, bytes); })) return base;
    backing_.release(base, size);
    return nullptr;
  });
}

void SimDeviceMemory::release(void* base, std::size_t bytes) {
  calls_.begin_on_memory("release");
  const std::scoped_lock lock{mutex_};
  const auto found = allocations_.find(base);
  require(found != allocations_.end() && found->second == bytes, "release",
          "no allocation has that address and size");
  allocations_.erase(found);
  backing_.release(base, charged(bytes));
  capacity_.give_back(charged(bytes));
}

void* SimDeviceMemory::reserve(std::size_t bytes) {
  if (!settings_.virtual_memory) return MemorySource::reserve(bytes);  // NOLINT(bugprone-parent-virtual-call)
  if (!calls_.begin_taking_memory()) return nullptr;
  require(bytes != 0 && bytes % page_bytes == 0, "reserve", "the size is not a whole number of pages");
  void* base = backing_.reserve(bytes);
  if (base == nullptr) return nullptr;
  const std::scoped_lock lock{mutex_};
  if (succeeds([&] { reservations_.emplace(address_of(base), bytes); })) return base;
  backing_.unreserve(base, bytes);
  return nullptr;
}

bool SimDeviceMemory::create_handle(PageHandle& handle) {
  if (!calls_.begin_taking_memory()) return false;
  require(handle.bytes != 0 && handle.bytes % page_bytes == 0, "create",
          "the size is not a whole number of pages");
  const bool on_device = is_on_device(handle.kind);
  return capacity_.take(on_device ? handle.bytes : 0, [&] {
    const std::scoped_lock lock{mutex_};
    handle.id = ++last_id_;
    return handles_.try_emplace(handle.id, Physical{.bytes = handle.bytes, .on_device = on_device}).second;
  });
}

void SimDeviceMemory::map_handle(void* at, const PageHandle& handle) {
  calls_.begin_on_memory("map");
  const std::scoped_lock lock{mutex_};
  require(is_reserved(address_of(at), handle.bytes), "map",
          "the addresses are not whole pages of one reservation");
  require(is_unmapped(address_of(at), handle.bytes), "map", "a page is mapped there already");
  require(is_held(handle), "map", "the handle is unknown, was released or has another size");
  mappings_.emplace(address_of(at), handle);
  ++handles_.at(handle.id).mappings;
}

void SimDeviceMemory::grant_access(void* at, std::size_t bytes) {
  calls_.begin_on_memory("set access");
  PageHandle first;
  {
    const std::scoped_lock lock{mutex_};
    first = mappings_.at(address_of(at));
  }
  if (first.kind == PageKind::imported) return;
  if (first.kind == PageKind::shareable) {
    return immortal<SharedFiles>().take(
        {address_of(at), address_of(at) + bytes},
        [this](Span part, int file, std::size_t offset) { return backing_.attach(part, file, offset); });
  }
  if (!backing_.commit(at, bytes)) {
    fail(ErrorCode::out_of_memory,
         "the system refused memory for a sim device; raise vm.max_map_count or ulimit -d");
  }
  if (first.filled_next && process_options().system_huge_pages) advise_pages(at, bytes, PageSize::huge);
}

SharedPages SimDeviceMemory::export_pages(const Span& wanted, void* /*at*/, const PageHandle& first) {
  calls_.begin_on_memory("export");
  require(first.kind == PageKind::shareable, "export", "the handle was not created to be shared");
  return immortal<SharedFiles>().describe(wanted);
}

PageHandle SimDeviceMemory::import_pages(void* at, const SharedPages& pages) {
  PageHandle handle{.bytes = pages.span.bytes(), .kind = PageKind::imported};
  if (!create_handle(handle))
    fail(ErrorCode::out_of_memory, "the simulated driver has no room to import a handle");
  attach_or_discard(at, {&handle, 1});
  const Span part{address_of(at), address_of(at) + handle.bytes};
  if (backing_.attach(part, pages.descriptor.number(), pages.offset)) return handle;
  succeeds_with_retries([&] { unmap(at, {&handle, 1}); });
  fail_to_map_file();
}

void SimDeviceMemory::unmap_handle(void* at, const PageHandle& handle) {
  calls_.begin_on_memory("unmap");
  const std::scoped_lock lock{mutex_};
  const auto found = mappings_.find(address_of(at));
  require(found != mappings_.end() && found->second.id == handle.id && found->second.bytes == handle.bytes,
          "unmap", "that handle is not mapped there, or this is only part of it");
  if (handle.kind == PageKind::shareable || handle.kind == PageKind::imported) {
    const Span pages{address_of(at), address_of(at) + handle.bytes};
    backing_.detach(pages);
    if (handle.kind == PageKind::shareable) immortal<SharedFiles>().give_back(pages);
  } else {
    backing_.decommit(at, handle.bytes);
  }
  mappings_.erase(found);
  --handles_.at(handle.id).mappings;
  free_if_unused(handle.id);
}

void SimDeviceMemory::release_handle(const PageHandle& handle) {
  calls_.begin_on_memory("release a handle");
  const std::scoped_lock lock{mutex_};
  require(is_held(handle), "release a handle", "it is unknown, was released or has another size");
  handles_.at(handle.id).released = true;
  free_if_unused(handle.id);
}

void SimDeviceMemory::free_addresses(void* base, std::size_t bytes) {
  calls_.begin_on_memory("free addresses");
  const std::scoped_lock lock{mutex_};
  const auto found = reservations_.find(address_of(base));
  require(found != reservations_.end() && found->second == bytes, "free addresses",
          "no reservation has that address and size");
  require(is_unmapped(address_of(base), bytes), "free addresses", "pages are still mapped there");
  reservations_.erase(found);
  backing_.unreserve(base, bytes);
}

bool SimDeviceMemory::is_held(const PageHandle& handle) const {
  const auto found = handles_.find(handle.id);
  return found != handles_.end() && !found->second.released && found->second.bytes == handle.bytes;
}

bool SimDeviceMemory::is_reserved(Address start, std::size_t bytes) const {
  const auto next = reservations_.upper_bound(start);
  if (next == reservations_.begin() || start % page_bytes != 0) return false;
  const auto [base, size] = *std::prev(next);
  return start + bytes <= base + size;
}

bool SimDeviceMemory::is_unmapped(Address start, std::size_t bytes) const {
  const auto next = mappings_.lower_bound(start + bytes);
  return next == mappings_.begin() || std::prev(next)->first + std::prev(next)->second.bytes <= start;
}

void SimDeviceMemory::free_if_unused(std::uint64_t id) {
  if (const Physical physical = handles_.at(id); physical.released && physical.mappings == 0) {
    handles_.erase(id);
    if (physical.on_device) capacity_.give_back(physical.bytes);
  }
}

}  // namespace forebay::detail
