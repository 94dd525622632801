#pragma once

#include <concepts>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

// Bytes for numbers, strings, lists, and structs that list their members in `static auto fields(auto& self)`.
namespace forebay::pipes::wire {

struct Malformed : std::runtime_error {
  Malformed() : std::runtime_error{"malformed data"} {}
};

template <class T>
void put(std::string& out, const T& value) {
  if constexpr (std::integral<T>) {
    for (unsigned shift = 0; shift < 32; shift += 8) {
      out.push_back(static_cast<char>(static_cast<std::uint32_t>(value) >> shift));
    }
  } else if constexpr (std::same_as<T, std::string>) {
    put(out, value.size());
    out += value;
  } else if constexpr (requires { value.begin(); }) {
    put(out, value.size());
    for (const auto& item : value) put(out, item);
  } else {
    std::apply([&](const auto&... field) { (put(out, field), ...); }, T::fields(value));
  }
}

inline std::string_view take_bytes(std::string_view& in, std::size_t count) {
  if (count > in.size()) throw Malformed{};
  const std::string_view bytes = in.substr(0, count);
  in.remove_prefix(count);
  return bytes;
}

inline std::uint32_t take_number(std::string_view& in) {
  const std::string_view bytes = take_bytes(in, 4);
  std::uint32_t number = 0;
  for (unsigned i = 0; i < 4; ++i) number |= std::uint32_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  return number;
}

/// Reads `value` from the front of `in`, and moves past it. Throws `Malformed`.
template <class T>
void take(std::string_view& in, T& value) {
  if constexpr (std::integral<T>) {
    value = static_cast<T>(take_number(in));
  } else if constexpr (std::same_as<T, std::string>) {
    value = take_bytes(in, take_number(in));
  } else if constexpr (requires { value.begin(); }) {
    for (std::uint32_t left = take_number(in); left > 0; --left) take(in, value.emplace_back());
  } else {
    std::apply([&](auto&... field) { (take(in, field), ...); }, T::fields(value));
  }
}

}  // namespace forebay::pipes::wire
