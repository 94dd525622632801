#pragma once

#include <forebay/export.h>
#include <cstdint>

namespace forebay::detail {

/// The order in which `fork` takes the participants' locks, and so the order in which locks may nest.
enum class ForkStage : std::uint8_t { devices, pools, streams, addresses, backends, threads, innermost };

/// Process-wide state that a forked child keeps using, so `fork` must not copy it in the middle of a change.
class ForkParticipant {
 public:
  /// Takes its locks.
  virtual void before_fork() noexcept = 0;
  /// Releases them. In the child, first forgets the parent's other threads.
  virtual void after_fork(bool in_child) noexcept = 0;

 protected:
  /// The object must never be destroyed.
  void register_for_fork(ForkStage stage) noexcept;
  ~ForkParticipant() = default;

 private:
  friend struct ForkHandlers;
  ForkParticipant* next_{};
};

/// Blocks `fork` on all threads while it lives. Its thread may hold or take any lock, and inhibitors may
/// nest.
class FOREBAY_API ForkInhibitor {
 public:
  ForkInhibitor() noexcept;
  ForkInhibitor(const ForkInhibitor&) = delete;
  ForkInhibitor& operator=(const ForkInhibitor&) = delete;
  ~ForkInhibitor();
};

/// How many forks lie between this process and the one that loaded the library.
[[nodiscard]] std::uint32_t fork_depth() noexcept;

}  // namespace forebay::detail
