#pragma once

#include <CL/cl_icd.h>

#include <cstring>
#include <memory>
#include <new>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "../../src/base/immortal.hpp"

namespace forebay::pipes {

using Dispatch = cl_icd_dispatch;

/// The next layer, or the driver. Set once, before any other call.
inline Dispatch next{};

using detail::immortal;

struct Failure {
  cl_int status;
};

inline void check(cl_int status) {
  if (status != CL_SUCCESS) throw Failure{status};
}

inline void require(bool condition, cl_int status) {
  if (!condition) throw Failure{status};
}

/// Calls a function that creates an object and reports through its last argument.
auto create(auto function, auto... arguments) {
  cl_int status = CL_SUCCESS;
  auto* const object = function(arguments..., &status);
  check(status);
  return object;
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

/// The answer of a clGet...Info function, which takes `arguments` and then the three for the result.
template <class T>
T query(auto function, auto... arguments) {
  T value{};
  if constexpr (requires { value.resize(0); }) {
    std::size_t bytes = 0;
    check(function(arguments..., 0, nullptr, &bytes));
    value.resize(bytes / sizeof(typename T::value_type));  // NOLINT(bugprone-sizeof-expression)
    if (bytes != 0) check(function(arguments..., bytes, value.data(), nullptr));
    if constexpr (std::is_same_v<T, std::string>) value.resize(std::strlen(value.c_str()));
  } else {
    check(function(arguments..., sizeof(T), &value, nullptr));  // NOLINT(bugprone-sizeof-expression)
  }
  return value;
}

/// The last three arguments of a clGet...Info function.
struct Answer {
  std::size_t capacity;
  void* destination;
  std::size_t* size;

  cl_int bytes(const void* data, std::size_t count) const {
    if (destination != nullptr && capacity < count) return CL_INVALID_VALUE;
    if (destination != nullptr && count != 0) std::memcpy(destination, data, count);
    if (size != nullptr) *size = count;
    return CL_SUCCESS;
  }

  [[nodiscard]] cl_int text(const std::string& value) const { return bytes(value.c_str(), value.size() + 1); }

  template <class T>
  [[nodiscard]] cl_int value(std::type_identity_t<T> item) const {
    return bytes(&item, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  }

  template <class T>
  [[nodiscard]] cl_int list(const std::vector<T>& items) const {
    return bytes(items.data(), items.size() * sizeof(T));
  }
};

/// What an entry point gives for a failure: the status, or null with the status in its last argument.
template <class Result, class... Arguments>
Result fail_with(cl_int status, [[maybe_unused]] Arguments... arguments) {
  if constexpr (std::is_same_v<Result, cl_int>) {
    return status;
  } else {
    cl_int* const out = std::get<sizeof...(Arguments) - 1>(std::tuple{arguments...});
    if (out != nullptr) *out = status;
    return nullptr;
  }
}

template <auto function>
struct Guarded;

template <class Result, class... Arguments, Result (*function)(Arguments...)>
struct Guarded<function> {
  static Result call(Arguments... arguments) noexcept {
    try {
      return function(arguments...);
    } catch (const Failure& failure) {
      return fail_with<Result>(failure.status, arguments...);
    } catch (const std::bad_alloc&) {
      return fail_with<Result>(CL_OUT_OF_HOST_MEMORY, arguments...);
    } catch (const std::exception&) {
      return fail_with<Result>(CL_OUT_OF_RESOURCES, arguments...);
    }
  }
};

/// `function` as an entry point, which lets no exception out.
template <auto function>
inline constexpr auto entry = &Guarded<function>::call;

inline void report(cl_int* out, cl_int status) {
  if (out != nullptr) *out = status;
}

}  // namespace forebay::pipes
