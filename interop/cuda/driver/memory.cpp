#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "driver/exports.hpp"

namespace cuda_stand_in {
namespace {

constexpr std::size_t large_bytes = std::size_t{2} << 20;
constexpr std::size_t promised_alignment = 256;
constexpr std::size_t usual_alignment = 512;

/// Anonymous memory, committed as it is touched.
class Region {
 public:
  Region(std::size_t bytes, int protection)
      : bytes_{bytes},
        base_{mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)} {
    if (base_ == MAP_FAILED) refuse(CUDA_ERROR_OUT_OF_MEMORY);
  }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() { munmap(base_, bytes_); }

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(base_); }
  [[nodiscard]] CUdeviceptr aligned(std::size_t alignment) const {
    return (reinterpret_cast<CUdeviceptr>(base_) + alignment - 1) / alignment * alignment;
  }

 private:
  std::size_t bytes_;
  void* base_;
};

/// A device's memory, which lives apart from the addresses that it is mapped at.
struct Physical {
  enum class Origin { device, host, imported };

  Physical(std::size_t size, int owner, Origin from = Origin::device)
      : bytes{size}, device{owner}, origin{from} {
    if (const CUresult fault = device_at(device).fault; fault != CUDA_SUCCESS) refuse(fault);
    if (charged() > settings().memory_bytes - device_at(device).used_bytes) refuse(CUDA_ERROR_OUT_OF_MEMORY);
    if (!settings().dry) contents.emplace(bytes, PROT_READ | PROT_WRITE);
    device_at(device).used_bytes += charged();
  }
  Physical(const Physical&) = delete;
  Physical& operator=(const Physical&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): its device exists
  ~Physical() { device_at(device).used_bytes -= charged(); }

  [[nodiscard]] std::size_t charged() const { return origin == Origin::device ? bytes : 0; }

  std::size_t bytes;
  int device;
  Origin origin;
  bool for_rdma{};
  bool exportable{};
  bool touched{};
  std::optional<Region> contents;
  std::optional<ExportedPages> exported;
};

struct Range {
  enum class Kind { reservation, mapping, allocation, pinned, registered, managed };

  Kind kind{};
  std::size_t bytes{};
  std::unique_ptr<Region> addresses{};
  std::shared_ptr<Physical> memory{};
  unsigned granted{};  ///< For a mapping: a bit for each device.
};

using Kind = Range::Kind;
using Ranges = std::map<CUdeviceptr, Range>;

struct Memory {
  Ranges reservations;
  Ranges usable;
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<Physical>> handles;
  CUmemGenericAllocationHandle last_handle{};
};

Memory& memory() {
  static auto* const instance = new Memory;
  return *instance;
}

Ranges::value_type* holding(Ranges& ranges, CUdeviceptr address) {
  auto after = ranges.upper_bound(address);
  if (after == ranges.begin()) return nullptr;
  --after;
  return address - after->first < after->second.bytes ? &*after : nullptr;
}

bool any_usable(Span span) {
  const auto next = memory().usable.lower_bound(span.start);
  return holding(memory().usable, span.start) != nullptr ||
         (next != memory().usable.end() && next->first - span.start < span.bytes);
}

CUdeviceptr allocate(Kind kind, std::size_t bytes, Physical::Origin origin = Physical::Origin::device) {
  require(bytes != 0, "a size");
  if (kind != Kind::managed && bytes > settings().memory_bytes) refuse(CUDA_ERROR_OUT_OF_MEMORY);
  const bool on_host = kind != Kind::allocation;
  const bool large = bytes >= large_bytes && settings().aligns_allocations;
  const std::size_t offset = settings().aligns_allocations ? usual_alignment : promised_alignment;
  Range range{kind, bytes};
  range.addresses = std::make_unique<Region>(bytes + (large ? large_bytes : offset),
                                             on_host ? PROT_READ | PROT_WRITE : PROT_NONE);
  if (!on_host) range.memory = std::make_shared<Physical>(bytes, current_device(), origin);
  const CUdeviceptr start =
      large ? range.addresses->aligned(large_bytes) : range.addresses->aligned(1) + offset;
  memory().usable.emplace(start, std::move(range));
  return start;
}

void remove(Ranges::iterator range) {
  if (queued_work_uses({range->first, range->second.bytes})) {
    violate(Rule::memory_in_use, CUDA_ERROR_INVALID_VALUE, "takes away memory that queued work uses");
  }
  require_accesses_over(range->first, range->second.bytes);
  memory().usable.erase(range);
}

void free_whole(Kind kind, CUdeviceptr start) {
  const auto found = memory().usable.find(start);
  require(found != memory().usable.end() && found->second.kind == kind, "the start of a live allocation");
  remove(found);
  wait_for_device(current_device());
}

