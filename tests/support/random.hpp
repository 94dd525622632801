#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iterator>

namespace forebay::test {

/// SplitMix64, so that a seed means the same under every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_{seed} {}

  [[nodiscard]] std::size_t below(std::size_t bound) {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return (bits ^ (bits >> 31)) % bound;
  }

  [[nodiscard]] bool one_in(std::size_t odds) { return below(odds) == 0; }

  /// From 1 to 2^`max_bits` + 1: each power of two is as likely, and sizes next to one are common.
  [[nodiscard]] std::size_t size(unsigned max_bits, unsigned min_bits = 2) {
    const std::size_t power = std::size_t{1} << (min_bits + below(max_bits - min_bits + 1));
    return one_in(4) ? power - 1 + below(3) : 1 + below(power);
  }

  template <class Choices>
  [[nodiscard]] auto& pick(Choices& choices) {
    return *std::next(std::begin(choices), static_cast<std::ptrdiff_t>(below(std::size(choices))));
  }

 private:
  std::uint64_t state_;
};

[[nodiscard]] inline std::uint64_t number_from_environment(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtoull(text, nullptr, 10) : otherwise;
}

/// Randomised tests use `seed_count` seeds from this one on, and name the seed when they fail.
[[nodiscard]] inline std::uint64_t first_seed() {
  return number_from_environment("FOREBAY_TEST_SEED", 1);
}

[[nodiscard]] inline std::uint64_t seed_count(std::uint64_t usual) {
  return number_from_environment("FOREBAY_TEST_SEEDS", usual);
}

}  // namespace forebay::test
