#include "workspace/shape.hpp"

#include <algorithm>
#include <limits>

#include "base/fail.hpp"
#include "base/strings.hpp"
#include "workspace/element.hpp"

namespace forebay {
namespace {

using detail::fail;

// Half of what a pointer difference holds, so that adding a record and padding cannot overflow.
constexpr std::size_t max_bytes = std::numeric_limits<std::ptrdiff_t>::max() / 2;

template <class Number>
std::string tuple_of(std::span<const Number> numbers) {
  std::string list;
  for (const Number number : numbers) detail::append_to_list(list, std::to_string(number));
  return detail::text("({})", list);
}

}  // namespace

Shape::Shape(std::span<const std::int64_t> extents, Order order) : order_{order} {
  if (extents.size() > max_rank) {
    fail(ErrorCode::invalid_argument, "a shape of rank {} has too many axes: the most is {}; merge some",
         extents.size(), max_rank);
  }
  // Without the zeros, so that the strides of an empty array cannot overflow either.
  std::int64_t product = 1;
  for (const std::int64_t extent : extents) {
    if (extent < 0) {
      fail(
          ErrorCode::invalid_argument,
          "the shape {} has an extent that is negative, or that overflows 63 bits; check how it was computed",
          tuple_of(extents));
    }
    if (__builtin_mul_overflow(product, std::max<std::int64_t>(extent, 1), &product)) {
      fail(ErrorCode::invalid_argument, "the size of the shape {} overflows; check how it was computed",
           tuple_of(extents));
    }
    extents_[rank_++] = extent;
    size_ *= extent;
  }
}

void Shape::fail_indices(const std::int64_t* indices, std::size_t count) const {
  if (count != rank_) {
    fail(ErrorCode::invalid_argument, "the shape {} takes one index an axis, so {} and not {}",
         detail::describe(*this), rank(), count);
  }
  fail(ErrorCode::invalid_argument, "the index {} is out of range for the shape {}; indices start at 0",
       tuple_of(std::span{indices, count}), detail::describe(*this));
}

void Shape::fail_range(std::size_t first, std::size_t count) const {
  fail(ErrorCode::invalid_argument, "{} out of range for the shape {}, whose size is {}",
       count == 1
           ? detail::text("the flat index {} is", static_cast<std::int64_t>(first))
           : detail::text("{} elements from the flat index {} are", count, static_cast<std::int64_t>(first)),
       detail::describe(*this), size_);
}

namespace detail {

std::string describe(const Shape& shape) {
  std::size_t extents[Shape::max_rank]{};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) extents[axis] = shape.extent(axis);
  return tuple_of(std::span<const std::size_t>{extents, shape.rank()});
}

std::size_t data_bytes(ElementType type, const Shape& shape) {
  check_type(type);
  if (shape.size() > max_bytes / type.bytes) {
    fail(ErrorCode::invalid_argument,
         "the size in bytes of a {} array of shape {} overflows; check how the shape was computed",
         describe(type), describe(shape));
  }
  return shape.size() * type.bytes;
}

void write_record(void* record, ElementType type, const Shape& shape) noexcept {
  auto* word = static_cast<std::uint64_t*>(record);
  *word++ = shape.rank();
  *word++ = shape.size();
  *word++ = code_of(type);
  *word++ = shape.order() == Order::c ? std::uint64_t{'C'} : std::uint64_t{'F'};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) *word++ = shape.extent(axis);
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) *word++ = shape.stride(axis);
}

}  // namespace detail
}  // namespace forebay
