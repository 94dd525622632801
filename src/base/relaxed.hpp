#pragma once

namespace forebay::detail {

/// A value with one writer at a time, which other threads may read with relaxed ordering. Unlike
/// `std::atomic` it is trivial, so it can be in a union, and `+=` is a plain load and store.
template <class T>
struct Relaxed {
  T value;

  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for a T
  operator T() const noexcept {
    // The forms that end in _n take no scoped enumeration under Clang.
    T seen;
    __atomic_load(&value, &seen, __ATOMIC_RELAXED);
    return seen;
  }
  Relaxed& operator=(T replacement) noexcept {
    __atomic_store(&value, &replacement, __ATOMIC_RELAXED);
    return *this;
  }
  T operator->() const noexcept { return *this; }
  void operator+=(T amount) noexcept { *this = *this + amount; }
  void operator-=(T amount) noexcept { *this = *this - amount; }
};

}  // namespace forebay::detail
