#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "support/checks.hpp"

namespace forebay::test {

/// Where a conformance test runs.
struct Target {
  std::string device;
  Strategy strategy = Strategy::heap;
  MemoryKind memory = MemoryKind::device;
  std::string name;
};

inline void PrintTo(const Target& target, std::ostream* out) {
  *out << target.name;
}

/// One for each name in `FOREBAY_TEST_DEVICES`, which has commas between. Besides devices, it may name
/// `sim_strict` and `sim_segments` (no virtual memory). By default: those two, `host` and `sim`.
[[nodiscard]] std::vector<Target> device_targets();
/// For each of those devices: a heap pool, an exact pool and a heap pool of pinned memory.
[[nodiscard]] std::vector<Target> pool_targets();

[[nodiscard]] Device open_device(const std::string& name);

/// Gives a test a device, two streams on it and a pool, which must be valid at the end.
class Conformance : public testing::TestWithParam<Target> {
 public:
  void TearDown() override;

  [[nodiscard]] PoolOptions with_target(PoolOptions options) const;
  /// Replaces `pool`.
  void use_pool(const PoolOptions& options) { pool = Pool{device, with_target(options)}; }

  [[nodiscard]] bool is_exact() const { return GetParam().strategy == Strategy::exact; }
  [[nodiscard]] bool is_host() const { return device == Device{"host"}; }
  /// The CPU writes such memory outside stream order, so only the host can wait for its reuse.
  [[nodiscard]] bool cpu_written() const { return is_host() || GetParam().memory == MemoryKind::pinned; }
  [[nodiscard]] bool pages_move() const {
    return !is_exact() && GetParam().memory == MemoryKind::device && device.abilities().virtual_memory;
  }
  [[nodiscard]] std::size_t in_use() const { return pool.stats().in_use_bytes; }
  [[nodiscard]] std::size_t reserved() const { return pool.stats().reserved_bytes; }

  /// Allocates until the pool refuses.
  [[nodiscard]] std::vector<void*> exhaust(std::size_t bytes_each, const Stream& on) const;
  void free_all(const std::vector<void*>& blocks, const Stream& on) const;

  Device device = open_device(GetParam().device);
  Stream stream{device};
  Stream other{device};
  Pool pool{device, with_target({})};
};

[[nodiscard]] inline std::string target_name(const testing::TestParamInfo<Target>& info) {
  return info.param.name;
}

}  // namespace forebay::test

/// Declares a suite whose `TEST_P`s run on each of `targets`.
#define CONFORMANCE_SUITE(Name, targets)     \
  using Name = ::forebay::test::Conformance; \
  INSTANTIATE_TEST_SUITE_P(, Name, ::testing::ValuesIn(targets), ::forebay::test::target_name)