void require_pages(Span span) {
  require(settings().virtual_memory, "a device with virtual memory");
  require(span.bytes != 0 && (span.start | span.bytes) % settings().granularity == 0, "whole pages");
}

/// What a `CUipcMemHandle` says. It carries no contents, so only a dry device has one.
struct SharedAllocation {
  CUdeviceptr start{};
  std::size_t bytes{};
  std::int64_t process{};
};

bool may_use(const Range& range, int device) {
  if (range.kind == Kind::mapping) return (range.granted >> device & 1U) != 0;
  return !range.memory || range.memory->device == device ||
         (device_at(device).enabled_peers >> range.memory->device & 1U) != 0;
}

}  // namespace

Place place_of(CUdeviceptr address) {
  if (const auto* found = holding(memory().usable, address)) {
    return found->second.memory || found->second.kind == Kind::managed ? Place::device : Place::pinned;
  }
  return holding(memory().reservations, address) != nullptr ? Place::device : Place::pageable;
}

int holder_of(CUdeviceptr address) {
  const auto* found = holding(memory().usable, address);
  return found != nullptr && found->second.memory ? found->second.memory->device : -1;
}

Span range_of(CUdeviceptr address) {
  const auto* found = holding(memory().usable, address);
  return found != nullptr ? Span{found->first, found->second.bytes} : Span{};
}

bool is_accessible(const void* address, int device) {
  bool accessible = false;
  locked([&] {
    const auto* found = holding(memory().usable, reinterpret_cast<CUdeviceptr>(address));
    accessible = found != nullptr && may_use(found->second, device);
  });
  return accessible;
}

bool is_rdma_capable(const void* address) {
  bool capable = false;
  locked([&] {
    const auto* found = holding(memory().usable, reinterpret_cast<CUdeviceptr>(address));
    capable = found != nullptr && found->second.kind == Kind::mapping && found->second.memory->for_rdma;
  });
  return capable;
}

bool is_managed(Span span) {
  const auto* found = holding(memory().usable, span.start);
  return found != nullptr && found->second.kind == Kind::managed &&
         span.bytes <= found->first + found->second.bytes - span.start;
}

std::size_t managed_allocations() {
  std::size_t count = 0;
  locked([&] {
    for (const auto& [start, range] : memory().usable) count += range.kind == Kind::managed ? 1 : 0;
  });
  return count;
}

void check_access(Span span, int device) {
  for (CUdeviceptr at = span.start; at < span.start + span.bytes;) {
    const auto* found = holding(memory().usable, at);
    // Only mappings join up: two allocations that happen to be neighbours do not.
    if (found == nullptr || !may_use(found->second, device) ||
        (at != span.start && found->second.kind != Kind::mapping)) {
      violate(Rule::access_not_granted, CUDA_ERROR_INVALID_VALUE,
              "uses memory that its device may not" + if_asleep(at));
    }
    at = found->first + found->second.bytes;
  }
}

std::pair<std::byte*, std::size_t> backing_of(Span span) {
  const auto* found = holding(memory().usable, span.start);
  if (found == nullptr || !found->second.memory)
    return {reinterpret_cast<std::byte*>(span.start), span.bytes};
  const std::size_t offset = span.start - found->first;
  found->second.memory->touched = true;
  return {found->second.memory->contents->data() + offset,
          std::min(span.bytes, found->second.bytes - offset)};
}

std::vector<void*> registered_ranges() {
  std::vector<void*> starts;
  locked([&] {
    for (const auto& [start, range] : memory().usable) {
      if (range.kind == Kind::registered) starts.push_back(reinterpret_cast<void*>(start));
    }
  });
  return starts;
}

std::size_t pinned_bytes_used() {
  std::size_t bytes = 0;
  locked([&] {
    for (const auto& [start, range] : memory().usable) bytes += range.kind == Kind::pinned ? range.bytes : 0;
  });
  return bytes;
}

std::size_t host_page_bytes_used() {
  std::size_t bytes = 0;
  locked([&] {
    for (const auto& [handle, page] : memory().handles)
      bytes += page->origin == Physical::Origin::host ? page->bytes : 0;
  });
  return bytes;
}

}  // namespace cuda_stand_in

using namespace cuda_stand_in;

CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  return enter("cuMemGetInfo", Needs::safety, [&] {
    *total = settings().memory_bytes;
    *free = *total - device_at(current_device()).used_bytes;
  });
}

CUresult cuMemAlloc(CUdeviceptr* start, std::size_t bytes) {
  return enter("cuMemAlloc", Needs::safety, [&] { *start = allocate(Kind::allocation, bytes); });
}

