#pragma once

#include <forebay/check.hpp>

#include <cstddef>
#include <string>
#include <vector>

#include "check/stack.hpp"
#include "pool/checker.hpp"

namespace forebay::detail {

class DeviceState;

/// What a report says of a block.
struct BlockFacts : GuardedBlock {
  const PoolChecker* checker{};  ///< Only to tell one pool's from another's.
  const DeviceState* device{};
  bool pinned{};
  const Stack* allocated{};
  const Stack* freed{};
  HeldLabel held_label{label};  ///< Facts outlast their block.
};

/// As in: "halo" (1000 bytes at 0x7f3c52a1fc00 on sim:0).
[[nodiscard]] std::string describe(const BlockFacts& block);

/// A finding whose stacks have not been symbolised yet. Making one takes no lock.
struct Misuse {
  Finding::Kind kind{};
  BlockFacts block;
  std::string what;
  std::vector<Site> sites{};  ///< Shown before those of the block.
};

/// Prints and keeps a finding, unless the same code has made the same one since they were last taken. No
/// lock of the stage `innermost` may be held.
void report(const Misuse& fault) noexcept;
void report(const std::vector<Misuse>& faults) noexcept;
/// Keeps one that its caller has printed.
void keep_leak(Finding leak);

[[nodiscard]] std::vector<Finding> take_reported();
/// The number of untaken findings that should fail the program, repeats included.
[[nodiscard]] std::size_t count_failures() noexcept;

}  // namespace forebay::detail
