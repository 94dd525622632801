// Making, finding and dropping buffers.
#include <forebay/buffer.hpp>

#include <new>

#include "base/fail.hpp"
#include "buffer/adoption.hpp"
#include "buffer/attributes.hpp"
#include "buffer/record.hpp"
#include "device/lasting.hpp"
#include "device/lookup.hpp"
#include "pool/group_state.hpp"

namespace forebay {
namespace detail {
namespace {

[[gnu::always_inline]] inline Buffer make_buffer(PoolState& pool, std::size_t bytes, std::string_view label,
                                                 StreamState& stream, Heap* heap = nullptr) {
  require_lasting(stream, "a buffer");
  ThreadState& thread = this_thread_or_throw();
  BufferRecord& record = take_record(thread);
  try {
    label_record(record, label, thread);
    // Constructed in place, since an assignment would stall on store forwarding: it reads with one load what
    // two stores just wrote.
    if (heap == nullptr || bytes == 0) {
      new (&record.block)
          OwnedBlock{bytes != 0 ? pool.allocate_owned(bytes, stream, record.label, &record) : OwnedBlock{}};
    } else {
      record.block = pool.allocate_owned_in(*heap, bytes, stream, record.label, &record);
    }
  } catch (...) {
    return_record(thread, record);
    throw;
  }
  record.pool_local_count = pool.references.retain_biased(thread, LocalRefCount::Kind::pool);
  record.stream_local_count = stream.references.retain_biased(thread, LocalRefCount::Kind::stream);
  record.data = record.block.data;
  record.bytes = bytes;
  record.pool = &pool;
  record.stream = &stream;
  record.memory = pool.settings().memory;
  record.device = &pool.device();
  record.count.store(1, std::memory_order_release);
  return Buffer{Counted<forebay_buffer>{&record}};
}

void free_block(const BufferRecord& record) noexcept {
  if (record.data == nullptr) return;
  try {
    record.pool->free_owned(record.block, *record.stream);
  } catch (const std::exception& error) {
    warn_not_freed(record, error);
  }
}

template <class Object>
void release_leased(Object* object, LocalRefCount* local_count, ThreadState& thread) noexcept {
  if (local_count == nullptr || local_count->release_local(thread)) release(object);
}

}  // namespace

void destroy(forebay_buffer* buffer) noexcept {
  BufferRecord& record = record_of(buffer);
  ThreadState& thread = this_thread();
  if (record.attributes.load(std::memory_order_relaxed) != nullptr) destroy_attributes(record);
  if (record.pool != nullptr) {
    free_block(record);
    release_leased(record.pool, record.pool_local_count, thread);
  } else {
    end_adoption(record);
  }
  release_leased(record.stream, record.stream_local_count, thread);
  return_record(thread, record);
}

void warn_not_freed(const BufferRecord& record, const std::exception& error) noexcept {
  succeeds([&] { warn(text("buffer \"{}\" was not freed: {}", peek_label(record.label), error.what())); });
}

BufferRecord& valid_record(const Buffer& buffer, std::string_view action) {
  if (!buffer) {
    fail(ErrorCode::invalid_argument,
         "cannot {} an invalid buffer: it is a default handle, was moved from, or comes from a search that "
         "found nothing; test it as a bool first",
         action);
  }
  return record_of(buffer.c_handle());
}

bool matches(const MemoryFilter& filter, DeviceState& device, MemoryKind memory) noexcept {
  return (!filter.device || *filter.device == Device{device}) && (!filter.memory || *filter.memory == memory);
}

}  // namespace detail

using detail::state_of;
using detail::valid_record;

Buffer Pool::buffer(std::size_t bytes, std::string_view label, const Stream& stream) const {
  return detail::make_buffer(state_of(*this), bytes, label, state_of(stream));
}

Buffer Group::buffer(std::size_t bytes, std::string_view label, const Stream& stream) const {
  detail::GroupState& group = detail::state_of(*this);
  return detail::make_buffer(group.pool(), bytes, label, detail::state_of(stream), &group.heap());
}

Buffer Pool::buffer(std::size_t bytes, std::string_view label) const {
  return detail::make_buffer(state_of(*this), bytes, label, state_of(*this).stream_or_default(nullptr));
}

Buffer Buffer::find(const void* pointer, const MemoryFilter& filter) noexcept {
  const detail::Address address = detail::address_of(pointer);
  Buffer found = detail::find_adopted_part(address);
  if (!found) {
    void* const owner = detail::look_up(address).block.owner;
    if (owner == nullptr) return {};
    found = try_share(*static_cast<detail::BufferRecord*>(owner));
    if (!found) return {};
  }
  // The record may have passed to another buffer since the look-up.
  const detail::BufferRecord& record = detail::record_of(found.state_);
  if (!record.holds(address) || !matches(filter, *record.device, record.memory)) return {};
  return found;
}

std::string_view Buffer::label() const noexcept {
  return detail::label_text(state_ != nullptr ? detail::record_of(state_).label : 0);
}

Device Buffer::device() const {
  return Device{*valid_record(*this, "get the device of").device};
}

MemoryKind Buffer::memory() const {
  return valid_record(*this, "get the kind of memory of").memory;
}

Stream Buffer::stream() const {
  return Stream{valid_record(*this, "get the stream of").stream};
}

void Buffer::record_use(const Stream& stream) const {
  forebay::record_use(valid_record(*this, "record a use of").data, stream);
}

void Buffer::lock() const {
  forebay::lock(valid_record(*this, "lock").data);
}

void Buffer::unlock() const {
  forebay::unlock(valid_record(*this, "unlock").data);
}

bool Buffer::locked() const noexcept {
  return detail::look_up(detail::address_of(data())).block.locked;
}

}  // namespace forebay
