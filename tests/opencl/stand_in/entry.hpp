#pragma once

#include "driver.hpp"

// What the stand-in's entry points share.
namespace stand_in {

/// For calls that no real driver fails when their arguments are right.
inline cl_int certain(const std::function<void(Driver&)>& body) {
  const std::lock_guard lock{driver().mutex};
  ++driver().calls;
  try {
    body(driver());
    return CL_SUCCESS;
  } catch (const Failure& failure) {
    return failure.status;
  }
}

/// For calls that `fail_call` counts.
inline cl_int fallible(const char* name, const std::function<void(Driver&)>& body) {
  return certain([&](Driver& state) {
    if (state.calls_to_failure != 0 && --state.calls_to_failure == 0) {
      state.failed_call = name;
      throw Failure{state.planned_failure};
    }
    body(state);
  });
}

template <class Handle>
Handle create(const char* name, cl_int* status, const std::function<std::shared_ptr<Object>(Driver&)>& make) {
  Handle handle = nullptr;
  const cl_int outcome = fallible(name, [&](Driver& state) { handle = state.hand_out<Handle>(make(state)); });
  if (status != nullptr) *status = outcome;
  return handle;
}

}  // namespace stand_in
