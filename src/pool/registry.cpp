#include "pool/registry.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "base/fail.hpp"
#include "base/immortal.hpp"

namespace forebay::detail {
namespace {

class Registry final : ForkParticipant, SynchronizationObserver {
 public:
  Registry() {
    register_for_fork(ForkStage::pools);
    observe_synchronization(*this);
  }

  void add(std::shared_ptr<PoolState> pool) {
    const std::lock_guard guard{lock_};
    pools_.push_back(std::move(pool));
    if (pools_.back()->settings().trims_eagerly()) ++pools_to_trim_;
  }

  /// The caller holds a share of the pool.
  void remove(const PoolState& pool) noexcept {
    const std::lock_guard guard{lock_};
    const bool known = std::erase_if(pools_, [&](const auto& each) { return each.get() == &pool; }) != 0;
    if (known && pool.settings().trims_eagerly()) --pools_to_trim_;
  }

  std::vector<std::shared_ptr<PoolState>> all() {
    const std::lock_guard guard{lock_};
    return pools_;
  }

  /// The device's default pool; `candidate`, which may be null, becomes it if there is none.
  PoolState* default_pool(DeviceState& device, MemoryKind memory, PoolState* candidate) {
    const std::lock_guard guard{lock_};
    PoolState*& pool = defaults_[{&device, memory}];
    if (pool == nullptr) pool = candidate;
    return pool;
  }

 private:
  void on_synchronization() noexcept override {
    if (pools_to_trim_.load() == 0) return;
    succeeds([&] {
      for (const auto& each : all()) {
        if (each->settings().trims_eagerly()) each->trim_thoroughly();
      }
    });
  }

  void before_fork() noexcept override FOREBAY_NO_ANALYSIS {
    lock_.lock();
    for (const auto& each : pools_) each->before_fork();
  }

  void after_fork(bool in_child) noexcept override FOREBAY_NO_ANALYSIS {
    for (const auto& each : pools_) each->after_fork(in_child);
    lock_.unlock();
  }

  SpinLock lock_;
  std::vector<std::shared_ptr<PoolState>> pools_;
  std::map<std::pair<DeviceState*, MemoryKind>, PoolState*> defaults_;
  std::atomic<std::size_t> pools_to_trim_{};
};

}  // namespace

void register_pool(std::shared_ptr<PoolState> pool) {
  immortal<Registry>().add(std::move(pool));
}

void unregister_pool(const PoolState& pool) noexcept {
  immortal<Registry>().remove(pool);
}

std::vector<std::shared_ptr<PoolState>> all_pools() {
  return immortal<Registry>().all();
}

PoolState& default_pool(DeviceState& device, MemoryKind memory) {
  auto& registry = immortal<Registry>();
  if (PoolState* known = registry.default_pool(device, memory, nullptr)) return *known;
  PoolState* const fresh = PoolState::create(device, {.memory = memory});
  PoolState* const winner = registry.default_pool(device, memory, fresh);
  if (winner != fresh) release(fresh);
  return *winner;
}

}  // namespace forebay::detail
