#include "check/patterns.hpp"

#include <algorithm>
#include <cstring>

#include "base/text.hpp"

namespace forebay::detail {
namespace {

// Programs rarely store these. As floats and doubles they are huge and negative, and as pointers invalid, so
// a stray read shows in the results.
constexpr std::uint8_t guard_value = 0xF5;
constexpr std::uint8_t poison_value = 0xDF;
// A large step or alignment can leave far more room than is worth watching.
constexpr std::size_t longest_guard = 4 * kib;

std::string_view describe_place(Finding::Kind fault) noexcept {
  if (fault == Finding::Kind::underrun) return "before the start of";
  return fault == Finding::Kind::overrun ? "past the end of" : "after the free of";
}

}  // namespace

Patterns guards_of(const GuardedBlock& block) {
  const std::size_t front = std::min(block.data.begin - block.whole.begin, longest_guard);
  const std::size_t back = std::min(block.whole.end - block.data.end, longest_guard);
  Patterns guards{{{block.data.begin - front, block.data.begin}, guard_value, Finding::Kind::underrun},
                  {{block.data.end, block.data.end + back}, guard_value, Finding::Kind::overrun}};
  std::erase_if(guards, [](const Pattern& each) { return each.bytes.bytes() == 0; });
  return guards;
}

Patterns poison_of(const GuardedBlock& block, std::size_t most) {
  const auto poison = [](Address begin, Address end) {
    return Pattern{{begin, end}, poison_value, Finding::Kind::use_after_free};
  };
  const auto [begin, end] = block.data;
  if (end - begin <= most) return {poison(begin, end)};
  if (most < 2) return {};
  return {poison(begin, begin + most / 2), poison(end - most / 2, end)};
}

std::size_t total_bytes(const Patterns& patterns) noexcept {
  std::size_t bytes = 0;
  for (const Pattern& each : patterns) bytes += each.bytes.bytes();
  return bytes;
}

std::optional<Misuse> find_damage(const Pattern& pattern, const std::uint8_t* seen, const BlockFacts& block) {
  const std::size_t bytes = pattern.bytes.bytes();
  if (seen[0] == pattern.value && std::memcmp(seen, seen + 1, bytes - 1) == 0) return std::nullopt;
  std::size_t changed = 0;
  std::ptrdiff_t first = 0;
  std::ptrdiff_t last = 0;
  for (std::size_t index = 0; index < bytes; ++index) {
    if (seen[index] == pattern.value) continue;
    last = static_cast<std::ptrdiff_t>(pattern.bytes.begin + index - block.data.begin);
    if (changed++ == 0) first = last;
  }
  const std::string offsets = changed == 1 ? text("offset {}", first) : text("offsets {} to {}", first, last);
  return Misuse{pattern.fault, block,
                text("{} byte{} written {} {}, at {}", changed, changed == 1 ? " was" : "s were",
                     describe_place(pattern.fault), describe(block), offsets)};
}

}  // namespace forebay::detail
