#pragma once

#include <cstdint>
#include <iterator>
#include <map>

namespace forebay::cli {

/// Address ranges that do not overlap. Neighbours are not merged, since each is a segment of its own.
class AddressSet {
 public:
  void add(std::uint64_t start, std::uint64_t end) {
    remove(start, end);
    if (start < end) ends_[start] = end;
  }

  void remove(std::uint64_t start, std::uint64_t end) {
    if (start >= end) return;
    split(start);
    split(end);
    ends_.erase(ends_.lower_bound(start), ends_.lower_bound(end));
  }

  /// Each range's end, by its start.
  [[nodiscard]] const std::map<std::uint64_t, std::uint64_t>& ranges() const { return ends_; }

 private:
  void split(std::uint64_t address) {
    const auto after = ends_.lower_bound(address);
    if (after == ends_.begin() || std::prev(after)->second <= address) return;
    const auto around = std::prev(after);
    ends_.emplace_hint(after, address, around->second);
    around->second = address;
  }

  std::map<std::uint64_t, std::uint64_t> ends_;
};

}  // namespace forebay::cli
