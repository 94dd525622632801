#pragma once

#include <forebay/array.hpp>
#include <forebay/buffer.hpp>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/fail.hpp"
#include "base/strings.hpp"
#include "c_api/guard.hpp"

// The arguments that calls of several parts share.
namespace forebay::detail {

/// C lets any number stand in an enumeration, so it is read as one. Both must count from 0 up to `last`.
template <class Enum, class CEnum>
[[nodiscard]] Enum enum_of(const CEnum& given, Enum last, std::string_view type) {
  static_assert(sizeof(CEnum) == sizeof(int));
  int number = 0;
  __builtin_memcpy(&number, &given, sizeof number);
  if (number < 0 || number > static_cast<int>(last)) {
    fail(ErrorCode::invalid_argument, "{} is not a {}; use one of its constants", number, type);
  }
  return static_cast<Enum>(number);
}

[[nodiscard]] inline Side side_of(const forebay_side& side) {
  return enum_of(side, Side::host, "forebay_side");
}

[[nodiscard]] inline Access access_of(const forebay_access& access) {
  return enum_of(access, Access::overwrite, "forebay_access");
}

/// Null is "device".
[[nodiscard]] inline MemoryKind kind_named(const char* given) {
  const std::string_view name = given != nullptr ? given : "device";
  if (name != "device" && name != "pinned") {
    fail(ErrorCode::invalid_argument, "'{}' is no kind of memory: write device or pinned", name);
  }
  return name == "pinned" ? MemoryKind::pinned : MemoryKind::device;
}

[[nodiscard]] inline const char* kind_name(MemoryKind memory) noexcept {
  return memory == MemoryKind::pinned ? "pinned" : "device";
}

/// Null matches any.
[[nodiscard]] inline MemoryFilter filter_of(const char* device, const char* memory) {
  MemoryFilter filter;
  if (device != nullptr) filter.device.emplace(device);
  if (memory != nullptr) filter.memory = kind_named(memory);
  return filter;
}

[[nodiscard]] inline Pool pool_of(forebay_pool* pool) {
  return Pool{required(pool, "pool")};
}

[[nodiscard]] inline AnyArray array_of(forebay_array* array) {
  return AnyArray{required(array, "array")};
}

[[nodiscard]] inline std::optional<Pool> pool_if_given(forebay_pool* pool) {
  return pool != nullptr ? std::optional<Pool>{std::in_place, pool} : std::nullopt;
}

/// `what` is the word for such a value in an error, such as "counter".
[[nodiscard]] inline std::uint64_t value_named(
    const char* name, std::string_view what,
    std::initializer_list<std::pair<std::string_view, std::uint64_t>> values) {
  const std::string_view wanted = required(name, "name");
  for (const auto& [known, value] : values) {
    if (known == wanted) return value;
  }
  std::string names;
  for (const auto& each : values) append_to_list(names, each.first);
  fail(ErrorCode::invalid_argument, "unknown {} \"{}\"; the known ones are {}", what, wanted, names);
}

}  // namespace forebay::detail
