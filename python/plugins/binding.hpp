#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>

#include "../native/interpreter.hpp"

// What the parts of the module forebay._plugin_core share. Addresses cross into Python as numbers.
namespace forebay::plugins {

namespace nb = nanobind;

using Address = std::uintptr_t;

/// Releases the GIL, which the calling thread must hold. A driver may wait for a callback that needs it.
class Unlocked {
 public:
  Unlocked() noexcept = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    python::sleep_if_ended([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_{PyEval_SaveThread()};
};

inline constexpr nb::call_guard<Unlocked> unlocked;

template <class T = void>
[[nodiscard]] T* pointer_at(Address address) noexcept {
  return reinterpret_cast<T*>(address);
}

[[nodiscard]] inline Address address_of(const void* pointer) noexcept {
  return reinterpret_cast<Address>(pointer);
}

void bind_arrow(nb::module_& module);
void bind_cuda(nb::module_& module);
void bind_numpy(nb::module_& module);
void bind_opencl(nb::module_& module);

}  // namespace forebay::plugins
