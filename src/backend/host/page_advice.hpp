#pragma once

#include <cstddef>
#include <map>

#include "base/fork_safe_mutex.hpp"
#include "base/span.hpp"

namespace forebay::detail {

/// Gives the kernel advice on huge pages, and remembers where. Each run with advice of its own is a kernel
/// mapping, so there is a budget of runs. Thread-safe. It must never be destroyed.
class PageAdvice {
 public:
  /// With 0, it never advises.
  explicit PageAdvice(std::size_t max_runs) noexcept : max_runs_{max_runs} {}

  /// Asks for huge pages wholly inside committed memory, if the budget has room.
  void advise(Span memory) noexcept;
  /// Takes that back from every page that the memory overlaps. Past the budget, it does so for whole runs.
  void withdraw(Span memory) noexcept;
  /// Whether any of the pages has had advice since it was committed, and so may be a huge one.
  [[nodiscard]] bool was_given(Span pages) noexcept;
  /// Call it before the pages are decommitted.
  void forget(Span pages) noexcept;

 private:
  struct Run {
    Address end{};
    bool huge{};  ///< False if withdrawn: the kernel cannot be told to go back to having no advice.
  };
  using Runs = std::map<Address, Run>;

  [[nodiscard]] Runs::iterator first_ending_after(Address address) noexcept;
  void give(Span pages, bool huge) noexcept;
  void erase(Span pages) noexcept;

  std::size_t max_runs_;
  Runs runs_;
  ForkSafeMutex mutex_{ForkStage::backends};
};

}  // namespace forebay::detail