CUresult cuMemFree(CUdeviceptr start) {
  return enter("cuMemFree", Needs::safety,
               [&] { free_whole(is_managed({start, 1}) ? Kind::managed : Kind::allocation, start); });
}

CUresult cuMemAllocManaged(CUdeviceptr* start, std::size_t bytes, unsigned flags) {
  return enter("cuMemAllocManaged", Needs::safety, [&] {
    if (!settings().managed_memory) refuse(CUDA_ERROR_NOT_SUPPORTED);
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, "exactly one way to attach");
    *start = allocate(Kind::managed, bytes);
  });
}

CUresult cuMemHostAlloc(void** start, std::size_t bytes, unsigned /*flags*/) {
  return enter("cuMemHostAlloc", Needs::safety,
               [&] { *start = reinterpret_cast<void*>(allocate(Kind::pinned, bytes)); });
}

CUresult cuMemFreeHost(void* start) {
  return enter("cuMemFreeHost", Needs::safety,
               [&] { free_whole(Kind::pinned, reinterpret_cast<CUdeviceptr>(start)); });
}

CUresult cuMemHostRegister(void* start, std::size_t bytes, unsigned /*flags*/) {
  return enter("cuMemHostRegister", Needs::safety, [&] {
    if (!settings().host_register) refuse(CUDA_ERROR_NOT_SUPPORTED);
    const auto address = reinterpret_cast<CUdeviceptr>(start);
    require(bytes != 0 && !any_usable({address, bytes}), "memory that is not pinned yet");
    memory().usable.emplace(address, Range{Kind::registered, bytes});
  });
}

CUresult cuMemHostUnregister(void* start) {
  return enter("cuMemHostUnregister", Needs::safety,
               [&] { free_whole(Kind::registered, reinterpret_cast<CUdeviceptr>(start)); });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned flags) {
  return enter("cuMemHostGetDevicePointer", Needs::context, [&] {
    *address = reinterpret_cast<CUdeviceptr>(host);
    require(flags == 0 && place_of(*address) == Place::pinned, "flags of 0, and pinned memory");
  });
}

CUresult cuMemGetAllocationGranularity(std::size_t* granularity, const CUmemAllocationProp* /*page*/,
                                       CUmemAllocationGranularity_flags /*which*/) {
  return enter("cuMemGetAllocationGranularity", Needs::init, [&] { *granularity = settings().granularity; });
}

// PyTorch makes the calls for virtual memory with no context, and those that add memory during a capture too.
CUresult cuMemAddressReserve(CUdeviceptr* start, std::size_t bytes, std::size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  return enter("cuMemAddressReserve", Needs::init, [&] {
    require_pages({hint, bytes});
    require(flags == 0 && (alignment & (alignment - 1)) == 0, "flags of 0, and a power of two");
    alignment = std::max(alignment, settings().granularity);
    auto addresses = std::make_unique<Region>(bytes + alignment, PROT_NONE);
    *start = addresses->aligned(alignment);
    memory().reservations.emplace(*start, Range{Kind::reservation, bytes, std::move(addresses)});
  });
}

