#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <new>

#include "fork.hpp"

namespace forebay::detail {

/// The process-wide `T`. It is never destroyed, so static destructors and other threads may use it at exit.
/// It is in static storage, since its first user may be a call that must not fail. `T`'s constructor must not
/// fork.
template <class T>
[[nodiscard]] T& immortal() {
  static constinit std::atomic<T*> published;
  if (T* const made = published.load(std::memory_order_acquire)) [[likely]] {
    return *made;
  }
  // A forked child would wait forever on the guard of a static that another thread was initialising.
  const ForkInhibitor whole;
  alignas(T) static std::array<std::byte, sizeof(T)> storage;
  static T* const instance = new (storage.data()) T{};
  published.store(instance, std::memory_order_release);
  return *instance;
}

}  // namespace forebay::detail
