#pragma once

#include <forebay/device.hpp>

#include <atomic>
#include <cstddef>

namespace forebay::detail {

/// Accounts for a device's committed memory, whether or not it has been touched. Thread-safe.
class Capacity {
 public:
  explicit Capacity(std::size_t total) noexcept : total_{total}, free_{total} {}

  [[nodiscard]] std::size_t total() const noexcept { return total_; }
  [[nodiscard]] MemoryInfo info() const noexcept { return {total_, free_.load()}; }

  /// Takes `bytes` if they are free and `obtain` then succeeds. Returns its result, or else an empty one.
  template <class Obtain>
  [[nodiscard]] auto take(std::size_t bytes, Obtain obtain) -> decltype(obtain()) {
    std::size_t free = free_.load();
    do {
      if (free < bytes) return {};
    } while (!free_.compare_exchange_weak(free, free - bytes));
    try {
      const auto result = obtain();
      if (!result) give_back(bytes);
      return result;
    } catch (...) {
      give_back(bytes);
      throw;
    }
  }

  void give_back(std::size_t bytes) noexcept { free_ += bytes; }

 private:
  std::size_t total_;
  std::atomic<std::size_t> free_;
};

}  // namespace forebay::detail