CUresult cuMemAddressFree(CUdeviceptr start, std::size_t bytes) {
  return enter("cuMemAddressFree", Needs::no_capture, [&] {
    const auto found = memory().reservations.find(start);
    require(found != memory().reservations.end() && found->second.bytes == bytes, "exactly one reservation");
    require(!any_usable({start, bytes}), "nothing to be mapped there");
    memory().reservations.erase(found);
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t bytes, const CUmemAllocationProp* page,
                     unsigned long long flags) {
  return enter("cuMemCreate", Needs::init, [&] {
    require_pages({0, bytes});
    const bool for_rdma = page->allocFlags.gpuDirectRDMACapable != 0;
    require(flags == 0 && page->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                (!for_rdma || settings().rdma != Rdma::absent),
            "flags of 0, and properties that the device has");
    if (for_rdma && settings().rdma == Rdma::refused_at_creation) refuse(CUDA_ERROR_INVALID_DEVICE);
    const auto created = check_page_properties(*page)
                             ? std::make_shared<Physical>(bytes, 0, Physical::Origin::host)
                             : std::make_shared<Physical>(bytes, page->location.id);
    created->exportable = page->requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE;
    created->for_rdma = for_rdma;
    memory().handles.emplace(memory().last_handle + 1, created);
    *handle = ++memory().last_handle;
  });
}

CUresult cuMemExportToShareableHandle(void* descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  return enter("cuMemExportToShareableHandle", Needs::init, [&] {
    const auto found = memory().handles.find(handle);
    require(found != memory().handles.end() && found->second->exportable &&
                type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0,
            "a live handle that was created for this type, and flags of 0");
    if (settings().exports == Exports::refused_at_export) refuse(CUDA_ERROR_NOT_SUPPORTED);
    Physical& page = *found->second;
    if (!page.exported) {
      page.exported.emplace(ExportedPages::Header{0, page.bytes, page.device, page.for_rdma},
                            page.contents ? page.contents->data() : nullptr, page.touched);
    }
    *static_cast<int*>(descriptor) = page.exported->new_descriptor();
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* descriptor,
                                        CUmemAllocationHandleType type) {
  return enter("cuMemImportFromShareableHandle", Needs::init, [&] {
    require(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, "a file descriptor");
    const auto number = static_cast<int>(reinterpret_cast<std::intptr_t>(descriptor));
    const ExportedPages::Header header = ExportedPages::header_of(number);
    if (header.device >= settings().devices) refuse(CUDA_ERROR_NOT_SUPPORTED);
    const auto imported = std::make_shared<Physical>(header.bytes, header.device, Physical::Origin::imported);
    imported->for_rdma = header.for_rdma;
    if (imported->contents) ExportedPages::map(number, imported->contents->data());
    memory().handles.emplace(memory().last_handle + 1, imported);
    *handle = ++memory().last_handle;
  });
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr start) {
  return enter("cuIpcGetMemHandle", Needs::context, [&] {
    const auto found = memory().usable.find(start);
    if (!settings().dry) refuse(CUDA_ERROR_NOT_SUPPORTED);
    if (found == memory().usable.end() || found->second.kind != Kind::allocation)
      refuse(CUDA_ERROR_INVALID_VALUE);
    const SharedAllocation shared{start, found->second.bytes, getpid()};
    *handle = {};
    std::memcpy(handle->reserved, &shared, sizeof shared);
  });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* start, CUipcMemHandle handle, unsigned /*flags*/) {
  return enter("cuIpcOpenMemHandle", Needs::safety, [&] {
    SharedAllocation shared;
    std::memcpy(static_cast<void*>(&shared), handle.reserved, sizeof shared);
    require(shared.process != 0 && shared.process != getpid(), "a handle from another process");
    *start = allocate(Kind::allocation, shared.bytes, Physical::Origin::imported);
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr start) {
  return enter("cuIpcCloseMemHandle", Needs::safety, [&] { free_whole(Kind::allocation, start); });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return enter("cuMemRelease", Needs::no_capture,
               [&] { require(memory().handles.erase(handle) == 1, "a live handle"); });
}

CUresult cuMemMap(CUdeviceptr start, std::size_t bytes, std::size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return enter("cuMemMap", Needs::init, [&] {
    require_pages({start, bytes});
    const auto page = memory().handles.find(handle);
    require(page != memory().handles.end() && page->second->bytes == bytes && offset == 0 && flags == 0,
            "the whole of a live handle, and flags of 0");
    const auto* reservation = holding(memory().reservations, start);
    require(reservation != nullptr && reservation == holding(memory().reservations, start + bytes - 1) &&
                !any_usable({start, bytes}),
            "addresses that are reserved and unmapped");
    memory().usable.emplace(start, Range{Kind::mapping, bytes, nullptr, page->second});
  });
}

CUresult cuMemUnmap(CUdeviceptr start, std::size_t bytes) {
  return enter("cuMemUnmap", Needs::no_capture, [&] {
    const auto found = memory().usable.find(start);
    if (found == memory().usable.end() || found->second.kind != Kind::mapping ||
        found->second.bytes != bytes) {
      violate(Rule::partial_unmap, CUDA_ERROR_INVALID_VALUE, "was not given exactly one mapping");
    }
    remove(found);
  });
}

CUresult cuMemSetAccess(CUdeviceptr start, std::size_t bytes, const CUmemAccessDesc* access,
                        std::size_t count) {
  return enter("cuMemSetAccess", Needs::init, [&] {
    require_pages({start, bytes});
    for (CUdeviceptr at = start; at < start + bytes;) {
      const auto found = memory().usable.find(at);
      require(found != memory().usable.end() && found->second.kind == Kind::mapping, "whole mappings");
      const bool refuses_rdma = found->second.memory->for_rdma && settings().rdma == Rdma::refused_at_access;
      if (refuses_rdma || !settings().pages_work) refuse(CUDA_ERROR_UNKNOWN);
      for (const CUmemAccessDesc* each = access; each != access + count; ++each) {
        require(each->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                    (each->location.id == found->second.memory->device || settings().peer_access ||
                     found->second.memory->origin == Physical::Origin::host),
                "the device itself or a peer");
        if (each->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
          found->second.granted |= 1U << each->location.id;
      }
      at += found->second.bytes;
    }
  });
}
