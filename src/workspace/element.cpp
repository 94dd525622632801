#include "workspace/element.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <string_view>

#include "base/fail.hpp"

namespace forebay::detail {
namespace {

using Kind = ElementType::Kind;
/// Holds every value of every real element type exactly.
using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64);

struct KindFacts {
  std::string_view name;
  unsigned sizes;  // Each size in bytes that it comes in is a power of two, so they can be or-ed.
};

constexpr std::array<KindFacts, 7> kinds{{{"opaque", 0},
                                          {"bool", 1},
                                          {"int", 1 | 2 | 4 | 8},
                                          {"uint", 1 | 2 | 4 | 8},
                                          {"float", 2 | 4 | 8},
                                          {"bfloat", 2},
                                          {"complex", 8 | 16}}};

template <class T>
T load(const void* from) noexcept {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store(void* to, T value) noexcept {
  std::memcpy(to, &value, sizeof value);
}

Real from_half(std::uint16_t bits) noexcept {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  Real magnitude = std::ldexp(Real(exponent == 0 ? 2 * fraction : 1024 + fraction), exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? HUGE_VALL : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

template <class T8, class T16, class T32, class T64>
Real load_integer(const void* from, std::size_t bytes) noexcept {
  if (bytes <= 2) return bytes == 1 ? Real(load<T8>(from)) : Real(load<T16>(from));
  return bytes == 4 ? Real(load<T32>(from)) : Real(load<T64>(from));
}

Real load_real(const void* from, ElementType type) noexcept {
  switch (type.kind) {
    case Kind::boolean:
      return load<std::uint8_t>(from) != 0 ? 1 : 0;
    case Kind::signed_integer:
      return load_integer<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(from, type.bytes);
    case Kind::unsigned_integer:
      return load_integer<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(from, type.bytes);
    case Kind::bfloat:
      return std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(from)} << 16);
    default:
      if (type.bytes == 2) return from_half(load<std::uint16_t>(from));
      return type.bytes == 4 ? load<float>(from) : load<double>(from);
  }
}

bool fits(Real value, ElementType type) noexcept {
  if (type.kind == Kind::boolean) return true;
  if (type.kind == Kind::floating) {
    return type.bytes == 8 || !std::isfinite(value) || std::abs(value) <= std::numeric_limits<float>::max();
  }
  const bool is_signed = type.kind == Kind::signed_integer;
  const Real end = std::ldexp(Real{1}, 8 * type.bytes - (is_signed ? 1 : 0));
  return std::trunc(value) >= (is_signed ? -end : 0) && value < end;
}

void store_real(void* to, ElementType type, Real value) noexcept {
  if (type.kind == Kind::boolean) {
    store(to, value != 0);
  } else if (type.kind == Kind::floating) {
    type.bytes == 4 ? store(to, static_cast<float>(value)) : store(to, static_cast<double>(value));
  } else {
    static_assert(std::endian::native == std::endian::little);
    const std::uint64_t bits = value < 0 ? static_cast<std::uint64_t>(static_cast<std::int64_t>(value))
                                         : static_cast<std::uint64_t>(value);
    std::memcpy(to, &bits, type.bytes);
  }
}

/// The type of each part of a complex number; any other type itself.
ElementType part_of(ElementType type) noexcept {
  return type.kind == Kind::complex ? ElementType{Kind::floating, static_cast<std::uint16_t>(type.bytes / 2)}
                                    : type;
}

bool converts(ElementType from, ElementType to) noexcept {
  const bool half = to.kind == Kind::bfloat || to == ElementType{Kind::floating, 2};
  return from.kind != Kind::opaque && to.kind != Kind::opaque && !half &&
         (from.kind != Kind::complex || to.kind == Kind::complex);
}

[[noreturn]] void fail_no_such_type(unsigned kind, unsigned bytes) {
  fail(ErrorCode::invalid_argument,
       "there is no element type of kind {} and {} bytes; use ElementType::of<T>(), or in C a constant such "
       "as FOREBAY_FLOAT32",
       kind, bytes);
}

}  // namespace

void check_type(ElementType type) {
  const auto kind = static_cast<unsigned>(type.kind);
  const bool known = type.kind == Kind::opaque ? type.bytes != 0
                                               : kind < kinds.size() && std::has_single_bit(type.bytes) &&
                                                     (kinds[kind].sizes & type.bytes) != 0;
  if (!known) fail_no_such_type(kind, type.bytes);
}

ElementType type_of(std::uint32_t code) {
  const auto bytes = static_cast<std::uint16_t>(code);
  if (code >> 16 >= kinds.size()) fail_no_such_type(code >> 16, bytes);
  const ElementType type{static_cast<Kind>(code >> 16), bytes};
  check_type(type);
  return type;
}

std::string describe(ElementType type) {
  if (type.kind == Kind::boolean) return "bool";
  if (type.kind == Kind::opaque) return text("{}-byte opaque", type.bytes);
  return text("{}{}", kinds[static_cast<std::size_t>(type.kind)].name, 8 * type.bytes);
}

void convert(const void* value, ElementType from, void* out, ElementType to) {
  if (from == to) {
    std::memcpy(out, value, to.bytes);
    return;
  }
  if (!converts(from, to)) {
    fail(ErrorCode::invalid_argument,
         "cannot read a {0} element as {1}: there is no such conversion; read it as {0}", describe(from),
         describe(to));
  }
  const ElementType source = part_of(from);
  const ElementType target = part_of(to);
  const Real real = load_real(value, source);
  const Real imaginary =
      source == from ? 0 : load_real(static_cast<const std::byte*>(value) + source.bytes, source);
  for (const Real part : {real, imaginary}) {
    if (fits(part, target)) continue;
    fail(ErrorCode::invalid_argument,
         "cannot read the {0} value {1} as {2}, which cannot hold it; read it as {0}", describe(from),
         static_cast<double>(part), describe(to));
  }
  store_real(out, target, real);
  if (target != to) store_real(static_cast<std::byte*>(out) + target.bytes, target, imaginary);
}

}  // namespace forebay::detail
