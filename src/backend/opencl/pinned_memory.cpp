#include "backend/opencl/pinned_memory.hpp"

#include "backend/host/machine.hpp"
#include "backend/opencl/buffer.hpp"
#include "backend/opencl/event.hpp"
#include "base/fail.hpp"

namespace forebay::detail::opencl {

MemoryAbilities PinnedMemory::abilities() const noexcept {
  const std::size_t largest = align_down(context_.facts().largest_buffer, page_bytes);
  return {.host_accessible = true,
          .cpu_written = true,
          .alignment = context_.facts().base_alignment,
          .largest_allocation = largest - std::min(largest, page_bytes)};
}

MemoryInfo PinnedMemory::info() {
  return machine_memory();
}

void* PinnedMemory::allocate(std::size_t bytes, std::size_t alignment) {
  if (bytes > context_.facts().largest_buffer) return nullptr;
  context_.keep();
  const std::size_t slack = needs_slack_ ? alignment : 0;
  std::optional<Mapping> mapping = map_new(bytes + slack);
  if (!mapping) return nullptr;
  const Address base = align_up(address_of(mapping->start), alignment);
  if (base - address_of(mapping->start) > slack) {
    needs_slack_ = true;
    if (!succeeds([&] { unmap_buffer(*mapping); })) unmap_buffer(*mapping);
    mapping.reset();
    return allocate(bytes, alignment);
  }
  const std::lock_guard lock{mutex_};
  mappings_.try_emplace(base, std::move(*mapping));
  return pointer_to(base);
}

void PinnedMemory::release(void* base, std::size_t /*bytes*/) {
  if (!may_release()) return;
  std::unique_lock lock{mutex_};
  auto mapping = mappings_.extract(address_of(base));
  lock.unlock();
  try {
    if (mapping) unmap_buffer(mapping.mapped());
  } catch (...) {
    lock.lock();
    mappings_.insert(std::move(mapping));
    throw;
  }
}

std::optional<PinnedMemory::Mapping> PinnedMemory::map_new(std::size_t bytes) {
  cl_context context = context_.get();
  try {
    Mapping mapping{Owned<cl_mem>{cl().create_buffer(
        context, cl_mem_flags{CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR}, bytes, nullptr)}};
    context_.on_idle_queue([&](cl_command_queue queue) {
      mapping.start =
          cl().enqueue_map(queue, mapping.buffer.get(), cl_bool{CL_TRUE},
                           cl_map_flags{CL_MAP_READ | CL_MAP_WRITE}, 0U, bytes, 0U, nullptr, nullptr);
    });
    return mapping;
  } catch (const DriverError& error) {
    if (means_no_room(error)) return std::nullopt;
    throw;
  }
}

// It throws only if the buffer stays mapped. The wait just lets the memory be free on return.
void PinnedMemory::unmap_buffer(const Mapping& mapping) {
  bool queued = false;
  try {
    context_.on_idle_queue([&](cl_command_queue queue) {
      cl().enqueue_unmap(queue, mapping.buffer.get(), mapping.start, 0U, nullptr, nullptr);
      queued = true;
      wait_for(mark(queue).get());
    });
  } catch (...) {
    if (!queued) throw;
    note_suppressed_error(__func__);
  }
}

}  // namespace forebay::detail::opencl
