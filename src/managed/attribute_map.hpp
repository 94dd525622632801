#pragma once

#include <forebay/managed.hpp>

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/run_map.hpp"
#include "device/device_state.hpp"

namespace forebay::detail::paging {

using managed::Advice;

/// The N of a device's name, or `host_id`.
[[nodiscard]] std::int32_t id_of(const Device& device);
/// By rising number, with the host last.
void sort_for_answer(std::vector<Device>& devices);

struct PageAttributes {
  bool read_mostly{};
  bool coarse{};
  DeviceState* preferred{};
  DeviceState* last_prefetch{};
  std::vector<DeviceState*> accessed_by{};  ///< Sorted, so that equal sets are equal.

  [[nodiscard]] bool is_accessed_by(const DeviceState& device) const noexcept {
    return std::find(accessed_by.begin(), accessed_by.end(), &device) != accessed_by.end();
  }
  friend bool operator==(const PageAttributes&, const PageAttributes&) = default;
};

/// One allocation's advice. Thread-safe, with a lock of its own so that queries never wait for a migration.
class AttributeMap {
 public:
  using Run = RunMap<PageAttributes>::Run;

  explicit AttributeMap(std::size_t bytes) : runs_{bytes} {}

  /// `device` is not null for an advice that names one.
  void advise(Span span, Advice advice, DeviceState* device);
  void note_prefetch(Span span, DeviceState& target);

  [[nodiscard]] Run at(std::size_t offset) const;
  [[nodiscard]] std::vector<Run> in(Span span) const;
  [[nodiscard]] managed::Attributes common_to(Span span) const;

 private:
  mutable std::mutex mutex_;
  RunMap<PageAttributes> runs_;
};

}  // namespace forebay::detail::paging
