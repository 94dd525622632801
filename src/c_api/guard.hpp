#pragma once

#include <forebay/forebay.h>

#include <forebay/buffer.hpp>
#include <forebay/device.hpp>
#include <forebay/handle.hpp>
#include <forebay/stream.hpp>

#include <string_view>

// What every C entry point shares.
namespace forebay::detail {

/// Inside a catch block: stores the exception's message as the thread's last error, and returns its status.
[[nodiscard]] forebay_status status_of_current_exception() noexcept;

template <class Action>
[[gnu::always_inline]] inline forebay_status guarded(const Action& action) noexcept {
  try {
    action();
    return FOREBAY_OK;
  } catch (...) {
    return status_of_current_exception();
  }
}

[[noreturn]] void fail_null_argument(std::string_view name);

template <class T>
[[nodiscard]] T* required(T* argument, std::string_view name) {
  if (argument == nullptr) fail_null_argument(name);
  return argument;
}

/// Stores what `compute` returns. A failure leaves null or 0 there.
template <class T, class Compute>
[[gnu::always_inline]] inline forebay_status produce(T* out, const Compute& compute) noexcept {
  return guarded([&]() __attribute__((always_inline)) {
    *required(out, "out") = T{};
    *out = compute();
  });
}

/// Gives the caller a reference of its own.
template <class CountedHandle>
[[nodiscard]] auto* hand_over(const CountedHandle& handle) noexcept {
  retain(handle.c_handle());
  return handle.c_handle();
}

[[nodiscard]] inline std::string_view text_or_empty(const char* text) noexcept {
  return text != nullptr ? text : "";
}

/// Null is the default device.
[[nodiscard]] inline Device device_or_default(const char* name) {
  return name != nullptr ? Device{name} : Device{};
}

/// Null is the default stream of the default device.
[[nodiscard]] inline Stream stream_or_default(forebay_stream* stream) {
  return stream != nullptr ? Stream{stream} : Device{}.default_stream();
}

}  // namespace forebay::detail
