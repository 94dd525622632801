#include "backend/host/host_memory.hpp"

#include <algorithm>
#include <mutex>

#include "backend/host/huge_pages.hpp"
#include "backend/host/machine.hpp"
#include "backend/host/shared_files.hpp"
#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"
#include "base/virtual_memory.hpp"

namespace forebay::detail {
namespace {

Span span_at(const void* at, std::size_t bytes) noexcept {
  return {address_of(at), address_of(at) + bytes};
}

/// Visits the addresses of each run of handles that agree on `for_large_block`, with that flag.
template <class Visit>
void for_each_kind(void* at, std::span<const PageHandle> handles, const Visit& visit) {
  Span run = span_at(at, 0);
  for (std::size_t index = 0; index < handles.size(); ++index) {
    const bool large = handles[index].for_large_block;
    run.end += handles[index].bytes;
    if (index + 1 < handles.size() && handles[index + 1].for_large_block == large) continue;
    visit(run, large);
    run.begin = run.end;
  }
}

}  // namespace

// A remapped page or an advised run adds at most two kernel mappings, so the two budgets together take half
// of the process's limit.
HostMemory::HostMemory()
    : HostMemory{{.largest_allocation = largest_request(),
                  .remapping = process_options().system_mremap ? probe_remapping() : Remapping::none,
                  .max_remapped_pages = mapping_limit() / 8,
                  .max_advised_runs = process_options().system_huge_pages ? mapping_limit() / 8 : 0}} {}

HostMemory::HostMemory(const Settings& settings) : settings_{settings}, advice_{settings.max_advised_runs} {}

MemoryAbilities HostMemory::abilities() const noexcept {
  return {.virtual_memory = true,
          .process_memory = true,
          .host_accessible = true,
          .cpu_written = true,
          .zeroed_pages = true,
          .alignment = cache_line_bytes,
          .largest_allocation = settings_.largest_allocation};
}

MemoryInfo HostMemory::info() {
  MemoryInfo memory = machine_memory();
  const std::size_t limit = data_limit();
  memory.free_bytes = std::min(memory.free_bytes, limit - std::min(limit, process_footprint().data_bytes));
  return memory;
}

void* HostMemory::allocate(std::size_t bytes, std::size_t alignment) {
  if (bytes > settings_.largest_allocation) return nullptr;
  void* const base = allocate_whole(bytes, std::max(alignment, cache_line_bytes), PageSize::usual);
  if (base != nullptr && bytes >= smallest_huge_block) advice_.advise(span_at(base, bytes));
  return base;
}

void HostMemory::release(void* base, std::size_t bytes) {
  if (bytes >= smallest_huge_block) advice_.forget(span_at(base, bytes));
  release_whole(base, bytes);
}

void* HostMemory::reserve(std::size_t bytes) {
  return reserve_addresses(bytes, page_bytes);
}

void HostMemory::unreserve(void* base, std::size_t bytes) {
  release_addresses(base, bytes);
}

bool HostMemory::map(void* at, std::span<PageHandle> handles) {
  if (!handles.empty() && handles.front().kind == PageKind::shareable) {
    map_shareable(span_at(at, bytes_of(handles)));
    return true;
  }
  if (!commit_pages(at, bytes_of(handles), PageSize::usual)) return false;
  advise_large(at, handles);
  return true;
}

void HostMemory::map_shareable(Span pages) {
  auto& files = immortal<SharedFiles>();
  try {
    files.take(pages, [](Span part, int file, std::size_t offset) { return map_file(part, file, offset); });
  } catch (...) {
    decommit(pointer_to(pages.begin), pages.bytes());
    files.give_back(pages);
    throw;
  }
}

SharedPages HostMemory::export_pages(const Span& wanted, void* /*at*/, const PageHandle& /*first*/) {
  return immortal<SharedFiles>().describe(wanted);
}

PageHandle HostMemory::import_pages(void* at, const SharedPages& pages) {
  if (!map_file(span_at(at, pages.span.bytes()), pages.descriptor.number(), pages.offset)) fail_to_map_file();
  return {.bytes = pages.span.bytes(), .kind = PageKind::imported};
}

// Remapping only saves the page faults, so the move stands whether or not it works.
void HostMemory::move(void* from, void* to, std::span<const PageHandle> handles) {
  const std::size_t bytes = bytes_of(handles);
  if (bytes == 0) return;
  if (commit_pages(to, bytes, PageSize::usual)) {
    remap(from, to, handles);
  } else if (!commit_in_exchange(to, bytes)) {
    fail(ErrorCode::out_of_memory,
         "cannot move {} pages of host memory: the system refused; raise vm.max_map_count or ulimit -d",
         bytes / page_bytes);
  }
  decommit(from, bytes);
  advise_large(to, handles);
}

void HostMemory::unmap(void* at, std::span<const PageHandle> handles) {
  decommit(at, bytes_of(handles));
  if (!handles.empty() && handles.front().kind == PageKind::shareable)
    immortal<SharedFiles>().give_back(span_at(at, bytes_of(handles)));
}

void HostMemory::advise_large(void* at, std::span<const PageHandle> handles) noexcept {
  for_each_kind(at, handles, [this](Span run, bool large) {
    if (large) advice_.advise(run);
  });
}

void HostMemory::remap(void* from, void* to, std::span<const PageHandle> handles) noexcept {
  if (settings_.remapping == Remapping::none) return;
  for_each_kind(from, handles, [&](Span run, bool large) {
    // Huge pages and their advice would come along, and one byte of a small block would then cost 2 MiB.
    if (!large && advice_.was_given(run)) return;
    const Address target = address_of(to) + (run.begin - address_of(from));
    if (note_remapped(target, run.bytes() / page_bytes))
      remap_pages(pointer_to(run.begin), pointer_to(target), run.bytes(), settings_.remapping);
  });
}

void HostMemory::decommit(void* at, std::size_t bytes) noexcept {
  const Span pages = span_at(at, bytes);
  advice_.forget(pages);
  decommit_pages(at, bytes);
  const std::scoped_lock lock{mutex_};
  remapped_.erase(remapped_.lower_bound(pages.begin), remapped_.lower_bound(pages.end));
}

bool HostMemory::note_remapped(Address start, std::size_t pages) noexcept {
  const std::scoped_lock lock{mutex_};
  return remapped_.size() + pages <= settings_.max_remapped_pages && succeeds([&] {
           for (std::size_t page = 0; page < pages; ++page) remapped_.insert(start + page * page_bytes);
         });
}

void advise_huge_pages(void* block, std::size_t bytes) noexcept {
  immortal<HostMemory>().advice().advise(span_at(block, bytes));
}

void withdraw_huge_pages(void* block, std::size_t bytes) noexcept {
  immortal<HostMemory>().advice().withdraw(span_at(block, bytes));
}

}  // namespace forebay::detail
