// Managed memory. Forebay numbers advice, attributes and devices as HIP does.
#include <forebay/managed.hpp>

#include "allocations.hpp"
#include "queue.hpp"

using namespace forebay;
using namespace forebay::hip;

namespace {

Device processor_at(int ordinal) {
  return ordinal == hipCpuDeviceId ? Device{"host"} : gpu_at(ordinal).device;
}

/// Forebay refuses a number that it does not know, but a wider one would wrap round to one that it does.
template <class Narrow>
Narrow narrowed(unsigned number) {
  require(number <= UINT8_MAX, "unknown advice or attribute");
  return static_cast<Narrow>(number);
}

bool names_a_processor(hipMemoryAdvise advice) noexcept {
  return advice >= hipMemAdviseSetPreferredLocation && advice <= hipMemAdviseUnsetAccessedBy;
}

#if FOREBAY_HIP_SINCE(7, 1)
/// The host counts as one NUMA node.
int processor_number(const hipMemLocation& location) noexcept {
  if (location.type == hipMemLocationTypeDevice) return location.id >= 0 ? location.id : hipInvalidDeviceId;
  const bool on_host =
      location.type >= hipMemLocationTypeHost && location.type <= hipMemLocationTypeHostNumaCurrent;
  return on_host ? hipCpuDeviceId : hipInvalidDeviceId;
}
#endif

}  // namespace

extern "C" {

hipError_t hipMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  return guarded([&] {
    required(pointer) = nullptr;
    require(flags == hipMemAttachGlobal || flags == hipMemAttachHost,
            "the flags are neither hipMemAttachGlobal nor hipMemAttachHost");
    Gpu& gpu = current_gpu();
    const Stream stream = gpu.device.default_stream();
    void* base = managed::allocate(bytes, gpu.device, {.attach = static_cast<managed::Attach>(flags)});
    *pointer = track({static_cast<std::byte*>(base), bytes, Memory::managed, &gpu, flags}, stream);
  });
}

hipError_t hipMemAdvise(const void* pointer, size_t bytes, hipMemoryAdvise advice, int device) {
  return guarded([&] {
    const auto processor = names_a_processor(advice) ? std::optional{processor_at(device)} : std::nullopt;
    managed::advise(pointer, bytes, narrowed<managed::Advice>(advice), processor);
  });
}

hipError_t hipMemPrefetchAsync(const void* pointer, size_t bytes, int device, hipStream_t stream) {
  return guarded([&] {
    require(pointer != nullptr && bytes != 0, "the range is null or empty");
    auto queue = queue_of(stream);
    const Device target = processor_at(device);
    require(device == hipCpuDeviceId || find_allocation(pointer) || managed::find(pointer),
            "no device has access to pageable memory", hipErrorNotSupported);
    if (is_null_stream(stream) && device != hipCpuDeviceId) queue = gpu_at(device).null_queue;
    queue->submit([&](const Stream& on) { managed::prefetch(pointer, bytes, target, on); });
  });
}

#if FOREBAY_HIP_SINCE(7, 1)
hipError_t hipMemAdvise_v2(const void* pointer, size_t bytes, hipMemoryAdvise advice,
                           hipMemLocation location) {
  return hipMemAdvise(pointer, bytes, advice, processor_number(location));
}

hipError_t hipMemPrefetchAsync_v2(const void* pointer, size_t bytes, hipMemLocation location, unsigned flags,
                                  hipStream_t stream) {
  const hipError_t checked = guarded([&] { require(flags == 0, "the flags are not 0"); });
  return checked != hipSuccess ? checked
                               : hipMemPrefetchAsync(pointer, bytes, processor_number(location), stream);
}
#endif

hipError_t hipMemRangeGetAttributes(void** data, size_t* sizes, hipMemRangeAttribute* attributes,
                                    size_t count, const void* pointer, size_t bytes) {
  return guarded([&] {
    require(data != nullptr && sizes != nullptr && attributes != nullptr && count != 0,
            "an array is null or empty");
    std::vector<managed::Query> queries(count);
    for (std::size_t i = 0; i < count; ++i) {
      queries[i] = {narrowed<managed::Attribute>(attributes[i]), data[i], sizes[i]};
    }
    managed::query(pointer, bytes, queries);
  });
}

hipError_t hipMemRangeGetAttribute(void* data, size_t size, hipMemRangeAttribute attribute,
                                   const void* pointer, size_t bytes) {
  const auto allocation = find_allocation(pointer);
  if (attribute != hipMemRangeAttributeCoherencyMode || !allocation || allocation->memory != Memory::device) {
    return hipMemRangeGetAttributes(&data, &size, &attribute, 1, pointer, bytes);
  }
  // This is the only attribute that HIP also answers for device memory.
  return guarded([&] {
    require(size == sizeof(int) && bytes != 0 && bytes <= allocation->bytes_from(pointer), "a size is wrong");
    required(static_cast<int*>(data)) = allocation->flags == hipDeviceMallocFinegrained
                                            ? hipMemRangeCoherencyModeFineGrain
                                            : hipMemRangeCoherencyModeCoarseGrain;
  });
}

// Any stream may use any managed memory, so only the arguments matter.
hipError_t hipStreamAttachMemAsync(hipStream_t stream, void* pointer, size_t bytes, unsigned flags) {
  return guarded([&] {
    static_cast<void>(queue_of(stream));
    require(flags == hipMemAttachGlobal || flags == hipMemAttachHost ||
                (flags == hipMemAttachSingle && !is_null_stream(stream)),
            "unknown flags, or hipMemAttachSingle for the null stream");
    const Allocation allocation = allocation_at(pointer);
    require(allocation.memory == Memory::managed && (bytes == 0 || bytes == allocation.bytes),
            "the range is not a whole managed allocation");
  });
}

}  // extern "C"
