#include "backend/opencl/device_memory.hpp"

#include <algorithm>

#include "backend/opencl/event.hpp"
#include "base/fail.hpp"
#include "base/virtual_memory.hpp"

namespace forebay::detail::opencl {
namespace {

// A driver may defer allocation until a buffer's first use, where a failure would hit a user's kernel and the
// pool could not recover. Migrating avoids an upload of the contents, and writing one byte forces the
// allocation.
void commit(cl_command_queue queue, cl_mem buffer, std::size_t bytes) {
  cl_event migrated = nullptr;
  cl().enqueue_migrate(queue, 1U, &buffer, cl_mem_migration_flags{CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED},
                       0U, nullptr, &migrated);
  const Owned<cl_event> migration{migrated};
  const cl_uchar zero = 0;
  cl_event written = nullptr;
  cl().enqueue_fill(queue, buffer, &zero, 1U, bytes - 1, 1U, 0U, nullptr, &written);
  const Owned<cl_event> write{written};
  cl().flush(queue);
  wait_for(migrated);
  wait_for(written);
}

Span offsets_from(Address base, Range range) noexcept {
  const std::size_t offset = address_of(range.data) - base;
  return {offset, offset + range.bytes};
}

}  // namespace

MemoryAbilities DeviceMemory::abilities() const noexcept {
  const std::size_t largest = std::min(context_.facts().largest_buffer, context_.facts().memory_bytes);
  // Whole pages, so that a request which fits still does once a pool has rounded it.
  return {.ordered_by_allocation = true,
          .own_addresses_only = true,
          .alignment = context_.facts().base_alignment,
          .largest_allocation = align_down(largest, page_bytes)};
}

// OpenCL cannot say what is free, so this knows only of Forebay's own buffers.
MemoryInfo DeviceMemory::info() {
  const std::size_t total = context_.facts().memory_bytes;
  return {.total_bytes = total, .free_bytes = total - held_bytes_};
}

void* DeviceMemory::allocate(std::size_t bytes, std::size_t alignment) {
  if (bytes > context_.facts().largest_buffer || !claim(bytes)) return nullptr;
  // Virtual address space is free, and whole aligned pages are looked up without a lock.
  void* base = reserve_addresses(bytes, bytes < page_bytes ? alignment : std::max(alignment, page_bytes));
  const auto undo = [&] {
    if (base != nullptr) release_addresses(base, bytes);
    held_bytes_ -= bytes;
  };
  try {
    if (Owned<cl_mem> memory = base != nullptr ? create_committed(bytes) : nullptr) {
      const auto held = lock();
      buffers_.try_emplace(address_of(base), Buffer{std::move(memory), bytes});
      return base;
    }
  } catch (...) {
    undo();
    throw;
  }
  undo();
  return nullptr;
}

void DeviceMemory::release(void* base, std::size_t bytes) {
  auto held = lock();
  auto buffer = buffers_.extract(holder_of({base, bytes}));
  held.unlock();
  buffer = {};
  release_addresses(base, bytes);
  held_bytes_ -= bytes;
}

bool DeviceMemory::empty() {
  const auto held = lock();
  return buffers_.empty();
}

DeviceMemory::Place DeviceMemory::locate(Range range) {
  const auto held = lock();
  const auto& [base, buffer] = *holder_of(range);
  return {buffer.memory.get(), offsets_from(base, range), range.bytes == buffer.bytes};
}

cl_mem DeviceMemory::sub_buffer(Range block, Range part) {
  const auto held = lock();
  auto& [base, buffer] = *holder_of(block);
  if (part.bytes == buffer.bytes) return buffer.memory.get();
  return buffer.sub_buffers.get(buffer.memory.get(), offsets_from(base, block), offsets_from(base, part));
}

// Some drivers never refuse, and swap or crash instead, so the device's stated size is enforced here.
bool DeviceMemory::claim(std::size_t bytes) noexcept {
  std::size_t held = held_bytes_;
  do {
    if (bytes > context_.facts().memory_bytes - held) return false;
  } while (!held_bytes_.compare_exchange_weak(held, held + bytes));
  return true;
}

Owned<cl_mem> DeviceMemory::create_committed(std::size_t bytes) {
  cl_context context = context_.get();
  try {
    Owned<cl_mem> memory{cl().create_buffer(context, cl_mem_flags{CL_MEM_READ_WRITE}, bytes, nullptr)};
    context_.on_idle_queue([&](cl_command_queue queue) { commit(queue, memory.get(), bytes); });
    return memory;
  } catch (const DriverError& error) {
    if (means_no_room(error)) return nullptr;
    throw;
  }
}

std::unique_lock<std::mutex> DeviceMemory::lock() {
  static_cast<void>(cl());
  return std::unique_lock{mutex_};
}

DeviceMemory::Buffers::iterator DeviceMemory::holder_of(Range range) {
  const Address start = address_of(range.data);
  auto holder = buffers_.upper_bound(start);
  if (holder != buffers_.begin()) {
    --holder;
    if (start + range.bytes <= holder->first + holder->second.bytes) return holder;
  }
  fail(ErrorCode::invalid_argument,
       "the {} bytes at {} are in no OpenCL buffer of {}; was their pool dropped?", range.bytes, range.data,
       context_.facts().description);
}

}  // namespace forebay::detail::opencl
