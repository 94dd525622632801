#include "memory_pool.hpp"

#include <forebay/error.hpp>

#include <algorithm>

#include "handles.hpp"

namespace forebay::hip {
namespace {

using Pools = Handles<hipMemPool_t, MemoryPool>;

bool is_reuse_policy(hipMemPoolAttr attribute) noexcept {
  return attribute >= hipMemPoolReuseFollowEventDependencies &&
         attribute <= hipMemPoolReuseAllowInternalDependencies;
}

}  // namespace

MemoryPool::MemoryPool(Gpu& gpu, bool shareable, std::size_t capacity)
    : gpu_{gpu},
      shareable_{shareable},
      capacity_{capacity},
      pool_{gpu.device, {.memory = MemoryKind::device}} {
  const hipMemAccessDesc own{{hipMemLocationTypeDevice, gpu.ordinal}, hipMemAccessFlagsProtReadWrite};
  access_.grant({&own, 1});
}

void* MemoryPool::allocate(std::size_t bytes, const Stream& stream) {
  void* const pointer = pool_.allocate_aligned(bytes, pitch_alignment, stream);
  const std::scoped_lock lock{mutex_};
  if (bytes > capacity_ - used_) {
    pool_.free(pointer, stream);
    over_threshold_ = true;
    fail(hipErrorOutOfMemory, "the pool would pass its maxSize");
  }
  used_ += bytes;
  peak_used_ = std::max(peak_used_, used_);
  peak_reserved_ = std::max(peak_reserved_, pool_.stats().reserved_bytes);
  return pointer;
}

void MemoryPool::free(void* pointer, std::size_t bytes, const Stream& stream) {
  const std::scoped_lock lock{mutex_};
  pool_.free(pointer, stream);
  used_ -= bytes;
  over_threshold_ = true;
  frees_.push_back(stream.record());
  static_cast<void>(frees_are_done());
}

void MemoryPool::trim(std::size_t keep) {
  const std::scoped_lock lock{mutex_};
  if (frees_are_done()) release_beyond(keep);
}

void MemoryPool::trim_to_threshold() {
  const std::scoped_lock lock{mutex_};
  if (!over_threshold_ || !frees_are_done()) return;
  release_beyond(threshold_);
  over_threshold_ = false;
}

bool MemoryPool::frees_are_done() {
  while (!frees_.empty() && frees_.front().done()) frees_.pop_front();
  return frees_.empty();
}

// `collect` releases all idle memory, so a temporary block holds the amount that is to stay.
void MemoryPool::release_beyond(std::size_t keep) {
  const PoolStats stats = pool_.stats();
  if (stats.reserved_bytes <= keep) return;
  void* kept = nullptr;
  try {
    kept = pool_.allocate(keep - std::min<std::size_t>(keep, stats.in_use_bytes));
  } catch (const OutOfMemory&) {
    return;
  }
  const auto give_back = [this](void* block) { pool_.free(block); };
  const std::unique_ptr<void, decltype(give_back)> holder{kept, give_back};
  pool_.collect();
}

void MemoryPool::get(hipMemPoolAttr attribute, void* value) {
  const std::scoped_lock lock{mutex_};
  if (is_reuse_policy(attribute)) {
    required(static_cast<int*>(value)) = reuse_policies_.at(attribute - 1);
    return;
  }
  const std::array<std::uint64_t, 5> figures{threshold_, pool_.stats().reserved_bytes, peak_reserved_, used_,
                                             peak_used_};
  const std::size_t index = static_cast<std::size_t>(attribute) - hipMemPoolAttrReleaseThreshold;
  require(index < figures.size(), "unknown pool attribute");
  required(static_cast<std::uint64_t*>(value)) = figures.at(index);
}

void MemoryPool::set(hipMemPoolAttr attribute, const void* value) {
  const auto figure = [&] { return required(static_cast<const std::uint64_t*>(value)); };
  const std::scoped_lock lock{mutex_};
  if (is_reuse_policy(attribute)) {
    reuse_policies_.at(attribute - 1) = required(static_cast<const int*>(value));
  } else if (attribute == hipMemPoolAttrReleaseThreshold) {
    threshold_ = figure();
    over_threshold_ = true;
  } else {
    require(attribute == hipMemPoolAttrReservedMemHigh || attribute == hipMemPoolAttrUsedMemHigh,
            "that attribute cannot be set");
    require(figure() == 0, "a high-water mark can only be set to 0");
    if (attribute == hipMemPoolAttrUsedMemHigh) {
      peak_used_ = used_;
    } else {
      peak_reserved_ = pool_.stats().reserved_bytes;
    }
  }
}

std::shared_ptr<MemoryPool> pool_of(hipMemPool_t handle) {
  return immortal<Pools>().at(handle);
}

hipMemPool_t add_pool(const std::shared_ptr<MemoryPool>& pool) {
  return immortal<Pools>().add(pool);
}

void remove_pool(hipMemPool_t handle) {
  immortal<Pools>().take(handle);
}

void remove_pools(Gpu& gpu) {
  {
    const std::scoped_lock lock{gpu.mutex};
    gpu.default_pool = gpu.current_pool = nullptr;
  }
  immortal<Pools>().take_if([&](const MemoryPool& pool) { return &pool.gpu() == &gpu; });
}

void trim_pools_to_thresholds() {
  for (const auto& pool : immortal<Pools>().all()) pool->trim_to_threshold();
}

}  // namespace forebay::hip
