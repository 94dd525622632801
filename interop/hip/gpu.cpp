#include "gpu.hpp"

#include <forebay/error.hpp>

#include <cstdio>
#include <string>

#include "interop_options.hpp"
#include "queue.hpp"

namespace forebay::hip {
namespace {

thread_local int current_ordinal = 0;

std::vector<Device> discover() {
  std::vector<Device> devices;
  try {
    const std::string& family = detail::hip_backend();
    for (;;) devices.emplace_back(family + ":" + std::to_string(devices.size()));
  } catch (const Error& error) {
    // HIP's status cannot say what is wrong with an option or a driver.
    if (devices.empty()) std::fprintf(stderr, "forebay: HIP has no device: %s\n", error.what());
  }
  return devices;
}

struct Machine {
  const std::vector<Device> devices = discover();
  std::vector<std::atomic<Gpu*>> gpus = std::vector<std::atomic<Gpu*>>(devices.size());
  std::mutex opening;
};

// Not `immortal`, which inhibits forks during construction: a driver may fork as it starts.
Machine& this_machine() {
  static auto* const machine = new Machine;
  return *machine;
}

Pool uncached_pool(const Device& device, MemoryKind memory) {
  return Pool{device, {.strategy = Strategy::exact, .memory = memory, .initial = 0, .release_threshold = 0}};
}

}  // namespace

Gpu::Gpu(int number, const Device& of)
    : ordinal{number},
      device{of},
      device_memory{uncached_pool(of, MemoryKind::device)},
      pinned_memory{uncached_pool(of, MemoryKind::pinned)},
      null_queue{std::make_shared<Queue>(*this, Queue::Kind::null)} {}

int gpu_count() {
  const auto count = static_cast<int>(this_machine().devices.size());
  require(count != 0, "the back end that hip.backend names has no device", hipErrorNoDevice);
  return count;
}

Gpu& gpu_at(int ordinal, hipError_t status) {
  require(ordinal < gpu_count() && ordinal >= 0, "no device has that number", status);
  auto& machine = this_machine();
  std::atomic<Gpu*>& slot = machine.gpus[ordinal];
  if (slot.load() == nullptr) {
    const std::scoped_lock lock{machine.opening};
    if (slot.load() == nullptr) slot = new Gpu{ordinal, machine.devices[ordinal]};
  }
  return *slot.load();
}

Gpu& current_gpu() {
  return gpu_at(current_ordinal);
}

void make_current(const Gpu& gpu) noexcept {
  current_ordinal = gpu.ordinal;
}

void synchronize_all_gpus() {
  for (const std::atomic<Gpu*>& slot : this_machine().gpus) {
    if (const Gpu* gpu = slot.load()) gpu->device.synchronize();
  }
}

}  // namespace forebay::hip
