#pragma once

#include <mutex>

#include "base/fork.hpp"

namespace forebay::detail {

/// A mutex that `fork` takes at its stage, so that a child never inherits it locked. It must never be
/// destroyed. While it is held, only locks of a later stage may be taken. So one of the stage `innermost` is
/// a leaf lock, which even a stream callback may take.
class ForkSafeMutex final : ForkParticipant {
 public:
  explicit ForkSafeMutex(ForkStage stage) noexcept { register_for_fork(stage); }

  void lock() { mutex_.lock(); }
  [[nodiscard]] bool try_lock() noexcept { return mutex_.try_lock(); }
  void unlock() noexcept { mutex_.unlock(); }

 private:
  void before_fork() noexcept override { lock(); }
  void after_fork(bool /*in_child*/) noexcept override { unlock(); }

  std::mutex mutex_;
};

}  // namespace forebay::detail
