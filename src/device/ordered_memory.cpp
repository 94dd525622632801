#include "device/ordered_memory.hpp"

#include <forebay/block.hpp>

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "device/operand.hpp"
#include "device/pending_work.hpp"

namespace forebay::detail {
namespace {

using Kind = OrderedMemory::Kind;

bool is_scratch(Kind kind) noexcept {
  return kind == Kind::scratch || kind == Kind::host_scratch || kind == Kind::live_scratch;
}

void order_after(const Stream& later, const Stream& earlier) {
  if (later != earlier) later.wait(earlier.record());
}

Stream choose_stream(std::span<const OrderedRange> ranges) {
  for (const auto& [memory, data] : ranges) {
    if (const auto& own = memory.stream(); own && memory.kind() == Kind::scope) return *own;
  }
  for (const auto& [memory, data] : ranges) {
    if (memory.kind() == Kind::transient) continue;
    const auto& own = memory.stream();
    const Stream candidate = own ? *own : default_stream_of(data, nullptr);
    if (!state_of(candidate).is_calling_thread()) return candidate;
  }
  return default_stream_of(ranges.front().data, ranges.back().data);
}

void before_work(const OrderedMemory& memory, const Stream& stream) {
  const auto& own = memory.stream();
  if (!own) return;
  if (memory.kind() == Kind::scope && stream != *own) {
    fail(ErrorCode::invalid_argument,
         "cannot queue work on a managed scope's memory on another stream; use that scope's stream");
  }
  if (is_scratch(memory.kind())) order_after(stream, *own);
  if (memory.kind() == Kind::live_scratch) {
    memory.add_work(stream);
    memory.wait();
  }
}

void after_work(const OrderedRange& range, const Stream& stream) {
  const OrderedMemory& memory = range.memory;
  switch (memory.kind()) {
    case Kind::address:
    case Kind::transient:
    case Kind::scope:
      return;
    case Kind::managed:
      return memory.add_work(stream);
    case Kind::scratch:
      return memory.keep_for(range.data, stream);
    case Kind::block:
      if (memory.stream() == stream) return;
      memory.keep_for(range.data, stream);
      return memory.add_work(stream);
    case Kind::host_scratch:
    case Kind::live_scratch:
      // First, since the wait of a calling thread may be interrupted.
      memory.add_work(stream);
      return memory.keep_for(range.data, stream);
  }
}

void finish_or_keep(const Stream& stream, const std::shared_ptr<void>& owner) {
  try {
    stream.record().synchronize();
  } catch (...) {
    // The work is still queued, so the memory must outlast it.
    if (!in_stream_callback()) succeeds([&] { owner ? stream.call([owner] {}) : stream.synchronize(); });
    throw;
  }
}

}  // namespace

OrderedMemory::OrderedMemory(Kind kind, std::optional<Stream> stream, const OrderedMemory* same)
    : kind_{kind},
      stream_{std::move(stream)},
      work_{same != nullptr ? same->work_ : std::make_shared<PendingWork>()} {}

void OrderedMemory::add_work(const Stream& stream) const {
  work_->add(stream);
}

void OrderedMemory::add_user(const void* data, const Stream& stream) const {
  if (stream_ == stream) return;
  keep_for(data, stream);
  work_->follow(stream);
}

void OrderedMemory::keep_for(const void* data, const Stream& stream) const {
  if (stream_ && is_scratch(kind_)) {
    order_after(*stream_, stream);
  } else if (kind_ != Kind::address && kind_ != Kind::transient) {
    record_use(data, stream);
  }
}

const Stream* OrderedMemory::busy_stream() const noexcept {
  return stream_ && kind_ != Kind::host_scratch && kind_ != Kind::live_scratch ? &*stream_ : nullptr;
}

void OrderedMemory::order_before(const Stream& stream) const {
  work_->order_before(stream);
  const Stream* const own = busy_stream();
  if (own != nullptr && !state_of(*own).is_calling_thread()) order_after(stream, *own);
}

void OrderedMemory::wait() const {
  if (in_stream_callback()) return;
  work_->wait();
  if (const Stream* const own = busy_stream()) own->record().synchronize();
}

void queue_in_order(std::span<const OrderedRange> ranges, const Stream* stream,
                    const std::function<void(const Stream&)>& enqueue, const std::shared_ptr<void>& owner) {
  const Stream chosen = stream != nullptr ? *stream : choose_stream(ranges);
  if (stream == nullptr) {
    for (const OrderedRange& each : ranges) each.memory.order_before(chosen);
  }
  for (const OrderedRange& each : ranges) before_work(each.memory, chosen);
  const bool transient = std::any_of(ranges.begin(), ranges.end(), [](const OrderedRange& each) {
    return each.memory.kind() == Kind::transient;
  });
  try {
    enqueue(chosen);
    for (const OrderedRange& each : ranges) {
      after_work(each, chosen);
      const auto& own = each.memory.stream();
      const bool joins = stream == nullptr && own && !is_scratch(each.memory.kind());
      if (joins && !state_of(*own).is_calling_thread()) order_after(*own, chosen);
    }
  } catch (...) {
    // Some of the work may be queued.
    if (transient && !in_stream_callback()) succeeds([&] { finish_or_keep(chosen, owner); });
    throw;
  }
  if (transient) finish_or_keep(chosen, owner);
}

}  // namespace forebay::detail
