#pragma once

namespace forebay::detail {

/// The process's one `T`. It is never destroyed, so static destructors and other threads may use it at exit.
template <class T>
[[nodiscard]] T& immortal() {
  static T* const instance = new T{};
  return *instance;
}

}  // namespace forebay::detail
