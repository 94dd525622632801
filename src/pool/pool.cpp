#include <forebay/pool.hpp>

#include <utility>

#include "pool/fast_path.hpp"
#include "pool/registry.hpp"

namespace forebay {

using detail::state_of;

Pool Device::default_pool(MemoryKind memory) const {
  return Pool{&detail::default_pool(*state_, memory)};
}

Pool::Pool(const Device& device, const PoolOptions& options)
    : Handle{detail::Counted<forebay_pool>{detail::PoolState::create(device.state(), options)}} {}

Pool Pool::from_options(const Device& device, std::string_view options) {
  return Pool{device, PoolOptions::parse(options)};
}

void* Pool::allocate(std::size_t bytes, const Stream& stream) const {
  return allocate_on(state_of(*this), bytes, state_of(stream));
}

void* Pool::allocate(std::size_t bytes) const {
  return allocate_on(state_of(*this), bytes, state_of(*this).stream_or_default(nullptr));
}

void* Pool::allocate_aligned(std::size_t bytes, std::size_t alignment, const Stream& stream) const {
  return allocate_aligned_on(state_of(*this), bytes, alignment, state_of(stream));
}

void* Pool::allocate_aligned(std::size_t bytes, std::size_t alignment) const {
  return allocate_aligned_on(state_of(*this), bytes, alignment, state_of(*this).stream_or_default(nullptr));
}

void Pool::free(void* pointer, const Stream& stream) const {
  free_on(state_of(*this), pointer, state_of(stream));
}

void Pool::free(void* pointer) const {
  free_on(state_of(*this), pointer, state_of(*this).stream_or_default(nullptr));
}

void Pool::collect() const {
  state_of(*this).collect();
}

void Pool::set_out_of_memory_handler(std::function<bool(std::size_t bytes)> handler) const {
  state_of(*this).set_handler(std::move(handler));
}

std::optional<std::size_t> Pool::limit() const noexcept {
  return state_of(*this).limit();
}

void Pool::set_limit(std::optional<std::size_t> bytes) const {
  state_of(*this).set_limit(bytes.value_or(0) != 0 ? *bytes : SIZE_MAX);
}

std::size_t Pool::spill() const noexcept {
  return state_of(*this).supply().pages.spill_limit();
}

void Pool::set_spill(std::size_t bytes) const {
  state_of(*this).spill().set_limit(bytes);
}

ElasticStats Pool::elastic_stats() const {
  return state_of(*this).elastic_stats();
}

std::size_t Pool::step() const noexcept {
  return state_of(*this).step();
}

void Pool::set_step(std::size_t bytes) const {
  state_of(*this).set_step(bytes);
}

Device Pool::device() const noexcept {
  return Device{state_of(*this).device()};
}

MemoryKind Pool::memory() const noexcept {
  return state_of(*this).settings().memory;
}

PoolStats Pool::stats() const {
  return state_of(*this).stats();
}

PageStats Pool::page_stats() const {
  PageStats stats = state_of(*this).supply().pages.stats();
  stats.stall_nanoseconds = state_of(*this).stall_nanoseconds;
  return stats;
}

void Pool::reset_peaks() const {
  state_of(*this).reset_peaks();
}

std::vector<BlockInfo> Pool::blocks() const {
  return state_of(*this).blocks();
}

std::vector<LabelTotal> Pool::labels() const {
  return state_of(*this).labels();
}

void Pool::validate() const {
  state_of(*this).validate();
}

}  // namespace forebay
