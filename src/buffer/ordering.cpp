// Copies and fills that are given buffers, and so know their streams.
#include "buffer/ordering.hpp"

#include <forebay/copy.hpp>

#include <array>

namespace forebay {
namespace detail {
namespace {

OrderedRange ordered_range_of(const CopyOperand& side, const Stream* stream) {
  using Kind = OrderedMemory::Kind;
  if (side.buffer != nullptr) return {ordered_memory_of(*side.buffer), side.data};
  return {OrderedMemory{stream != nullptr ? Kind::address : Kind::transient}, side.data};
}

/// Work on a buffer's own stream needs no record, and most buffers then never get one.
bool is_in_order(const CopyOperand& side, const Stream* stream) {
  return stream != nullptr && (side.buffer == nullptr || side.buffer->stream() == *stream);
}

void fill_buffer(const Buffer& to, std::uint8_t value, const Stream* stream) {
  if (to.bytes() == 0) return;
  const auto enqueue = [&](const Stream& chosen) { fill(to.data(), value, to.bytes(), chosen); };
  const CopyOperand side = copy_operand(to);
  if (is_in_order(side, stream)) return enqueue(*stream);
  queue_in_order(std::array{ordered_range_of(side, stream)}, stream, enqueue);
}

}  // namespace

const OrderedMemory& ordered_memory_of(const Buffer& buffer) {
  return buffer.emplace_attribute<OrderedMemory>(OrderedMemory::Kind::block, buffer.stream());
}

void copy_operands(const CopyOperand& to, const CopyOperand& from, const Stream* stream) {
  const std::size_t bytes = bytes_to_copy(to.bytes, from.bytes);
  if (bytes == 0) return;
  const auto enqueue = [&](const Stream& chosen) {
    copy(const_cast<void*>(to.data), from.data, bytes, chosen);
  };
  if (is_in_order(to, stream) && is_in_order(from, stream)) return enqueue(*stream);
  queue_in_order(std::array{ordered_range_of(to, stream), ordered_range_of(from, stream)}, stream, enqueue);
}

}  // namespace detail

void fill(const Buffer& to, std::uint8_t value, const Stream& stream) {
  detail::fill_buffer(to, value, &stream);
}

void fill(const Buffer& to, std::uint8_t value) {
  detail::fill_buffer(to, value, nullptr);
}

}  // namespace forebay
