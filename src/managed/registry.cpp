#include "managed/registry.hpp"

#include <mutex>

#include "base/fork.hpp"
#include "base/immortal.hpp"
#include "managed/faults.hpp"

namespace forebay::detail::paging {
namespace {

class Registry final : ForkParticipant {
 public:
  Registry() { join_forks(ForkStage::addresses); }

  std::mutex mutex;
  RegisteredByBase live;

 private:
  void before_fork() noexcept override { mutex.lock(); }
  void after_fork(bool in_child) noexcept override {
    if (in_child) {
      for (const auto& [base, each] : live) fence_off_in_child(base, each.bytes);
    }
    mutex.unlock();
  }
};

constinit RegistryObserver* registry_observer = nullptr;

}  // namespace

void set_registry_observer(RegistryObserver& observer) noexcept {
  registry_observer = &observer;
}

void register_allocation(const Registered& allocation) {
  if (registry_observer != nullptr) registry_observer->before_allocation();
  auto& registry = immortal<Registry>();
  const std::lock_guard guard{registry.mutex};
  registry.live.insert_or_assign(allocation.base, allocation);
  if (registry_observer != nullptr) registry_observer->on_allocation(allocation, registry.live);
}

void unregister_allocation(Address base) noexcept {
  auto& registry = immortal<Registry>();
  const std::lock_guard guard{registry.mutex};
  const auto found = registry.live.find(base);
  if (found == registry.live.end()) return;
  if (registry_observer != nullptr) registry_observer->on_free(found->second, registry.live);
  registry.live.erase(found);
}

std::vector<BlockInfo> registered_blocks() {
  auto& registry = immortal<Registry>();
  std::vector<BlockInfo> blocks;
  const std::lock_guard guard{registry.mutex};
  for (const auto& [base, each] : registry.live) {
    blocks.push_back({.base = pointer_to(base),
                      .bytes = each.bytes,
                      .label = label_text(each.label),
                      .device = Device{*each.device},
                      .memory = MemoryKind::device,
                      .managed = true});
  }
  return blocks;
}

}  // namespace forebay::detail::paging
