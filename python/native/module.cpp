#include <forebay/version.hpp>

#include <forebay/check.hpp>
#include <forebay/error.hpp>
#include <forebay/size.hpp>
#include <forebay/trace.hpp>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <system_error>

#include "base/borrowed_labels.hpp"
#include "binding.hpp"
#include "device/embedder.hpp"
#include "trace/origins.hpp"
#include "trace/output_file.hpp"

namespace forebay::python {
namespace {

/// What a Python function raised, if that is nested in the error; else null.
nb::object cause_of(const Error& error) {
  try {
    std::rethrow_if_nested(error);
  } catch (const PythonException& raised) {
    return nb::borrow(raised.exception());
  } catch (...) {  // NOLINT(bugprone-empty-catch): the message has all there is to say of a native one
  }
  return {};
}

void raise(nb::handle exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

void raise(nb::handle from_native, const Error& error, const nb::object& figures) {
  const nb::bytes message{error.what(), std::strlen(error.what())};
  const nb::object exception = nb::steal(
      call_here(from_native.ptr(), nb::make_tuple(static_cast<int>(error.code()), message, figures).ptr()));
  if (!exception.is_valid()) return;
  if (nb::object cause = cause_of(error)) PyException_SetCause(exception.ptr(), cause.release().ptr());
  raise(exception);
}

void translate(const std::exception_ptr& thrown, void* from_native) {
  // What a signal handler has raised is the cause of the failure.
  if (Py_MakePendingCalls() != 0) return;
  try {
    std::rethrow_exception(thrown);
  } catch (const PythonException& raised) {
    raise(raised.exception());
  } catch (const OutOfMemory& error) {
    const OutOfMemory::Figures& had = error.figures();
    raise(static_cast<PyObject*>(from_native), error,
          nb::make_tuple(had.requested_bytes, had.limit_bytes, had.in_use_bytes, had.reserved_bytes));
  } catch (const Error& error) {
    raise(static_cast<PyObject*>(from_native), error, nb::none());
  }
}

// The function is never dropped, since errors are raised while the interpreter shuts down too.
void translate_errors_by(nb::handle from_native) {
  nb::register_exception_translator(translate, from_native.inc_ref().ptr());
}

// Paths are bytes, since they need not be UTF-8.
nb::bytes path_of_trace() {
  const std::string path = [] {
    const WithoutGil unlocked;
    return trace_path();
  }();
  return nb::bytes{path.data(), path.size()};
}

std::string string_of(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

nb::bytes start_recording_in(const nb::bytes& path, bool force) {
  std::string text = string_of(path);
  {
    const WithoutGil unlocked;
    text = detail::start_recording(text, force);
  }
  return nb::bytes{text.data(), text.size()};
}

void write_state_to(const HeldPool& pool, const nb::bytes& path, bool force) {
  const std::string text = string_of(path);
  const WithoutGil unlocked;
  write_state(*pool, text, force);
}

/// The system's refusal is an `OSError`, as from Python's own files.
void write_page(const nb::bytes& path, const nb::bytes& page, bool force, const nb::list& inputs) {
  detail::Output output{.path = string_of(path), .kind = detail::OutputKind::page, .force = force};
  for (const nb::handle each : inputs) output.inputs.push_back(string_of(nb::cast<nb::bytes>(each)));
  const std::string_view text{page.c_str(), page.size()};
  try {
    const WithoutGil unlocked;
    detail::OutputFile{output}.replace_with(text);
  } catch (const detail::OutputRefused& refusal) {
    throw Error{ErrorCode::invalid_argument,
                "cannot save the report as '" + output.path + "': " + refusal.with_advice("force=True")};
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, output.path.c_str());
    throw nb::python_error{};
  }
}

// Only the C library knows the program's status, and by then Python has flushed the program's files.
void require_whole_recording() {
  on_exit(
      [](int status, void* /*unused*/) {
        if (status != 0 || !detail::recording_has_stopped()) return;
        std::fputs("forebay: the recording is not whole; make room for it, or record elsewhere\n", stderr);
        std::fflush(nullptr);
        _exit(2);
      },
      nullptr);
}

void bind_traces(nb::module_& module) {
  module.def("mark_step", mark_step, no_gil)
      .def("flush_trace", flush_trace, no_gil)
      .def("require_whole_recording", require_whole_recording)
      .def("start_recording", start_recording_in)
      .def("stop_recording", detail::stop_recording, no_gil)
      .def("trace_path", path_of_trace)
      .def("trace_has_allocations", trace_has_allocations, no_gil)
      .def("write_page", write_page)
      .def("write_state", write_state_to);
}

auto list_findings() {
  const detail::BorrowedLabels borrowed;
  std::vector<std::tuple<int, std::string, Size, std::string>> list;
  for (const Finding& each : take_findings()) {
    list.emplace_back(static_cast<int>(each.kind), each.label, each.bytes, each.report);
  }
  return list;
}

void bind(nb::module_& module) {
  // What daemon threads and other libraries' tensors hold at exit is no fault.
  nb::set_leak_warnings(false);
  embed_library();
  // The interpreter's native frames tell nothing.
  detail::set_origin_source(nullptr);

  module.attr("version") = forebay::version();
  module.def("translate_errors_by", translate_errors_by);
  module.def("call_last_at_exit", [](nb::handle finish) { guard_exit(finish.ptr()); });
  module.def("warn_of_unreported_failures", detail::warn_of_unreported_failures, no_gil);
  module.def("parse_size", parse_size).def("format_size", format_size);
  module.def("keep_for_ever", [](nb::handle anything) { anything.inc_ref(); });
  module.def("checking", checking, no_gil).def("take_findings", list_findings, no_gil);
  module.def("suppressed_errors", suppressed_errors);
  bind_devices(module);
  bind_work(module);
  bind_pools(module);
  bind_elastic(module);
  bind_exports(module);
  bind_workspaces(module);
  bind_managed(module);
  bind_pipes(module);
  bind_traces(module);
}

}  // namespace
}  // namespace forebay::python

// NOLINTNEXTLINE: the macro is nanobind's
NB_MODULE(_core, module) {
  forebay::python::bind(module);
}
