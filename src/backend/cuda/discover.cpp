#include <array>
#include <bit>

#include "backend/cuda/cuda_backend.hpp"
#include "base/fail.hpp"
#include "base/options.hpp"

namespace forebay::detail {
namespace cuda {
namespace {

// Makes only queries that need no context, so that listing the devices takes none of their memory.
class DeviceQuery {
 public:
  DeviceQuery(const Driver& driver, const Options& options) : driver_{driver}, options_{options} {
    int count = 0;
    ask(driver.device_count, &count);
    for (int ordinal = 0; ordinal < count; ++ordinal)
      ask(driver.device_get, &devices_.emplace_back(), ordinal);
    if (devices_.empty()) {
      fail(ErrorCode::unavailable, "the driver has no device; check nvidia-smi and CUDA_VISIBLE_DEVICES");
    }
  }

  [[nodiscard]] std::vector<DeviceFacts> devices() const {
    std::vector<DeviceFacts> all;
    for (const CUdevice device : devices_) {
      std::array<char, 256> product{};
      ask(driver_.device_name, product.data(), static_cast<int>(product.size() - 1), device);
      all.push_back({device, text("cuda:{}", all.size()), product.data(), memory_of(device)});
    }
    return all;
  }

 private:
  template <class Pointer, class... Arguments>
  void ask(const Function<Pointer>& function, Arguments... arguments) const {
    if (const CUresult result = function.pointer(arguments...); result != CUDA_SUCCESS) {
      fail(ErrorCode::unavailable, "{}; check that nvidia-smi works",
           driver_.describe(function.name, result));
    }
  }

  [[nodiscard]] bool has(CUdevice device, CUdevice_attribute attribute) const {
    int value = 0;
    return driver_.device_attribute.pointer(&value, attribute, device) == CUDA_SUCCESS && value != 0;
  }

  [[nodiscard]] bool maps_pages(CUdevice device) const {
    return options_.cuda_virtual_memory &&
           has(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
  }

  [[nodiscard]] MemoryFacts memory_of(CUdevice device) const {
    MemoryFacts facts;
    ask(driver_.device_memory, &facts.total_bytes, device);
    facts.page.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    facts.page.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    facts.page.location.id = device;
    // GPUDirect RDMA works on cudaMalloc's memory, but on VMM pages only with this flag. The probe may clear
    // it.
    facts.page.allocFlags.gpuDirectRDMACapable =
        has(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) ? 1 : 0;
    // Pages must be exportable to reach another process, whether by a ticket or through UCX or NCCL.
    if (options_.cuda_exportable &&
        has(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED))
      facts.page.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUuuid uuid{};
    ask(driver_.device_uuid, &uuid, device);
    facts.identity = std::bit_cast<DeviceIdentity>(uuid);
    std::size_t granularity = 0;
    facts.virtual_memory = maps_pages(device) &&
                           driver_.page_granularity.pointer(
                               &granularity, &facts.page, CU_MEM_ALLOC_GRANULARITY_MINIMUM) == CUDA_SUCCESS &&
                           granularity != 0 && page_bytes % granularity == 0;
    for (const CUdevice other : devices_) {
      if (can_access(other, device) && (!facts.virtual_memory || maps_pages(other)))
        facts.peers.push_back(other);
    }
    return facts;
  }

  [[nodiscard]] bool can_access(CUdevice user, CUdevice holder) const {
    int can = 0;
    return options_.cuda_peer_access && user != holder &&
           driver_.device_can_access.pointer(&can, user, holder) == CUDA_SUCCESS && can != 0;
  }

  const Driver& driver_;
  const Options& options_;
  std::vector<CUdevice> devices_;
};

}  // namespace
}  // namespace cuda

Discovery discover_cuda() {
  const Options& options = process_options();
  Discovery found{.state = BackendStatus::State::present, .reason = {}, .devices = {}};
  try {
    const cuda::Driver& driver = cuda::Driver::open();
    std::vector<cuda::CudaBackend*> devices;
    for (cuda::DeviceFacts& facts : cuda::DeviceQuery{driver, options}.devices()) {
      devices.push_back(new cuda::CudaBackend{driver, std::move(facts), options.cuda_callback_threads});
    }
    for (cuda::CudaBackend* each : devices) each->set_devices(devices);
    found.devices.assign(devices.begin(), devices.end());
  } catch (const Error& error) {
    return {.state = BackendStatus::State::no_driver, .reason = error.what(), .devices = {}};
  }
  return found;
}

}  // namespace forebay::detail
