#pragma once

#include <forebay/buffer.hpp>

#include <atomic>
#include <exception>
#include <memory>
#include <string_view>
#include <vector>

#include "base/labels.hpp"
#include "base/thread_state.hpp"
#include "pool/pool_state.hpp"

namespace forebay::detail {

class Adoption;
struct Attribute;

/// One buffer. Records are reused, never freed, so a search may try to retain one that it saw a moment ago.
/// Only `count`, which is 0 while a record is spare, may be touched without a reference.
struct alignas(cache_line_bytes) BufferRecord : forebay_buffer {
  /// These two hold a reference each. Adopted memory has no pool.
  PoolState* pool;
  StreamState* stream;
  std::atomic<Attribute*> attributes;
  LabelId label;
  MemoryKind memory;
  DeviceState* device;
  OwnedBlock block;
  std::shared_ptr<Adoption> adoption;
  BufferRecord* next_spare;

  [[nodiscard]] bool holds(Address address) const noexcept { return address - address_of(data) < bytes; }
};

[[nodiscard]] inline BufferRecord& record_of(forebay_buffer* buffer) noexcept {
  return *static_cast<BufferRecord*>(buffer);
}

/// Throws `Error` for an invalid buffer. `action` completes "cannot ... a buffer".
[[nodiscard]] BufferRecord& valid_record(const Buffer& buffer, std::string_view action);

/// Invalid if the record is spare, or on its way to being so.
[[nodiscard]] Buffer try_share(BufferRecord& record) noexcept;

[[nodiscard]] bool matches(const MemoryFilter& filter, DeviceState& device, MemoryKind memory) noexcept;

void warn_not_freed(const BufferRecord& record, const std::exception& error) noexcept;

/// A spare record has no adoption and no attributes.
[[nodiscard]] BufferRecord& take_record(ThreadState& thread);
void return_record(ThreadState& thread, BufferRecord& record) noexcept;
/// Every record that is in use.
[[nodiscard]] std::vector<Buffer> share_all_records();

}  // namespace forebay::detail
