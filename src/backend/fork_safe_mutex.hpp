#pragma once

#include <mutex>

#include "base/fork.hpp"

namespace forebay::detail {

/// Guards back-end state that a forked child goes on using. It must never be destroyed, and no other lock of
/// a back end may be taken while it is held.
class ForkSafeMutex final : ForkParticipant {
 public:
  ForkSafeMutex() noexcept { join_forks(ForkStage::backends); }

  void lock() { mutex_.lock(); }
  void unlock() noexcept { mutex_.unlock(); }

 private:
  void before_fork() noexcept override { lock(); }
  void after_fork(bool /*in_child*/) noexcept override { unlock(); }

  std::mutex mutex_;
};

}  // namespace forebay::detail
