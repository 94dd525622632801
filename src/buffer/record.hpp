#pragma once

#include <forebay/buffer.hpp>

#include <atomic>
#include <exception>
#include <memory>
#include <string_view>
#include <vector>

#include "base/biased_ref_count.hpp"
#include "base/labels.hpp"
#include "base/thread_state.hpp"
#include "pool/pool_state.hpp"

namespace forebay::detail {

class Adoption;
struct Attribute;

/// One buffer. Records are reused, never freed, so a search may try to retain one that it saw a moment ago.
/// Only `count`, which is 0 while a record is spare, and `label`, which is a root, may be touched without a
/// reference.
struct alignas(cache_line_bytes) BufferRecord : forebay_buffer {
  /// The record holds a reference to each of these: in the local count below, or a shared one if that is
  /// null. Adopted memory has no pool.
  PoolState* pool;
  StreamState* stream;
  LocalRefCount* pool_local_count;
  LocalRefCount* stream_local_count;
  std::atomic<Attribute*> attributes;
  LabelId label;
  MemoryKind memory;
  DeviceState* device;
  union {
    OwnedBlock block;
    BufferRecord* next_spare;
  };
  std::shared_ptr<Adoption> adoption;

  [[nodiscard]] bool holds(Address address) const noexcept { return address - address_of(data) < bytes; }
};

static_assert(sizeof(BufferRecord) == 2 * cache_line_bytes);

[[nodiscard]] inline BufferRecord& record_of(forebay_buffer* buffer) noexcept {
  return *static_cast<BufferRecord*>(buffer);
}

/// Throws `Error` for an invalid buffer. `action` completes "cannot ... a buffer".
[[nodiscard]] BufferRecord& valid_record(const Buffer& buffer, std::string_view action);

/// Returns an invalid buffer if the record is spare or is being released.
[[nodiscard]] Buffer try_share(BufferRecord& record) noexcept;

[[nodiscard]] bool matches(const MemoryFilter& filter, DeviceState& device, MemoryKind memory) noexcept;

void warn_not_freed(const BufferRecord& record, const std::exception& error) noexcept;

/// Records move between a thread and the store this many at a time, and a thread keeps up to twice as many.
inline constexpr std::uint32_t batch_records = 32;
void take_batch_of_records(ThreadState& thread);
void return_batch_of_records(ThreadState& thread) noexcept;

inline void push_record(void*& list, BufferRecord& record) noexcept {
  record.next_spare = static_cast<BufferRecord*>(list);
  list = &record;
}

inline BufferRecord& pop_record(void*& list) noexcept {
  BufferRecord& record = *static_cast<BufferRecord*>(list);
  list = record.next_spare;
  return record;
}

/// A spare record has no adoption and no attributes.
[[nodiscard]] inline BufferRecord& take_record(ThreadState& thread) {
  if (thread.spare_buffer_count == 0) take_batch_of_records(thread);
  --thread.spare_buffer_count;
  return pop_record(thread.spare_buffers);
}

inline void return_record(ThreadState& thread, BufferRecord& record) noexcept {
  push_record(thread.spare_buffers, record);
  if (++thread.spare_buffer_count > 2 * batch_records) return_batch_of_records(thread);
}

/// An empty label means the thread's. Throws `std::bad_alloc`.
inline void label_record(BufferRecord& record, std::string_view label, const ThreadState& thread) {
  label.empty() ? set_root(record.label, thread.label) : intern_label(label, record.label);
}

/// Includes spare records, since a record that is being filled looks the same.
void add_labels_of_records(std::vector<LabelId>& labels);

/// Every record that is in use.
[[nodiscard]] std::vector<Buffer> share_all_records();

}  // namespace forebay::detail
