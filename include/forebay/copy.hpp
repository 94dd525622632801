#pragma once

#include <forebay/stream.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

namespace forebay {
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
[[nodiscard]] std::size_t side_bytes(const Side& side) {
  if constexpr (std::is_void_v<ElementOf<Side>>) {
    return side.bytes();
  } else {
    return side.size() * sizeof(ElementOf<Side>);
  }
}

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
template <detail::CopySide To, detail::CopySide From>
  requires detail::ElementsAgree<detail::ElementOf<To>, detail::ElementOf<From>>
void copy(To&& to, From&& from, const Stream& stream) {
  forebay::copy(to.data(), from.data(),
                detail::bytes_to_copy(detail::side_bytes(to), detail::side_bytes(from)), stream);
}

/// Queues setting each byte of a range. Checks and throws as `copy` does. Thread-safe.
FOREBAY_API void fill(void* to, std::uint8_t value, std::size_t bytes, const Stream& stream);
/// On the default stream of the device that holds `to`.
FOREBAY_API void fill(void* to, std::uint8_t value, std::size_t bytes);

}  // namespace forebay
