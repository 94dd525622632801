#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <new>

#include "fork.hpp"

namespace forebay::detail {

/// The process's one `T`. It is never destroyed, so static destructors and other threads may use it at exit.
/// It is not on the heap, since the first to need it may be a call that cannot fail. `T`'s constructor must
/// not fork.
template <class T>
[[nodiscard]] T& immortal() {
  static constinit std::atomic<T*> published;
  if (T* const made = published.load(std::memory_order_acquire)) [[likely]] {
    return *made;
  }
  // A child would wait for ever on the guard of a static that another thread was making.
  const ForkInhibitor whole;
  alignas(T) static std::array<std::byte, sizeof(T)> storage;
  static T* const instance = new (storage.data()) T{};
  published.store(instance, std::memory_order_release);
  return *instance;
}

}  // namespace forebay::detail
