#include "device/embedder.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "backend/backend.hpp"
#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "device/registry.hpp"

namespace forebay::detail {
namespace {

// A pause is a small share of the wait so far, which bounds what polling adds to it. A sleep overshoots by
// the kernel's timer slack, so the shortest pauses only yield.
constexpr int pauses_in_a_wait = 32;
constexpr std::chrono::nanoseconds shortest_sleep = std::chrono::microseconds{16};
constexpr std::chrono::nanoseconds longest_sleep = std::chrono::milliseconds{1};

std::atomic<Embedder*> chosen_embedder;

}  // namespace

void set_embedder(Embedder& embedder) noexcept {
  chosen_embedder.store(&embedder, std::memory_order_release);
}

bool has_embedder() noexcept {
  return chosen_embedder.load(std::memory_order_acquire) != nullptr;
}

Embedder& embedder() noexcept {
  Embedder* const chosen = chosen_embedder.load(std::memory_order_acquire);
  return chosen != nullptr ? *chosen : immortal<Embedder>();
}

void suppress_embedders_error(const char* function) noexcept {
  note_suppressed_error(function);
}

void warn_of_unreported_failures() {
  for (DeviceState* device : opened_devices()) {
    while (const auto failure = device->take_callback_failure()) {
      warn(text("{}, and no synchronize reported it", failure->what()));
    }
  }
}

// By polling, since no driver's wait has a time-out or ends at a signal.
void await_event(BackendEvent& event) {
  if (Embedder& interpreter = embedder(); interpreter.interruptible()) {
    for (const auto began = std::chrono::steady_clock::now(); !event.done(); interpreter.check_signals()) {
      const std::chrono::nanoseconds pause = (std::chrono::steady_clock::now() - began) / pauses_in_a_wait;
      if (pause < shortest_sleep) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::min(pause, longest_sleep));
      }
    }
  }
  event.synchronize();
}

}  // namespace forebay::detail
