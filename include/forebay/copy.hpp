#pragma once

#include <forebay/stream.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

namespace forebay {

class Buffer;

namespace detail {

template <class Side>
using ElementOf = std::remove_pointer_t<decltype(std::declval<Side&>().data())>;

/// A temporary container would be gone before the copy ran.
template <class Side>
concept CopySide =
    (std::is_lvalue_reference_v<Side> || std::ranges::enable_borrowed_range<std::remove_cv_t<Side>>) &&
    (std::is_void_v<ElementOf<Side>> || std::is_trivially_copyable_v<ElementOf<Side>>);

template <class To, class From>
concept ElementsAgree = !std::is_const_v<To> && (std::is_void_v<To> || std::is_void_v<From> ||
                                                 std::is_same_v<To, std::remove_const_t<From>>);

template <class Side>
concept IsBuffer = std::is_same_v<std::remove_cvref_t<Side>, Buffer>;

/// A `managed::Scope` is for the work of one stream, which the call must name.
template <class Side>
concept NeedsNoStream = IsBuffer<Side> || !std::is_void_v<ElementOf<Side>>;

struct CopyOperand {
  const void* data{};
  std::size_t bytes{};
  const Buffer* buffer{};
};

template <class Side>
[[nodiscard]] CopyOperand copy_operand(const Side& side) {
  if constexpr (IsBuffer<Side>) {
    return {side.data(), side.bytes(), &side};
  } else if constexpr (std::is_void_v<ElementOf<Side>>) {
    return {side.data(), side.bytes()};
  } else {
    return {side.data(), side.size() * sizeof(ElementOf<Side>)};
  }
}

FOREBAY_API void copy_operands(const CopyOperand& to, const CopyOperand& from, const Stream* stream);

/// Throws `Error` unless they are the same.
[[nodiscard]] FOREBAY_API std::size_t bytes_to_copy(std::size_t to_bytes, std::size_t from_bytes);

}  // namespace detail

/// Queues a copy between any two places: blocks of any pool, or ordinary host memory. Both sides must stay
/// valid until it has run; a block of another device than the stream's is kept as by `record_use`.
/// Throws `Error` if a side is null, was freed, runs past its block or overlaps the other. Thread-safe.
FOREBAY_API void copy(void* to, const void* from, std::size_t bytes, const Stream& stream);
/// On the default stream of the device that holds `to`; if that is `host` or none, of the one that holds
/// `from`.
FOREBAY_API void copy(void* to, const void* from, std::size_t bytes);
/// Copies all of one side to the other. Each is a span, a view, a contiguous container, a `Buffer` or a
/// `managed::Scope`; if both have an element type, it is the same. Also throws `Error` if their sizes differ.
/// A buffer of another stream is kept as by `record_use`; ordering the copy with that stream is up to you.
template <detail::CopySide To, detail::CopySide From>
  requires detail::ElementsAgree<detail::ElementOf<To>, detail::ElementOf<From>>
void copy(To&& to, From&& from, const Stream& stream) {
  detail::copy_operands(detail::copy_operand(to), detail::copy_operand(from), &stream);
}
/// With no stream, the copy follows all earlier work on each buffer's stream, and the copies and fills that
/// were given the buffer on others. Later work on its stream follows the copy. Unless both sides are buffers,
/// it has finished when this returns.
template <detail::CopySide To, detail::CopySide From>
  requires detail::ElementsAgree<detail::ElementOf<To>, detail::ElementOf<From>> &&
           detail::NeedsNoStream<To> && detail::NeedsNoStream<From>
void copy(To&& to, From&& from) {
  detail::copy_operands(detail::copy_operand(to), detail::copy_operand(from), nullptr);
}

/// Queues setting each byte of a range. Checks and throws as `copy` does. Thread-safe.
FOREBAY_API void fill(void* to, std::uint8_t value, std::size_t bytes, const Stream& stream);
/// On the default stream of the device that holds `to`.
FOREBAY_API void fill(void* to, std::uint8_t value, std::size_t bytes);
/// All of a buffer. These are ordered as a `copy` to it is.
FOREBAY_API void fill(const Buffer& to, std::uint8_t value, const Stream& stream);
FOREBAY_API void fill(const Buffer& to, std::uint8_t value);

}  // namespace forebay
