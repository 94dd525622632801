#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "base/bytes.hpp"
#include "base/labels.hpp"

// How a higher layer hears what pools do.
namespace forebay::detail {

class PoolState;

/// 0 is the default stream of the pool's device. A stream's number may pass to a later stream.
using StreamNumber = std::uint32_t;

/// Hears one pool. Every call is made under that pool's lock, so they come in the order of the events.
class PoolObserver {
 public:
  virtual ~PoolObserver() = default;

  /// Before any of the next four, and before the change that it reports.
  virtual void before_change() noexcept = 0;
  virtual void on_allocation(Address address, std::size_t bytes, std::size_t alignment, LabelId label,
                             StreamNumber stream) noexcept = 0;
  virtual void on_free(Address address, std::size_t bytes, StreamNumber stream) noexcept = 0;
  virtual void on_use(Address address, StreamNumber stream) noexcept = 0;
  virtual void on_failure(std::size_t bytes, LabelId label, StreamNumber stream) noexcept = 0;
  /// An allocation or a free is part of a graph, which keeps the block's memory.
  virtual void on_capture() noexcept = 0;
  virtual void on_reserved(std::size_t bytes) noexcept = 0;
  virtual void on_limit(std::optional<std::size_t> bytes) noexcept = 0;
  /// Memory has left the device or come back: `what` is "spill", "spilled", "sleep" or "wake", as
  /// docs/recording.md has them.
  virtual void on_elastic(std::string_view /*what*/, std::size_t /*bytes*/,
                          std::string_view /*label*/) noexcept {}
  /// The pool ends, and its live blocks with it.
  virtual void on_close() noexcept = 0;
};

/// A pool's observer. It may come at any time, under the pool's lock, and then stays.
class ObserverSlot {
 public:
  ObserverSlot& operator=(std::unique_ptr<PoolObserver> observer) noexcept {
    if (owned_) return *this;
    owned_ = std::move(observer);
    published_.store(owned_.get(), std::memory_order_release);
    return *this;
  }
  [[nodiscard]] PoolObserver* get() const noexcept { return published_.load(std::memory_order_acquire); }
  PoolObserver* operator->() const noexcept { return get(); }
  explicit operator bool() const noexcept { return get() != nullptr; }

 private:
  std::atomic<PoolObserver*> published_{};
  std::unique_ptr<PoolObserver> owned_;
};

/// Hears of every pool, with no lock held.
class PoolsObserver {
 public:
  /// Null if there is nothing to hear. What it throws fails the pool's creation.
  [[nodiscard]] virtual std::unique_ptr<PoolObserver> on_creation(PoolState& pool) = 0;
  virtual void on_out_of_memory(PoolState& pool, std::size_t bytes, LabelId label) noexcept = 0;

 protected:
  ~PoolsObserver() = default;
};

/// Call it as the library is loaded. The observer is never destroyed.
void set_pools_observer(PoolsObserver& observer) noexcept;
/// Until then, one that does nothing.
[[nodiscard]] PoolsObserver& pools_observer() noexcept;

}  // namespace forebay::detail
