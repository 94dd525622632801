#include "support/fixtures.hpp"

#include <algorithm>
#include <cstdlib>
#include <sstream>

namespace forebay::test {

std::vector<Target> device_targets() {
  const char* chosen = std::getenv("FOREBAY_TEST_DEVICES");
  std::istringstream names{chosen != nullptr && *chosen != 0 ? chosen : "host,sim,sim_strict,sim_segments"};
  std::vector<Target> targets;
  for (std::string device; std::getline(names, device, ',');) {
    std::string name = device;
    std::replace(name.begin(), name.end(), ':', '_');
    targets.push_back({.device = device, .name = name});
  }
  return targets;
}

std::vector<Target> pool_targets() {
  std::vector<Target> targets;
  for (const Target& each : device_targets()) {
    targets.push_back({each.device, Strategy::heap, MemoryKind::device, each.name + "_heap"});
    targets.push_back({each.device, Strategy::exact, MemoryKind::device, each.name + "_exact"});
    targets.push_back({each.device, Strategy::heap, MemoryKind::pinned, each.name + "_pinned"});
  }
  return targets;
}

Device open_device(const std::string& name) {
  if (name == "sim_strict") {
    static const Device strict = sim::add_device({.strict = true});
    return strict;
  }
  if (name == "sim_segments") {
    static const Device segments = sim::add_device({.virtual_memory = false});
    return segments;
  }
  return Device{name};
}

void Conformance::TearDown() {
  device.synchronize();
  pool.validate();
}

PoolOptions Conformance::with_target(PoolOptions options) const {
  options.strategy = options.strategy.value_or(GetParam().strategy);
  options.memory = options.memory.value_or(GetParam().memory);
  return options;
}

std::vector<void*> Conformance::exhaust(std::size_t bytes_each, const Stream& on) const {
  std::vector<void*> blocks;
  try {
    while (blocks.size() * bytes_each < gib) blocks.push_back(pool.allocate(bytes_each, on));
    ADD_FAILURE() << "the pool never refused";
  } catch (const OutOfMemory&) {
  }
  return blocks;
}

void Conformance::free_all(const std::vector<void*>& blocks, const Stream& on) const {
  for (void* block : blocks) pool.free(block, on);
}

}  // namespace forebay::test
