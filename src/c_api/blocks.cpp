#include <forebay/block.hpp>
#include <forebay/copy.hpp>

#include "c_api/guard.hpp"
#include "device/lookup.hpp"
#include "pool/fast_path.hpp"

using forebay::Stream;
using namespace forebay::detail;

namespace {

[[gnu::noinline, gnu::cold]] forebay_status refuse_allocation(forebay_pool* pool, void** out) noexcept {
  return produce(out, [&]() -> void* { return required(pool, "pool"); });
}

[[gnu::noinline, gnu::cold]] forebay_status refuse_free() noexcept {
  return guarded([] { fail_null_argument("pool"); });
}

[[gnu::noinline, gnu::aligned(cache_line_bytes)]] forebay_status allocate_guarded(forebay_pool* pool,
                                                                                  size_t bytes,
                                                                                  StreamState& stream,
                                                                                  void** out) noexcept {
  try {
    *out = state_of(pool).allocate_locked(bytes, stream);
    return FOREBAY_OK;
  } catch (...) {
    *out = nullptr;
    return status_of_current_exception();
  }
}

[[gnu::noinline, gnu::aligned(cache_line_bytes)]] forebay_status free_guarded(forebay_pool* pool, void* ptr,
                                                                              StreamState& stream) noexcept {
  return guarded([&] { state_of(pool).free_locked(address_of(ptr), stream); });
}

}  // namespace

[[gnu::aligned(cache_line_bytes)]] forebay_status forebay_allocate(forebay_pool* pool, size_t bytes,
                                                                   forebay_stream* stream, void** out) {
  if (pool == nullptr || out == nullptr) [[unlikely]]
    return refuse_allocation(pool, out);
  PoolState& state = state_of(pool);
  StreamState& ordering = state.stream_or_default(stream);
  void* block = nullptr;
  if (!state.try_allocate_cached(bytes, ordering, block)) return allocate_guarded(pool, bytes, ordering, out);
  // Stored only after the RCU read lock is released, since a store to managed memory can fault.
  *out = block;
  return FOREBAY_OK;
}

forebay_status forebay_allocate_aligned(forebay_pool* pool, size_t bytes, size_t alignment,
                                        forebay_stream* stream, void** out) {
  return produce(out, [&] {
    PoolState& state = state_of(required(pool, "pool"));
    return allocate_aligned_on(state, bytes, alignment, state.stream_or_default(stream));
  });
}

[[gnu::aligned(cache_line_bytes)]] forebay_status forebay_free(forebay_pool* pool, void* ptr,
                                                               forebay_stream* stream) {
  if (pool == nullptr) [[unlikely]]
    return refuse_free();
  PoolState& state = state_of(pool);
  StreamState& ordering = state.stream_or_default(stream);
  return state.try_free_cached(address_of(ptr), ordering) ? FOREBAY_OK : free_guarded(pool, ptr, ordering);
}

forebay_status forebay_record_use(const void* ptr, forebay_stream* stream) {
  return guarded([&] {
    if (stream != nullptr) {
      forebay::record_use(ptr, Stream{stream});
    } else if (ptr != nullptr) {
      DeviceState* const device = look_up(address_of(ptr)).device;
      if (device == nullptr) fail_not_in_block(address_of(ptr), "record a use of");
      forebay::record_use(ptr, forebay::Device{*device}.default_stream());
    }
  });
}

forebay_status forebay_lock(const void* ptr) {
  return guarded([&] { forebay::lock(ptr); });
}

forebay_status forebay_unlock(const void* ptr) {
  return guarded([&] { forebay::unlock(ptr); });
}

forebay_status forebay_find(const void* ptr, void** base, size_t* bytes) {
  const FoundBlock block = look_up(address_of(ptr)).block;
  if (base != nullptr) *base = pointer_to(block.base);
  if (bytes != nullptr) *bytes = block.bytes;
  return block.base != 0 ? FOREBAY_OK : guarded([&] { fail_not_in_block(address_of(ptr), "find"); });
}

forebay_status forebay_set_label(const char* label) {
  return guarded([&] { intern_label(text_or_empty(label), this_thread().label); });
}

const char* forebay_current_label() {
  return label_text(this_thread().label).data();
}

forebay_status forebay_copy(void* to, const void* from, size_t bytes, forebay_stream* stream) {
  return guarded([&] {
    stream != nullptr ? forebay::copy(to, from, bytes, Stream{stream}) : forebay::copy(to, from, bytes);
  });
}

forebay_status forebay_fill(void* to, uint8_t value, size_t bytes, forebay_stream* stream) {
  return guarded([&] {
    stream != nullptr ? forebay::fill(to, value, bytes, Stream{stream}) : forebay::fill(to, value, bytes);
  });
}
