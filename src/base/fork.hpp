#pragma once

#include <forebay/export.h>
#include <cstdint>

namespace forebay::detail {

/// Participants stop in this order and resume in the reverse, which is also the order in which locks nest.
enum class ForkStage : std::uint8_t { devices, pools, streams, addresses, backends, threads, innermost };

/// Process-wide state that a forked child goes on using, and so must not be copied half changed.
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

/// No fork happens during its life. Its thread may hold and take any lock, and may nest another.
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
