#include <forebay/forebay.h>

#include <forebay/error.hpp>
#include <forebay/size.hpp>

#include <cstring>
#include <exception>

#include "binding.hpp"

namespace forebay::python {
namespace {

void raise(const Error& error, const nb::object& figures) {
  const nb::bytes message{error.what(), std::strlen(error.what())};
  const nb::object exception = nb::module_::import_("forebay._errors")
                                   .attr("from_native")(static_cast<int>(error.code()), message, figures);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const OutOfMemory& error) {
    const OutOfMemory::Figures& figures = error.figures();
    raise(error, nb::make_tuple(figures.requested_bytes, figures.limit_bytes, figures.in_use_bytes,
                                figures.reserved_bytes));
  } catch (const Error& error) {
    raise(error, nb::none());
  }
}

void bind(nb::module_& module) {
  // What daemon threads and other libraries' tensors hold at exit is no fault.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  guard_exit();

  module.attr("version") = forebay_version();
  module.def("parse_size", parse_size).def("format_size", format_size);
  bind_devices(module);
  bind_pools(module);
}

}  // namespace
}  // namespace forebay::python

// NOLINTNEXTLINE: the macro is nanobind's
NB_MODULE(_core, module) {
  forebay::python::bind(module);
}
