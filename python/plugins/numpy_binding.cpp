// Installs NumPy's handler through NumPy's table of C functions, so that building needs no NumPy.
#include <new>

#include "binding.hpp"
#include "plugins.h"

namespace forebay::plugins {
namespace {

/// Indices in that table, which are fixed within an ABI version.
enum NumpyEntry : std::size_t { abi_version = 0, feature_version = 211, default_handler = 306 };

void* numpy_entry(const nb::capsule& api, NumpyEntry entry) {
  return static_cast<void**>(api.data())[entry];
}

bool numpy_has_handlers(const nb::capsule& api) {
  constexpr unsigned newest_abi = 0x02000000;
  constexpr unsigned first_features_with_handlers = 0x0F;
  const auto number = [&](NumpyEntry entry) {
    return reinterpret_cast<unsigned (*)()>(numpy_entry(api, entry))();
  };
  return number(abi_version) <= newest_abi && number(feature_version) >= first_features_with_handlers;
}

// PyDataMem_SetHandler would reach only this thread's context. Every other one uses the default handler.
void install_numpy(const nb::capsule& api, Address pool, bool huge_pages, nb::handle read_switch) {
  PyObject* const capsule = *static_cast<PyObject**>(numpy_entry(api, default_handler));
  const void* const previous = PyCapsule_GetPointer(capsule, "mem_handler");
  const PyCFunction reader = read_switch.is_none() ? nullptr : PyCFunction_GetFunction(read_switch.ptr());
  if (PyErr_Occurred() != nullptr) nb::raise_python_error();
  void* const handler = forebay_plugin_numpy_handler(pointer_at<forebay_pool>(pool), previous, huge_pages,
                                                     reinterpret_cast<void*>(reader));
  if (handler == nullptr) throw std::bad_alloc{};
  PyCapsule_SetPointer(capsule, handler);
}

}  // namespace

void bind_numpy(nb::module_& module) {
  module.def("numpy_has_handlers", numpy_has_handlers);
  module.def("install_numpy", install_numpy, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace forebay::plugins
