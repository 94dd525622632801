#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "base/bytes.hpp"
#include "base/labels.hpp"
#include "device/stream_state.hpp"
#include "pool/arena.hpp"

namespace forebay::detail {

class PoolState;

/// A block and the memory around it that is nobody else's.
struct GuardedBlock {
  Span whole;
  Span data;
  LabelId label{};
};

/// Checks the use of one pool's blocks. The pool leaves room for guards, and keeps each freed block from
/// reuse until the checker calls `Checking::end_delay`. It holds no lock during these calls.
class PoolChecker {
 public:
  virtual ~PoolChecker() = default;

  virtual void on_allocation(const GuardedBlock& block, StreamState& stream,
                             const Position& position) noexcept = 0;
  /// The stream of `to` has been made to wait for that of `from`, and takes its frees over.
  virtual void on_hand_over(const Timeline& from, const Timeline& to) noexcept = 0;
  /// These two come before the pool acts, with whatever address it was given. A free may be refused, or wait
  /// for an unlock.
  virtual void before_use(Address address, StreamState& stream) noexcept = 0;
  virtual void before_free(Address address, StreamState& stream) noexcept = 0;
  virtual void on_refused_free(Address address) noexcept = 0;
  /// The block is the checker's now, and others may have it after the marks. A free that an unlock completes
  /// has no stream and no position.
  virtual void on_delay(Address base, std::vector<Mark> marks, StreamState* stream,
                        const Position& position) noexcept = 0;

  /// The work that delayed blocks, and the checker's own reads, still wait for.
  [[nodiscard]] virtual std::vector<Mark> pending_marks() = 0;
  /// Ends every delay, without waiting for a stream.
  virtual void give_way(bool may_call_driver) noexcept = 0;
  /// The last handle has gone. Gives the work that the memory must outlast for the checker's sake.
  [[nodiscard]] virtual std::vector<Mark> before_close() = 0;
  /// All work is done, and the memory is about to go.
  virtual void before_release() noexcept = 0;

  /// Only for a pool that the child will use.
  virtual void before_fork() noexcept = 0;
  virtual void after_fork() noexcept = 0;
};

using CheckerFactory = std::unique_ptr<PoolChecker> (*)(PoolState& pool);
/// For the layer that has the checker, as the library is loaded.
void set_checker_factory(CheckerFactory factory) noexcept;
/// Only the pool's device and settings are ready. Throws `Error` if there is no factory.
[[nodiscard]] std::unique_ptr<PoolChecker> make_checker(PoolState& pool);

}  // namespace forebay::detail
