#pragma once

#include <forebay/detail/framework.hpp>
#include <forebay/pool.hpp>

#include <atomic>
#include <map>
#include <memory>
#include <unordered_map>

#include "base/locked.hpp"
#include "pool/pool_state.hpp"

namespace forebay::detail::framework {

struct Home : std::enable_shared_from_this<Home> {
  Home(Stream ordering, void* native, bool is_mortal) noexcept
      : stream{std::move(ordering)}, handle{native}, mortal{is_mortal} {}

  /// The legacy default stream, or one that stands for any. Neither can be captured.
  [[nodiscard]] bool is_default() const noexcept { return handle == nullptr; }
  /// What the driver says of it. The native stream must still exist.
  [[nodiscard]] CaptureStatus capture_status() const {
    return is_default() ? CaptureStatus{} : state_of(stream).device().backend().capture_status(handle);
  }

  const Stream stream;
  void* const handle;
  /// Or else it lasts as long as its `SharedPool`.
  const bool mortal;
  bool any{};
};

/// What the frameworks on one pool have in common: their streams, and the sum of their limits.
class SharedPool {
 public:
  explicit SharedPool(forebay_pool* pool);

  [[nodiscard]] PoolState& state() const noexcept { return state_of(pool_); }
  [[nodiscard]] Home& home_of(void* handle);
  [[nodiscard]] std::shared_ptr<Home> new_home(void* handle, bool mortal) const;
  [[nodiscard]] Home& any_stream() const noexcept { return *any_; }
  /// The work that a barrier taken from now on would cover.
  [[nodiscard]] Mark all_work() const noexcept { return Mark::now(*state_of(any_->stream).plain_timeline()); }

  /// The calling thread's, which lasts as long as the pool. Null if it has none, and for pinned memory.
  [[nodiscard]] GroupState* current_group() const;

  /// Sets one framework's share of the pool's ceiling. A framework with no limit lifts the ceiling, and one
  /// that needs nothing passes 0.
  void set_share(const void* framework, std::size_t bytes);

 private:
  const Pool pool_;
  const std::shared_ptr<Home> any_;
  Mutex homes_mutex_;
  std::unordered_map<std::uintptr_t, std::shared_ptr<Home>> homes_ FOREBAY_GUARDED_BY(homes_mutex_);
  Mutex shares_mutex_;
  std::map<const void*, std::size_t> shares_ FOREBAY_GUARDED_BY(shares_mutex_);
  std::size_t ceiling_ FOREBAY_GUARDED_BY(shares_mutex_){SIZE_MAX};
};

}  // namespace forebay::detail::framework
