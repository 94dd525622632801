#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <forebay/pool.hpp>
#include <forebay/stream.hpp>

#include <cstdint>
#include <optional>
#include <utility>

#include "interpreter.hpp"
#include "signals.hpp"

// forebay._core is a plain mirror of the C++ API, and private: addresses are numbers, enumerations their
// values, and records tuples. The modules beside it give it Python's idiom. _core.pyi lists it.
namespace forebay::python {

namespace nb = nanobind;

/// A C++ object that Python owns. Its destructor may wait, so it runs without the GIL.
template <class T>
class Held {
 public:
  Held(T value) : value_{std::move(value)} {}  // NOLINT(google-explicit-constructor): results convert
  template <class... Arguments>
  explicit Held(std::in_place_t /*tag*/, Arguments&&... arguments)
      : value_{std::in_place, std::forward<Arguments>(arguments)...} {}
  Held(Held&& other) noexcept
    requires std::is_move_constructible_v<T>
      : value_{std::exchange(other.value_, std::nullopt)} {}
  Held& operator=(Held&&) = delete;
  ~Held() {
    if (!value_) return;
    const WithoutGil unlocked;
    close();
  }

  // NOLINTBEGIN(bugprone-unchecked-optional-access): only scopes are closed, and not used afterwards
  const T& operator*() const noexcept { return *value_; }
  const T* operator->() const noexcept { return &*value_; }
  // NOLINTEND(bugprone-unchecked-optional-access)
  void close() noexcept { value_.reset(); }

 private:
  std::optional<T> value_;
};

using Address = std::uintptr_t;
using Size = std::size_t;
using HeldStream = Held<Stream>;
using HeldPool = Held<Pool>;

/// Marks a function that enters libforebay. Its arguments and result must not be Python objects.
inline constexpr nb::call_guard<Interruptibly> no_gil;

[[nodiscard]] inline void* pointer(Address address) noexcept {
  return reinterpret_cast<void*>(address);
}

[[nodiscard]] inline Address address(const void* pointer) noexcept {
  return reinterpret_cast<Address>(pointer);
}

template <class Enum>
[[nodiscard]] std::optional<Enum> enum_if_given(std::optional<int> value) noexcept {
  return value ? std::optional{static_cast<Enum>(*value)} : std::nullopt;
}

/// A member function of `T`, as a method of `Held<T>`.
template <class T, class Result, class... Arguments>
[[nodiscard]] auto method(Result (T::*member)(Arguments...) const) {
  return [member](const Held<T>& self, Arguments... arguments) { return ((*self).*member)(arguments...); };
}

/// Binds a scope object, which Python ends with `close`. `make` constructs one in place.
template <class T, class Make>
nb::class_<Held<T>> bind_scope(nb::module_& module, const char* name, Make make) {
  return nb::class_<Held<T>>{module, name}
      .def("__init__", make, no_gil)
      .def("close", &Held<T>::close, nb::call_guard<WithoutGil>{});
}

void bind_devices(nb::module_& module);
void bind_work(nb::module_& module);
void bind_pools(nb::module_& module);
void bind_elastic(nb::module_& module);
void bind_exports(nb::module_& module);
void bind_workspaces(nb::module_& module);
void bind_managed(nb::module_& module);
void bind_pipes(nb::module_& module);

}  // namespace forebay::python
