#pragma once

#include <forebay/export.h>
#include <forebay/shape.h>
#include <forebay/view.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace forebay {

enum class Order : std::uint8_t {
  c,        ///< The last index runs fastest.
  fortran,  ///< The first index runs fastest.
};

/// An array's extents and order. A plain value, which a CUDA kernel can take.
class FOREBAY_API Shape {
 public:
  static constexpr std::size_t max_rank = 8;

  /// Rank 0, which has one element.
  Shape() = default;
  /// Throws `Error` for a negative extent, more than `max_rank` of them, or a size that overflows.
  explicit Shape(std::span<const std::int64_t> extents, Order order = Order::c);
  template <std::integral First, std::integral... Rest>
  Shape(First first, Rest... rest) {  // NOLINT(google-explicit-constructor): a shape is written {5, 5}
    const std::int64_t extents[]{static_cast<std::int64_t>(first), static_cast<std::int64_t>(rest)...};
    *this = Shape{std::span<const std::int64_t>{extents}};
  }

  [[nodiscard]] Shape with_order(Order order) const noexcept {
    Shape result = *this;
    result.order_ = order;
    return result;
  }

  [[nodiscard]] FOREBAY_HOST_DEVICE std::size_t rank() const noexcept { return rank_; }
  [[nodiscard]] FOREBAY_HOST_DEVICE Order order() const noexcept { return order_; }
  /// The number of elements.
  [[nodiscard]] FOREBAY_HOST_DEVICE std::size_t size() const noexcept { return size_; }
  /// 1 for an axis that it does not have.
  [[nodiscard]] FOREBAY_HOST_DEVICE std::size_t extent(std::size_t axis) const noexcept {
    return axis < rank_ ? extents_[axis] : 1;
  }
  /// In elements.
  [[nodiscard]] FOREBAY_HOST_DEVICE std::size_t stride(std::size_t axis) const noexcept {
    std::size_t stride = 1;
    for (std::size_t other = 0; other < rank_; ++other) {
      if (order_ == Order::c ? other > axis : other < axis) stride *= extents_[other];
    }
    return stride;
  }

  /// Where an element is stored. Throws `Error` unless there is one index an axis and each is in range; a
  /// CUDA kernel checks nothing.
  template <std::integral... Indices>
  [[nodiscard]] FOREBAY_HOST_DEVICE std::size_t flat_index(Indices... indices) const {
    const std::int64_t list[]{static_cast<std::int64_t>(indices)..., 0};
    return flat_index(list, sizeof...(indices));
  }
  [[nodiscard]] FOREBAY_HOST_DEVICE std::size_t flat_index(const std::int64_t* indices,
                                                           std::size_t count) const {
    if (count != rank_) refuse(indices, count);
    std::size_t flat = 0;
    for (std::size_t step = 0; step < count; ++step) {
      const std::size_t axis = order_ == Order::c ? step : count - 1 - step;
      const auto index = static_cast<std::size_t>(indices[axis]);
      if (index >= extents_[axis]) refuse(indices, count);
      flat = flat * extents_[axis] + index;
    }
    return flat;
  }
  /// Throws `Error` unless `count` elements from the flat index `first` exist; a CUDA kernel checks nothing.
  FOREBAY_HOST_DEVICE void check_range([[maybe_unused]] std::size_t first,
                                       [[maybe_unused]] std::size_t count) const {
#ifndef __CUDA_ARCH__
    if (first > size_ || count > size_ - first) fail_range(first, count);
#endif
  }

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  FOREBAY_HOST_DEVICE void refuse([[maybe_unused]] const std::int64_t* indices,
                                  [[maybe_unused]] std::size_t count) const {
#ifndef __CUDA_ARCH__
    fail_indices(indices, count);
#endif
  }
  [[noreturn]] void fail_indices(const std::int64_t* indices, std::size_t count) const;
  [[noreturn]] void fail_range(std::size_t first, std::size_t count) const;

  std::size_t extents_[max_rank]{};
  std::size_t size_ = 1;
  std::uint8_t rank_{};
  Order order_{};
};

/// What an array holds.
struct ElementType {
  /// `floating` is IEEE 754's. An `opaque` element is only bytes: it converts to no other type.
  enum class Kind : std::uint8_t {
    opaque,
    boolean,
    signed_integer,
    unsigned_integer,
    floating,
    bfloat,
    complex
  };

  Kind kind{};
  std::uint16_t bytes{};

  template <class T>
  [[nodiscard]] static constexpr ElementType of() noexcept {
    static_assert(std::is_trivially_copyable_v<T>, "an array's elements are copied as bytes");
    static_assert(sizeof(T) <= UINT16_MAX && alignof(T) <= 64, "this element is too large or too aligned");
    return {kind_of<std::remove_cv_t<T>>(), sizeof(T)};
  }

  friend bool operator==(const ElementType&, const ElementType&) = default;

 private:
  template <class T>
  static constexpr Kind kind_of() noexcept {
    if constexpr (std::is_same_v<T, bool>) {
      return Kind::boolean;
    } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
      return std::is_signed_v<T> ? Kind::signed_integer : Kind::unsigned_integer;
    } else if constexpr (std::is_floating_point_v<T> && sizeof(T) <= 8) {
      return Kind::floating;
    } else if constexpr (requires(const T& z) {
                           { z.imag() } -> std::floating_point;
                           requires sizeof(T) == 2 * sizeof(z.real()) && sizeof(T) <= 16;
                         }) {
      return Kind::complex;
    } else {
      return Kind::opaque;
    }
  }
};

/// One side of an array. It counts no reference, and a kernel can take it by value. Indices are checked as by
/// `Shape`; `data`, `begin` and `end` serve loops that need no check.
template <class T>
class ArrayView {
 public:
  ArrayView(T* data, const Shape& shape) noexcept : data_{data}, shape_{shape} {}
  template <class U>
    requires std::is_same_v<const U, T>
  ArrayView(const ArrayView<U>& other) noexcept  // NOLINT(google-explicit-constructor): only adds const
      : data_{other.data()}, shape_{other.shape()} {}

  [[nodiscard]] FOREBAY_HOST_DEVICE T* data() const noexcept { return data_; }
  [[nodiscard]] FOREBAY_HOST_DEVICE const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] FOREBAY_HOST_DEVICE std::size_t size() const noexcept { return shape_.size(); }
  [[nodiscard]] FOREBAY_HOST_DEVICE T* begin() const noexcept { return data_; }
  [[nodiscard]] FOREBAY_HOST_DEVICE T* end() const noexcept { return data_ + size(); }

  template <std::integral... Indices>
  FOREBAY_HOST_DEVICE T& operator()(Indices... indices) const {
    return data_[shape_.flat_index(indices...)];
  }
  /// By position in storage.
  FOREBAY_HOST_DEVICE T& operator[](std::size_t flat_index) const {
    shape_.check_range(flat_index, 1);
    return data_[flat_index];
  }

 private:
  T* data_;
  Shape shape_;
};

}  // namespace forebay

// So that a temporary one converts to `std::span` too.
template <class T>
inline constexpr bool std::ranges::enable_borrowed_range<forebay::ArrayView<T>> = true;
