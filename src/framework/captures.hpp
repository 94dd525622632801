#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "framework/shared_pool.hpp"

// The captures that the process's frameworks have announced. Every function is thread-safe.
namespace forebay::detail::framework {

class PrivatePools;

struct OpenCapture {
  std::shared_ptr<Home> home;
  /// The private pools that have a route for this capture, if there are any.
  std::weak_ptr<PrivatePools> routes;
  std::thread::id thread = std::this_thread::get_id();

  [[nodiscard]] DeviceState& device() const noexcept { return state_of(home->stream).device(); }
};

/// Between these two, no barrier is taken on the stream's device.
void announce_capture(Home& home, std::weak_ptr<PrivatePools> routes = {});
void withdraw_capture(const Home& home) noexcept;
[[nodiscard]] std::vector<OpenCapture> open_captures();

inline constinit std::atomic<std::uint64_t> captures_ended;

/// Waits a while for other threads' captures, on any device, since they hold back the barriers that would
/// free memory. False if there were none since `captures_ended` was `ended_before`, if this thread has one,
/// or if they outlast the wait.
[[nodiscard]] bool wait_for_other_captures(std::uint64_t ended_before);

}  // namespace forebay::detail::framework
