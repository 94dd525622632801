// The module forebay._plugin_core, which _plugin_core.pyi lists.
#include <dlfcn.h>
#include <nanobind/stl/optional.h>

#include <array>
#include <cstring>
#include <optional>

#include "binding.hpp"
#include "plugins.h"

namespace forebay::plugins {
namespace {

/// A message may be cut in the middle of a character.
nb::object decoded(const char* message) {
  return nb::steal(PyUnicode_DecodeUTF8(message, static_cast<Py_ssize_t>(std::strlen(message)), "replace"));
}

nb::tuple failures() {
  std::array<char, 2048> message{};
  const std::uint64_t count = forebay_plugin_failures(message.data(), message.size());
  return nb::make_tuple(count, decoded(message.data()));
}

/// The shim stays loaded, and the result installs it.
nb::object load_shim(const nb::bytes& path) {
  void* const shim = dlopen(path.c_str(), RTLD_NOW);
  void* const entry = shim != nullptr ? dlsym(shim, "forebay_install") : nullptr;
  if (entry == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread
    PyErr_SetObject(PyExc_OSError, decoded(dlerror()).ptr());
    nb::raise_python_error();
  }
  return nb::cpp_function([entry] { return reinterpret_cast<bool (*)()>(entry)(); }, unlocked);
}

void bind_recording(nb::module_& module) {
  module.def("start_labels", [](unsigned long version, const nb::bytes& rules) {
    return forebay_plugin_start_labels(version, rules.c_str());
  });
  module.def("stop_labels", forebay_plugin_stop_labels, unlocked);
  module.def("use_modules", [](nb::handle module_call, nb::handle inspect, nb::handle set_compiler) {
    forebay_plugin_use_modules(module_call.inc_ref().ptr(), inspect.inc_ref().ptr(),
                               set_compiler.inc_ref().ptr());
  });
  module.def("take_wishes", forebay_plugin_take_wishes);
  module.def(
      "name_module",
      [](Address key, const std::optional<nb::bytes>& name) {
        const char* const text = name ? name->c_str() : nullptr;
        const Unlocked waiting;
        forebay_plugin_name_module(pointer_at(key), text);
      },
      nb::arg(), nb::arg().none());
  module.def(
      "tag",
      [](Address tags, std::size_t count) {
        return forebay_plugin_tag(pointer_at<std::uint64_t>(tags), count);
      },
      unlocked);
  module.def("note_outside", [](const char* device, int role, std::uint64_t bytes, const nb::bytes& file) {
    const char* const path = file.c_str();
    const Unlocked waiting;
    forebay_plugin_note_outside(device, role, bytes, path);
  });
}

void bind_plugins(nb::module_& module) {
  module.def("failures", failures);
  module.def("has_cuda_driver", [] { return dlopen("libcuda.so.1", RTLD_NOW) != nullptr; });
  module.def("load_shim", load_shim);
  module.def("host_use", [](Address pool) { forebay_plugin_host_use(pointer_at<forebay_pool>(pool)); });
  module.def("hide_from_collector", [](nb::handle object) { PyObject_GC_UnTrack(object.ptr()); });
  bind_recording(module);
  bind_arrow(module);
  bind_cuda(module);
  bind_numpy(module);
  bind_opencl(module);
}

}  // namespace

}  // namespace forebay::plugins

// NOLINTNEXTLINE: the macro is nanobind's
NB_MODULE(_plugin_core, module) {
  forebay::plugins::bind_plugins(module);
}
