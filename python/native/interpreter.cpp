#include "interpreter.hpp"

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <string>
#include <thread>
#include <utility>

#include "signals.hpp"

namespace forebay::python {
namespace {

namespace nb = nanobind;

// A thread that is still in Python at exit, as after Ctrl-C, gets this long. After that it is like a daemon.
constexpr std::chrono::seconds grace{1};

struct Gate {
  std::atomic<bool> exiting;
  std::atomic<bool> closed;
  std::atomic<int> visitors;
};

Gate& gate() noexcept {
  static Gate only;
  return only;
}

void close_gate(void* finish) noexcept {
  // Also reached by atexit._clear(), which multiprocessing calls in a new child.
  if (!gate().exiting) return;
  const nb::handle function{static_cast<PyObject*>(finish)};
  if (!nb::steal(call_here(function.ptr(), nullptr)).is_valid()) PyErr_WriteUnraisable(function.ptr());
  gate().closed = true;
  const WithoutGil unlocked;
  const auto deadline = std::chrono::steady_clock::now() + grace;
  while (gate().visitors > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
}

SharedObject take_over(PyObject* reference) {
  return {reference, [](PyObject* last) { with_gil([last] { Py_DECREF(last); }); }};
}

/// The exception that is set, with its traceback.
PyObject* take_exception() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  if (traceback != nullptr) PyException_SetTraceback(value, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return value;
}

void describe_exception(PyObject* exception, std::string& description) {
  PyObject* const text = PyObject_Repr(exception);
  PyObject* const bytes =
      text != nullptr ? PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace") : nullptr;
  PyErr_Clear();
  description = bytes != nullptr ? PyBytes_AsString(bytes) : "a Python exception whose repr failed";
  Py_XDECREF(text);
  Py_XDECREF(bytes);
}

}  // namespace

bool has_gil() noexcept {
#if PY_VERSION_HEX >= 0x030D0000
  const PyThreadState* const running = PyThreadState_GetUnchecked();
#else
  const PyThreadState* const running = _PyThreadState_UncheckedGet();
#endif
  return running != nullptr && running == PyGILState_GetThisThreadState();
}

bool with_gil(const std::function<void()>& work) {
  ++gate().visitors;
  // A thread that Python knows is safe for as long as Python knows it.
  const bool admitted = !gate().closed || PyGILState_GetThisThreadState() != nullptr;
  if (admitted) {
    // A destructor that `work` runs is no part of the call that may be interrupted.
    Interruptibly* const outer = std::exchange(Interruptibly::current, nullptr);
    sleep_if_ended([&] {
      const PyGILState_STATE before = PyGILState_Ensure();
      work();
      PyGILState_Release(before);
    });
    Interruptibly::current = outer;
  }
  --gate().visitors;
  return admitted;
}

WithoutGil::WithoutGil() noexcept : state_{has_gil() ? PyEval_SaveThread() : nullptr} {}

WithoutGil::~WithoutGil() {
  if (state_ != nullptr) sleep_if_ended([this] { PyEval_RestoreThread(state_); });
}

SharedObject share(PyObject* object) {
  return take_over(Py_NewRef(object));
}

bool call(const SharedObject& function, std::optional<std::size_t> argument) {
  int truth = -1;
  PyObject* raised = nullptr;
  std::string description;
  const bool ran = with_gil([&] {
    PyObject* const result =
        argument ? PyObject_CallFunction(function.get(), "K", static_cast<unsigned long long>(*argument))
                 : PyObject_CallNoArgs(function.get());
    if (result != nullptr) truth = PyObject_IsTrue(result);
    if (truth < 0) describe_exception(raised = take_exception(), description);
    Py_XDECREF(result);
  });
  if (!ran) {
    throw Error{ErrorCode::callback,
                "a Python function was not run, because the interpreter is shutting down"};
  }
  if (raised != nullptr) throw PythonException{description, take_over(raised)};
  return truth != 0;
}

void guard_exit(PyObject* finish) {
  // atexit drops its arguments once every function has run, so those registered earlier can still use
  // streams.
  const nb::object note_exit = nb::cpp_function([](nb::handle /*closer*/) { gate().exiting = true; });
  nb::module_::import_("atexit").attr("register")(note_exit, nb::capsule{Py_NewRef(finish), close_gate});
  pthread_atfork(nullptr, nullptr, [] { gate().visitors = 0; });
}

}  // namespace forebay::python
