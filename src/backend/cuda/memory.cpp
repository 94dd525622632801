#include "backend/cuda/memory.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "backend/host/machine.hpp"
#include "base/fail.hpp"
#include "base/sanitizers.hpp"

namespace forebay::detail::cuda {
namespace {

constexpr std::size_t driver_alignment = 256;
// Textures need this alignment, and PyTorch and CuPy guarantee it.
constexpr std::size_t device_alignment = 512;

CUmemAccessDesc access_for(CUdevice device) {
  CUmemAccessDesc access{};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.location.id = device;
  access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return access;
}

}  // namespace

// Padding would double a segment of one page. Drivers are expected, though they do not promise, to start
// allocations at the texture alignment and large ones on a page, so that is tried until it is seen to be
// wrong.
void* Allocations::allocate(std::size_t bytes, std::size_t alignment) {
  if (alignment <= driver_alignment) return take(bytes);
  if (alignment <= (bytes >= page_bytes ? page_bytes : device_alignment) && aligned_as_expected_) {
    void* const start = take(bytes);
    if (address_of(start) % alignment == 0) return start;
    aligned_as_expected_ = false;
    give_back(start);
  }
  return allocate_padded(bytes, alignment);
}

void* Allocations::allocate_padded(std::size_t bytes, std::size_t alignment) {
  if (bytes > std::numeric_limits<std::size_t>::max() - alignment) return nullptr;
  void* const start = take(bytes + alignment - driver_alignment);
  if (start == nullptr) return nullptr;
  void* const base = pointer_to(align_up(address_of(start), alignment));
  try {
    const std::scoped_lock lock{mutex_};
    padded_starts_.insert_or_assign(base, start);
  } catch (...) {
    succeeds([&] { give_back(start); });
    throw;
  }
  return base;
}

void Allocations::release(void* base) {
  if (driver_is_gone()) return;
  // The entry goes first, as another thread may be given this address as soon as the driver has it.
  std::unique_lock lock{mutex_};
  auto padded = padded_starts_.extract(base);
  lock.unlock();
  try {
    give_back(padded ? padded.mapped() : base);
  } catch (...) {
    lock.lock();
    padded_starts_.insert(std::move(padded));
    throw;
  }
}

void* Allocations::take(std::size_t bytes) {
  constexpr CUresult full = CUDA_ERROR_OUT_OF_MEMORY;
  Current current{context_};
  if (kind_ == MemoryKind::pinned) {
    constexpr unsigned for_every_device = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
    void* start = nullptr;
    return current.call_unless(full, &Driver::host_allocate, &start, bytes, for_every_device) ? start
                                                                                              : nullptr;
  }
  CUdeviceptr start = 0;
  return current.call_unless(full, &Driver::memory_allocate, &start, bytes) ? pointer_to(start) : nullptr;
}

void Allocations::give_back(void* start) {
  context_.release([&](Current& current) {
    if (kind_ == MemoryKind::pinned) {
      current.call(&Driver::host_free, start);
    } else {
      current.call(&Driver::memory_free, device_pointer(start));
    }
  });
}

DeviceMemory::DeviceMemory(Context& context, MemoryFacts facts)
    : context_{context},
      facts_{std::move(facts)},
      allocations_{context, MemoryKind::device},
      access_{access_for(context.device())},
      enabled_peers_(facts_.peers.size()) {
  access_.reserve(1 + facts_.peers.size());
}

// Under WSL2, some cards claim GPUDirect RDMA for pages and then refuse access to them.
void DeviceMemory::probe() {
  const std::scoped_lock lock{probe_mutex_};
  if (probed_ || !virtual_memory_) return;
  const CUmemAllocationProp claimed = facts_.page;
  Trial trial = try_a_page();
  for (const auto& [rdma, exportable] : {std::pair{false, true}, {true, false}, {false, false}}) {
    const bool drops_only_claims = (rdma || claimed.allocFlags.gpuDirectRDMACapable != 0) &&
                                   (exportable || claimed.requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE);
    if (trial != Trial::refused || !drops_only_claims) continue;
    facts_.page = claimed;
    if (!rdma) facts_.page.allocFlags.gpuDirectRDMACapable = 0;
    if (!exportable) facts_.page.requestedHandleTypes = CU_MEM_HANDLE_TYPE_NONE;
    trial = try_a_page();
  }
  virtual_memory_ = trial != Trial::refused;
  probed_ = trial != Trial::no_room;
}

DeviceMemory::Trial DeviceMemory::try_a_page(PageKind kind) {
  const bool shared = kind == PageKind::shareable;
  const std::size_t bytes = shared ? 2 * page_bytes : page_bytes;
  void* const at = reserve(bytes);
  if (at == nullptr) return Trial::no_room;
  std::array<PageHandle, 1> page{{{.kind = kind}}};
  Trial trial = Trial::refused;
  // A failed probe is retried, since its result is permanent.
  succeeds_with_retries([&] { trial = map(at, page) ? Trial::works : Trial::no_room; });
  if (trial == Trial::works) {
    if (shared && !try_sharing(at, page[0])) trial = Trial::refused;
    succeeds_with_retries([&] { unmap(at, page); });
  }
  succeeds_with_retries([&] { unreserve(at, bytes); });
  return trial;
}

MemoryAbilities DeviceMemory::abilities() const noexcept {
  return {.virtual_memory = virtual_memory_,
          .exports_any_page = true,
          .alignment = device_alignment,
          .largest_allocation = facts_.total_bytes};
}

MemoryInfo DeviceMemory::info() {
  MemoryInfo info;
  Current{context_}.call(&Driver::memory_info, &info.free_bytes, &info.total_bytes);
  return info;
}

void* DeviceMemory::allocate(std::size_t bytes, std::size_t alignment) {
  return bytes <= facts_.total_bytes ? allocations_.allocate(bytes, alignment) : nullptr;
}

void DeviceMemory::release(void* base, std::size_t /*bytes*/) {
  allocations_.release(base);
}

void* DeviceMemory::reserve(std::size_t bytes) {
  const Current current{context_};
  const auto& [name, reserve_range] = context_.driver().address_reserve;
  CUdeviceptr base = 0;
  const CUresult result = reserve_range(&base, bytes, page_bytes, 0, 0);
  // The arguments are well formed, so an invalid value can only be the size.
  if (result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_INVALID_VALUE) return nullptr;
  context_.check(name, result);
  return pointer_to(base);
}

bool DeviceMemory::is_peer(CUdevice device) const noexcept {
  return std::find(facts_.peers.begin(), facts_.peers.end(), device) != facts_.peers.end();
}

void DeviceMemory::admit(CUdevice peer) noexcept {
  if (!is_peer(peer)) return;
  const std::scoped_lock lock{access_mutex_};
  const CUmemAccessDesc& access = access_.emplace_back(access_for(peer));
  try {
    for (auto next = mappings_.begin(); next != mappings_.end();) {
      const Address first = next->first;
      Address end = first;
      for (; next != mappings_.end() && next->first == end; ++next) end += next->second;
      Current{context_}.call(&Driver::set_access, first, end - first, &access, std::size_t{1});
    }
  } catch (const Error& error) {
    succeeds([&] { give_up_on_peers(error); });
  }
}

// A system allows only so many peers. The device itself can do without them.
void DeviceMemory::give_up_on_peers(const Error& error) {
  if (peers_refused_.exchange(true)) return;
  warn(text("{}; other GPUs will reach its memory only by copies through the host", error.what()));
}

// Access to whole allocations needs peer access between the contexts. It is enabled only now, because that
// creates both contexts.
bool DeviceMemory::open_to(Context& peer) noexcept {
  const auto found = std::find(facts_.peers.begin(), facts_.peers.end(), peer.device());
  if (found == facts_.peers.end() || peers_refused_) return false;
  std::atomic<bool>& enabled = enabled_peers_[static_cast<std::size_t>(found - facts_.peers.begin())];
  return enabled || succeeds([&] {
           static_cast<void>(Current{peer}.call_unless(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
                                                       &Driver::context_enable_peer, context_.handle(), 0U));
           enabled = true;
         });
}

bool DeviceMemory::create_handle(PageHandle& handle) {
  CUmemGenericAllocationHandle id = 0;
  const bool created =
      Current{context_}.call_unless(CUDA_ERROR_OUT_OF_MEMORY, &Driver::page_create, &id, handle.bytes,
                                    is_on_host(handle.kind) ? &host_page_ : &facts_.page, 0ULL);
  handle.id = id;
  return created;
}

void DeviceMemory::map_handle(void* at, const PageHandle& handle) {
  std::map<Address, std::size_t> entry;
  if (!facts_.peers.empty()) entry.emplace(address_of(at), handle.bytes);
  Current{context_}.call(&Driver::page_map, device_pointer(at), handle.bytes, std::size_t{0}, handle.id,
                         0ULL);
  const std::scoped_lock lock{access_mutex_};
  mappings_.merge(entry);
}

void DeviceMemory::grant_access(void* at, std::size_t bytes) {
  const std::scoped_lock lock{access_mutex_};
  Current current{context_};
  const auto grant = [&](std::size_t devices) {
    current.call(&Driver::set_access, device_pointer(at), bytes, access_.data(), devices);
  };
  const bool with_peers = access_.size() > 1 && !peers_refused_;
  try {
    grant(with_peers ? access_.size() : 1);
  } catch (const Error& error) {
    if (!with_peers || error.code() != ErrorCode::driver) throw;
    grant(1);
    give_up_on_peers(error);
  }
}

void DeviceMemory::unmap_handle(void* at, const PageHandle& handle) {
  context_.release([&](Current& current) {
    const std::scoped_lock lock{access_mutex_};
    current.call(&Driver::page_unmap, device_pointer(at), handle.bytes);
    mappings_.erase(address_of(at));
  });
}

void DeviceMemory::release_handle(const PageHandle& handle) {
  context_.release([&](Current& current) { current.call(&Driver::page_release, handle.id); });
}

void DeviceMemory::free_addresses(void* base, std::size_t bytes) {
  context_.release(
      [&](Current& current) { current.call(&Driver::address_free, device_pointer(base), bytes); });
}

PinnedMemory::PinnedMemory(Context& context)
    : allocations_{context, MemoryKind::pinned}, total_bytes_{machine_memory().total_bytes} {}

MemoryAbilities PinnedMemory::abilities() const noexcept {
  return {.host_accessible = true,
          .cpu_written = true,
          .alignment = driver_alignment,
          .largest_allocation = total_bytes_};
}

MemoryInfo PinnedMemory::info() {
  return machine_memory();
}

void* PinnedMemory::allocate(std::size_t bytes, std::size_t alignment) {
  return bytes <= total_bytes_ ? allocations_.allocate(bytes, alignment) : nullptr;
}

void PinnedMemory::release(void* base, std::size_t bytes) {
  unpoison(address_of(base), bytes);
  allocations_.release(base);
}

}  // namespace forebay::detail::cuda
