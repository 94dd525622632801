#pragma once

#include <forebay/managed.hpp>

#include <cstdint>
#include <string>

#include "support/checks.hpp"

namespace forebay::test {

inline constexpr std::size_t small_page = managed::page_bytes;

/// A managed allocation that is freed with the test.
class Managed {
 public:
  Managed(std::size_t size, const Device& device, const managed::Options& options = {})
      : data{static_cast<std::uint8_t*>(managed::allocate(size, device, options))}, bytes{size} {}
  Managed(const Managed&) = delete;
  Managed& operator=(const Managed&) = delete;
  ~Managed() { managed::free(data); }

  [[nodiscard]] std::uint8_t* page(std::size_t number) const { return data + number * small_page; }
  [[nodiscard]] managed::Stats stats() const { return managed::stats(data); }

  /// A load that the compiler must make.
  [[nodiscard]] std::uint8_t read(std::size_t at) const {
    return *static_cast<volatile std::uint8_t*>(data + at);
  }
  void write(std::size_t at, std::uint8_t value) const {
    *static_cast<volatile std::uint8_t*>(data + at) = value;
  }

  std::uint8_t* const data;
  const std::size_t bytes;
};

/// Whether every page of the range is in exactly these places.
[[nodiscard]] inline testing::AssertionResult is_on(const void* data, std::size_t bytes,
                                                    const std::vector<Device>& places) {
  for (const managed::Residence& run : managed::residence(data, bytes)) {
    if (run.copies == places) continue;
    std::string names;
    for (const Device& each : run.copies) names += " " + each.name();
    return testing::AssertionFailure()
           << "the pages from offset " << run.offset << " are on {" << names << " }";
  }
  return testing::AssertionSuccess();
}

}  // namespace forebay::test
