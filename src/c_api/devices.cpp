#include <forebay/device.hpp>

#include "c_api/arguments.hpp"

using namespace forebay::detail;

forebay_status forebay_device_all(void (*visit)(const char* name, void* arg), void* arg) {
  return guarded([&] {
    if (visit == nullptr) fail_null_argument("visit");
    for (const forebay::Device& each : forebay::Device::all()) visit(each.name().c_str(), arg);
  });
}

forebay_status forebay_device_name(const char* device, const char** out) {
  return produce(out, [&] { return device_or_default(device).name().c_str(); });
}

forebay_status forebay_device_description(const char* device, const char** out) {
  return produce(out, [&] { return device_or_default(device).description().c_str(); });
}

forebay_status forebay_device_ability(const char* device, const char* name, uint64_t* out) {
  return produce(out, [&] {
    const forebay::Abilities has = device_or_default(device).abilities();
    return value_named(name, "ability",
                       {{"virtual_memory", has.virtual_memory},
                        {"host_accessible", has.host_accessible},
                        {"launch", has.launch},
                        {"graphs", has.graphs},
                        {"alignment", has.alignment},
                        {"largest_allocation", has.largest_allocation}});
  });
}

forebay_status forebay_device_memory_info(const char* device, size_t* total_bytes, size_t* free_bytes) {
  return guarded([&] {
    const forebay::MemoryInfo info = device_or_default(device).memory_info();
    if (total_bytes != nullptr) *total_bytes = info.total_bytes;
    if (free_bytes != nullptr) *free_bytes = info.free_bytes;
  });
}

forebay_status forebay_device_synchronize(const char* device) {
  return guarded([&] { device_or_default(device).synchronize(); });
}

forebay_status forebay_device_synchronize_all(const char* device) {
  return guarded([&] { device_or_default(device).synchronize_all(); });
}
