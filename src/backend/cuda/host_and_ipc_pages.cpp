// VMM pages in host memory, and pages for IPC. Each ability is probed before its first use, since a driver
// may claim one that does not work.
#include <fcntl.h>

#include <algorithm>
#include <bit>

#include "backend/cuda/memory.hpp"
#include "backend/shared_pages.hpp"
#include "base/fail.hpp"

namespace forebay::detail::cuda {
namespace {

// Numbers, since headers before CUDA 12.2 lack the names.
constexpr int location_host = 2;
constexpr int location_host_node = 3;
constexpr int attribute_nearest_node = 134;

}  // namespace

std::string DeviceMemory::lacks(PageKind kind) {
  probe();
  const std::scoped_lock lock{probe_mutex_};
  const bool on_host = is_on_host(kind);
  if (!on_host && facts_.page.requestedHandleTypes == CU_MEM_HANDLE_TYPE_NONE) {
    return "its pages cannot be exported as file descriptors, as under WSL or with cuda.exportable=off; copy "
           "through the host instead";
  }
  std::optional<bool>& verdict = on_host ? has_host_pages_ : shares_pages_;
  if (!verdict) {
    const Trial trial = on_host ? try_host_pages() : try_a_page(PageKind::shareable);
    // A full device does not disable IPC, which is most needed then. A real refusal will show at the export.
    if (trial == Trial::no_room && !on_host) return {};
    if (trial == Trial::no_room) return "its driver has no host memory for even one page; free some";
    verdict = trial == Trial::works;
  }
  if (*verdict) return {};
  return on_host
             ? "its driver cannot map the host's memory as pages, which needs CUDA 12.2 or later on Linux; "
               "update NVIDIA's driver, or use managed memory"
             : "its driver failed to export a page and import it again; set log_errors=on to see why";
}

// The nearest node first: it has the shortest way to the bus, and older drivers know only that form.
DeviceMemory::Trial DeviceMemory::try_host_pages() {
  int node = 0;
  context_.driver().device_attribute.pointer(&node, std::bit_cast<CUdevice_attribute>(attribute_nearest_node),
                                             context_.device());
  host_page_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  host_page_.location.type = std::bit_cast<CUmemLocationType>(location_host_node);
  host_page_.location.id = std::max(node, 0);
  if (const Trial trial = try_a_page(PageKind::host); trial != Trial::refused) return trial;
  host_page_.location.type = std::bit_cast<CUmemLocationType>(location_host);
  return try_a_page(PageKind::host);
}

bool DeviceMemory::try_sharing(void* at, const PageHandle& page) {
  const Span span{address_of(at), address_of(at) + page.bytes};
  void* const again = pointer_to(span.end);
  PageHandle imported;
  if (!succeeds_with_retries([&] { imported = import_pages(again, export_pages(span, at, page)); }))
    return false;
  succeeds_with_retries([&] { unmap(again, {&imported, 1}); });
  return true;
}

SharedPages DeviceMemory::export_pages(const Span& /*wanted*/, void* at, const PageHandle& first) {
  int number = -1;
  Current{context_}.call(&Driver::page_export, static_cast<void*>(&number), first.id,
                         CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0ULL);
  fcntl(number, F_SETFD, FD_CLOEXEC);
  return {Descriptor{number}, {address_of(at), address_of(at) + first.bytes}};
}

PageHandle DeviceMemory::import_pages(void* at, const SharedPages& pages) {
  CUmemGenericAllocationHandle id = 0;
  Current{context_}.call(&Driver::page_import, &id,
                         pointer_to(static_cast<Address>(pages.descriptor.number())),
                         CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  const PageHandle handle{.bytes = pages.span.bytes(), .id = id, .kind = PageKind::imported};
  attach_or_discard(at, {&handle, 1});
  return handle;
}

}  // namespace forebay::detail::cuda
