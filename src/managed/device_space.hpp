#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <set>

#include "base/run_map.hpp"
#include "device/address_map.hpp"
#include "device/device_state.hpp"

namespace forebay::detail::paging {

/// One lock covers the residence of every allocation, since making room for one moves the pages of others. It
/// is held across the pager's own transfers, which wait for nothing else, and never while managed memory is
/// touched through its view or an allocation is destroyed.
struct Pager {
  std::mutex mutex;
  std::condition_variable changed;  ///< A scope started or closed, or work ended.
  const std::uint32_t made_at_depth = fork_depth();

  /// Throws `Error` in the child of a process that had used it.
  [[nodiscard]] static std::unique_lock<std::mutex> lock();
  static void wait(std::unique_lock<std::mutex>& held);
  /// False if the time ran out.
  [[nodiscard]] static bool wait_until(std::unique_lock<std::mutex>& held,
                                       std::chrono::steady_clock::time_point deadline);
  static void notify() noexcept;
};

struct Claim;
class DeviceSpace;
class Window;

/// The allocation that a window belongs to.
class WindowOwner {
 public:
  enum class Usage : std::uint8_t { no_pages, pages, preferred_pages };

  [[nodiscard]] virtual Usage usage_of(const Window& window) const = 0;
  /// Writes back the pages that have no other copy, and forgets the window.
  virtual void vacate(Window& window) = 0;

 protected:
  ~WindowOwner() = default;
};

/// One driver allocation, with room for a span of one managed allocation. Windows may overlap, and each page
/// is valid in any number of them.
class Window final : public AddressOwner {
 public:
  Window(DeviceSpace& in, WindowOwner& of, Span pages, void* start) noexcept;

  [[nodiscard]] Operand operand(std::size_t offset) const noexcept {
    return {pointer_to(address + (offset - span.begin)), &device.backend(), MemoryKind::device};
  }
  [[nodiscard]] FoundBlock find(Address /*address*/) const noexcept override {
    return {address, span.bytes()};
  }
  [[nodiscard]] std::shared_ptr<BlockKeeper> keeper() const noexcept override { return nullptr; }

  DeviceSpace& space;
  WindowOwner& owner;
  const Span span;
  const Address address;
  std::size_t claims{};       ///< It is not evicted while there are any.
  std::size_t open_claims{};  ///< Those whose scope has not closed, so that waiting may never end them.
  std::list<Window>::iterator position;
};

/// The managed pages on one device. It is never destroyed. All but `evict_some` need the pager's lock.
class DeviceSpace final : Evictor {
 public:
  [[nodiscard]] static DeviceSpace& of(DeviceState& device);
  explicit DeviceSpace(DeviceState& device);

  [[nodiscard]] DeviceState& device() const noexcept { return device_; }
  [[nodiscard]] bool host_accessible() const noexcept { return memory_.abilities().host_accessible; }
  /// The most that managed pages could ever take.
  [[nodiscard]] std::size_t capacity() const noexcept {
    return limit_.value_or(memory_.abilities().largest_allocation);
  }
  void set_limit(std::optional<std::size_t> bytes);

  /// Which windows count as room.
  enum class Evictable : std::uint8_t { unclaimed, after_queued_work };
  /// The largest window, up to `wanted` bytes, that evictions would allow.
  [[nodiscard]] std::size_t room(std::size_t wanted, Evictable evictable);
  /// Evicts what it must; null if that is not enough.
  [[nodiscard]] Window* open(WindowOwner& owner, Span span);
  /// Makes it the last to be evicted.
  void touch(Window& window) noexcept { windows_.splice(windows_.end(), windows_, window.position); }
  void close(Window& window) noexcept;
  [[nodiscard]] bool has_work_in_flight() const noexcept;
  [[noreturn]] void fail_to_fit(std::size_t bytes, std::string_view allocation);

  // These return when the work is done. An operand is this device's memory or the host's.
  void transfer(const Operand& to, const Operand& from, std::size_t bytes);
  void zero(const Operand& to, std::size_t bytes);

  std::set<const Claim*> claims;  ///< On any of its windows.

 private:
  [[nodiscard]] bool evict_some() noexcept override;
  [[nodiscard]] bool evict_one();
  [[nodiscard]] bool take_from_pools();
  [[nodiscard]] std::size_t pinned_bytes(Evictable evictable) const noexcept;
  [[nodiscard]] NativeStream queue();
  void complete(const std::function<void()>& enqueue);

  DeviceState& device_;
  MemorySource& memory_;
  std::optional<std::size_t> limit_;
  std::optional<NativeStream> queue_;  ///< Private to the pager, so that no user's work can delay a transfer.
  std::list<Window> windows_;          ///< Least recently used first.
  std::size_t held_bytes_{};
};

}  // namespace forebay::detail::paging
