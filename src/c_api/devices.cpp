#include <forebay/sim.hpp>

#include "c_api/guard.hpp"

using namespace forebay::detail;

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

forebay_status forebay_sim_fail_call(const char* device, uint64_t n) {
  return guarded([&] { forebay::sim::fail_call(device_or_default(device), n); });
}
