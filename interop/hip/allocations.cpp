#include "allocations.hpp"

#include <forebay/managed.hpp>

#include <map>

#include "memory_pool.hpp"

namespace forebay::hip {
namespace {

struct Table {
  auto entry_of(const Allocation& allocation) {
    const auto found = by_end.find(address_of(allocation.base) + allocation.bytes);
    require(found != by_end.end() && found->second.id == allocation.id, "another thread has freed it");
    return found;
  }

  [[nodiscard]] bool any_in(std::uintptr_t start, std::uintptr_t end) const {
    const auto next = by_end.upper_bound(start);
    return next != by_end.end() && address_of(next->second.base) < end;
  }

  /// Addresses that are handed out anew were freed, by a program that did not unregister them first.
  void forget_registered(std::uintptr_t start, std::uintptr_t end) {
    for (auto each = by_end.upper_bound(start);
         each != by_end.end() && address_of(each->second.base) < end;) {
      each = each->second.memory == Memory::registered ? by_end.erase(each) : std::next(each);
    }
  }

  std::mutex mutex;
  std::map<std::uintptr_t, Allocation> by_end;
  std::uint32_t last_id{};
};

template <class Condition>
std::vector<Allocation> remove_those(const Condition& condition) {
  std::vector<Allocation> removed;
  auto& table = immortal<Table>();
  const std::scoped_lock lock{table.mutex};
  std::erase_if(table.by_end, [&](const auto& entry) {
    const bool goes = condition(entry.second);
    if (goes) removed.push_back(entry.second);
    return goes;
  });
  return removed;
}

}  // namespace

bool add_allocation(Allocation allocation) {
  const std::uintptr_t start = address_of(allocation.base);
  const std::uintptr_t end = start + allocation.bytes;
  require(end > start, "the range is empty, or runs past the end of memory");
  auto& table = immortal<Table>();
  const std::scoped_lock lock{table.mutex};
  if (allocation.memory != Memory::registered) table.forget_registered(start, end);
  if (table.any_in(start, end)) return false;
  allocation.id = ++table.last_id;
  table.by_end.emplace(end, std::move(allocation));
  return true;
}

bool any_allocation_in(const void* start, std::size_t bytes) {
  auto& table = immortal<Table>();
  const std::scoped_lock lock{table.mutex};
  return table.any_in(address_of(start), address_of(start) + bytes);
}

std::optional<Allocation> find_allocation(const void* pointer) {
  auto& table = immortal<Table>();
  const std::scoped_lock lock{table.mutex};
  const auto found = table.by_end.upper_bound(address_of(pointer));
  if (found == table.by_end.end() || address_of(found->second.base) > address_of(pointer)) return {};
  return found->second;
}

Allocation allocation_at(const void* pointer, hipError_t status) {
  auto found = find_allocation(pointer);
  require(found.has_value(), "the pointer is in no live HIP allocation", status);
  return *std::move(found);
}

bool remove_allocation(const Allocation& allocation) {
  auto& table = immortal<Table>();
  const std::scoped_lock lock{table.mutex};
  const auto entry = table.entry_of(allocation);
  if (entry->second.imports != 0) {
    --entry->second.imports;
    return false;
  }
  table.by_end.erase(entry);
  return true;
}

void add_import(const Allocation& allocation) {
  auto& table = immortal<Table>();
  const std::scoped_lock lock{table.mutex};
  ++table.entry_of(allocation)->second.imports;
}

void mark_as_variable(const Allocation& allocation) {
  auto& table = immortal<Table>();
  const std::scoped_lock lock{table.mutex};
  table.entry_of(allocation)->second.is_variable = true;
}

std::vector<Allocation> remove_allocations(const Gpu& gpu) {
  return remove_those([&](const Allocation& each) { return each.gpu == &gpu && !each.is_variable; });
}

std::vector<Allocation> remove_variables() {
  return remove_those([](const Allocation& each) { return each.is_variable; });
}

void release(const Allocation& allocation, const Stream& stream) {
  if (allocation.pool) {
    allocation.pool->free(allocation.base, allocation.bytes, stream);
  } else if (allocation.memory == Memory::device) {
    allocation.gpu->device_memory.free(allocation.base, stream);
  } else if (allocation.memory == Memory::pinned) {
    allocation.gpu->pinned_memory.free(allocation.base, stream);
  } else if (allocation.memory == Memory::managed) {
    managed::free(allocation.base, stream);
  }
}

void* track(const Allocation& allocation, const Stream& stream) {
  try {
    require(add_allocation(allocation), "the new memory overlaps a live allocation", hipErrorUnknown);
  } catch (...) {
    release(allocation, stream);
    throw;
  }
  return allocation.base;
}

}  // namespace forebay::hip
