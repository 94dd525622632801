#pragma once

#include <array>
#include <cstddef>
#include <new>

namespace forebay::detail {

/// The process's one `T`. It is never destroyed, so static destructors and other threads may use it at exit.
/// It is not on the heap, since the first to need it may be a call that cannot fail.
template <class T>
[[nodiscard]] T& immortal() {
  alignas(T) static std::array<std::byte, sizeof(T)> storage;
  static T* const instance = new (storage.data()) T{};
  return *instance;
}

}  // namespace forebay::detail
