#pragma once

#include <chrono>
#include <mutex>
#include <vector>

#include "check/quarantine.hpp"
#include "pool/checker.hpp"

namespace forebay::detail {

/// Joins one pool to the ledger, and to a quarantine of its own.
class BlockChecker final : public PoolChecker {
 public:
  explicit BlockChecker(PoolState& pool);

  void on_allocation(const GuardedBlock& block, StreamState& stream,
                     const Position& position) noexcept override;
  void on_hand_over(const Timeline& from, const Timeline& to) noexcept override;
  void before_use(Address address, StreamState& stream) noexcept override;
  void before_free(Address address, StreamState& stream) noexcept override;
  void on_refused_free(Address address) noexcept override;
  void on_delay(Address base, std::vector<Mark> marks, StreamState* stream,
                const Position& position) noexcept override;

  [[nodiscard]] std::vector<Mark> pending_marks() override;
  void flush_quarantine(bool may_call_driver) noexcept override;
  [[nodiscard]] std::vector<Mark> before_close() override;
  void before_release() noexcept override;
  void before_fork() noexcept override { mutex_.lock(); }
  void after_fork() noexcept override { mutex_.unlock(); }

  /// Acts on the work that has finished.
  void catch_up() noexcept;
  /// Inspects all of the pool's blocks, waiting for the work on them until the deadline at most.
  void inspect(std::chrono::steady_clock::time_point deadline) noexcept;

 private:
  [[nodiscard]] bool driver_is_usable() const noexcept;
  /// Runs `action` under the mutex, and returns true. It returns false if the memory has been released, or if
  /// a callback cannot get the mutex.
  template <class Action>
  bool exclusively(const Action& action) noexcept;
  void write_guards(CheckedBlock& block, StreamState& stream, Timeline& timeline);
  [[nodiscard]] const Timeline* reuser(const Position& position) const noexcept;

  PoolState& pool_;
  Ledger& ledger_;
  Probe probe_;
  // Held across driver calls, but never across a wait for a user's stream.
  std::mutex mutex_;
  Quarantine quarantine_;
  bool released_{};
  const std::uint32_t depth_ = fork_depth();
};

}  // namespace forebay::detail
