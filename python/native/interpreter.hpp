#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

#include <forebay/error.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

// The rule of this extension: libforebay is never entered with the GIL. Almost any call of it can wait for a
// stream, and the stream may be waiting for the GIL to run a Python function.
namespace forebay::python {

/// Before 3.14, Python ends a thread that wants the GIL during shutdown with pthread_exit. Unwinding through
/// a destructor or a driver would abort the process, so the thread sleeps instead, as in later versions.
template <class Work>
void sleep_if_ended(const Work& work) {
  try {
    work();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

/// Calls Python code from a thread that has the GIL. Null, with the error set, if it raises.
[[nodiscard]] inline PyObject* call_here(PyObject* function, PyObject* arguments) {
  PyObject* result = nullptr;
  sleep_if_ended([&] { result = PyObject_CallObject(function, arguments); });
  return result;
}

/// Unlike PyGILState_Check, this is right after finalisation and beside subinterpreters.
[[nodiscard]] bool has_gil() noexcept;

/// Runs `work` with the GIL, unless the interpreter is going or gone. `work` must have no destructors.
bool with_gil(const std::function<void()>& work);

/// Lets go of the GIL while it lives, if this thread has it.
class WithoutGil {
 public:
  WithoutGil() noexcept;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  /// Never returns on a daemon thread once the interpreter is shutting down.
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

/// A reference to a Python object that any thread may copy and drop, with or without the GIL. Once the
/// interpreter is shutting down, dropping it leaks the object.
using SharedObject = std::shared_ptr<PyObject>;
/// Needs the GIL.
[[nodiscard]] SharedObject share(PyObject* object);

/// What a Python function raised, on its way through the library. Its text is the exception's `repr`.
class PythonException : public Error {
 public:
  PythonException(const std::string& description, SharedObject exception)
      : Error{ErrorCode::callback, description}, exception_{std::move(exception)} {}

  [[nodiscard]] PyObject* exception() const noexcept { return exception_.get(); }

 private:
  SharedObject exception_;
};

/// Calls a Python function with one argument or none, from any thread, and gives the truth of its result.
/// Throws `PythonException`, or `Error` if the interpreter is shutting down.
bool call(const SharedObject& function, std::optional<std::size_t> argument = {});

/// Arranges that `finish` runs after the last `atexit` function, and that other threads then stop entering
/// the interpreter. Needs the GIL.
void guard_exit(PyObject* finish);

}  // namespace forebay::python
