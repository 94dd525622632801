// The two protocols that need C: Python's buffers, and DLPack's capsules. _view.py decides what they say.
#include <array>
#include <memory>

#include "binding.hpp"
#include "dlpack.hpp"

namespace forebay::python {
namespace {

using Extents = std::vector<std::int64_t>;

struct BufferLayout {
  nb::object keeper;
  Address data{};
  Py_ssize_t item_bytes{};
  std::string format;
  std::vector<Py_ssize_t> shape;
  std::vector<Py_ssize_t> strides;
  bool read_only{};
};

std::unique_ptr<BufferLayout> layout_of(nb::handle exporter) {
  const nb::object fields = nb::steal(call_here(exporter.attr("_export_buffer").ptr(), nullptr));
  if (!fields.is_valid()) throw nb::python_error{};
  return std::make_unique<BufferLayout>(
      BufferLayout{fields[0], nb::cast<Address>(fields[1]), nb::cast<Py_ssize_t>(fields[2]),
                   nb::cast<std::string>(fields[3]), nb::cast<std::vector<Py_ssize_t>>(fields[4]),
                   nb::cast<std::vector<Py_ssize_t>>(fields[5]), nb::cast<bool>(fields[6])});
}

bool asks_for(int flags, int wish) noexcept {
  return (flags & wish) == wish;
}

void describe(Py_buffer& view, BufferLayout& layout, int flags) {
  // Consumers take a null address for a failure, even with no bytes.
  static std::max_align_t nothing;
  view = {};
  view.buf = layout.data != 0 ? pointer(layout.data) : &nothing;
  view.len = view.itemsize = layout.item_bytes;
  for (const Py_ssize_t extent : layout.shape) view.len *= extent;
  view.readonly = layout.read_only ? 1 : 0;
  view.ndim = static_cast<int>(layout.shape.size());
  view.shape = layout.shape.data();
  view.strides = layout.strides.data();

  if (layout.read_only && asks_for(flags, PyBUF_WRITABLE)) throw nb::buffer_error("this view is read-only");
  const bool needs_c = !asks_for(flags, PyBUF_STRIDES) || asks_for(flags, PyBUF_C_CONTIGUOUS);
  if ((needs_c && PyBuffer_IsContiguous(&view, 'C') == 0) ||
      (asks_for(flags, PyBUF_F_CONTIGUOUS) && PyBuffer_IsContiguous(&view, 'F') == 0)) {
    throw nb::buffer_error("this view's elements are not in the order that was asked for");
  }
  if (asks_for(flags, PyBUF_FORMAT)) view.format = layout.format.data();
  if (!asks_for(flags, PyBUF_STRIDES)) view.strides = nullptr;
  if (!asks_for(flags, PyBUF_ND)) {
    view.ndim = 1;
    view.shape = nullptr;
  }
}

int get_buffer(PyObject* exporter, Py_buffer* view, int flags) {
  view->obj = nullptr;
  try {
    std::unique_ptr<BufferLayout> layout = layout_of(exporter);
    describe(*view, *layout, flags);
    view->internal = layout.release();
    view->obj = Py_NewRef(exporter);
    return 0;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_BufferError, error.what());
  }
  return -1;
}

void release_buffer(PyObject* /*exporter*/, Py_buffer* view) {
  const std::unique_ptr<BufferLayout> layout{static_cast<BufferLayout*>(view->internal)};
  sleep_if_ended([&] { Py_DECREF(layout->keeper.release().ptr()); });
}

/// Before 3.12 a class in Python can have the buffer protocol only from a base such as this.
nb::object make_exporter_class() {
  static std::array<PyType_Slot, 3> slots{{{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                           {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
                                           {0, nullptr}}};
  static PyType_Spec spec{"forebay._core.Exporter", sizeof(PyObject), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  nb::object made = nb::steal(PyType_FromSpec(&spec));
  if (!made.is_valid()) throw nb::python_error{};
  return made;
}

/// The address of a contiguous memoryview's first byte.
Address address_of_bytes(nb::handle view) {
  if (!PyMemoryView_Check(view.ptr())) throw nb::type_error("expected a memoryview");
  return address(PyMemoryView_GET_BUFFER(view.ptr())->buf);
}

template <class Tensor>
struct Shared {
  Tensor tensor{};
  Extents shape;
  Extents strides;
  SharedObject keeper;
};

template <class Tensor>
void drop_unused(PyObject* capsule) {
  // A consumer renames the capsule, and then calls the deleter itself.
  if (PyCapsule_IsValid(capsule, Tensor::capsule_name) == 0) return;
  const nb::error_scope pending;
  auto* const tensor = static_cast<Tensor*>(PyCapsule_GetPointer(capsule, Tensor::capsule_name));
  tensor->deleter(tensor);
}

template <class Tensor>
nb::object make_capsule(Tensor tensor, Extents shape, Extents strides, nb::handle keeper) {
  auto shared = std::make_unique<Shared<Tensor>>(
      Shared<Tensor>{tensor, std::move(shape), std::move(strides), share(keeper.ptr())});
  shared->tensor.layout.rank = static_cast<std::int32_t>(shared->shape.size());
  shared->tensor.layout.shape = shared->shape.data();
  shared->tensor.layout.strides = shared->strides.data();
  shared->tensor.context = shared.get();
  shared->tensor.deleter = [](Tensor* self) { delete static_cast<Shared<Tensor>*>(self->context); };
  nb::object capsule = nb::steal(PyCapsule_New(&shared->tensor, Tensor::capsule_name, drop_unused<Tensor>));
  if (!capsule.is_valid()) throw nb::python_error{};
  static_cast<void>(shared.release());  // NOLINT(bugprone-unused-return-value): the deleter has it
  return capsule;
}

/// With flags it is the versioned form.
nb::object dlpack_capsule(nb::handle keeper, Address data, std::tuple<std::int32_t, std::int32_t> device,
                          std::tuple<std::uint8_t, std::uint8_t> type, Extents shape, Extents strides,
                          std::optional<std::uint64_t> flags) {
  const dlpack::Layout layout{.data = pointer(data),
                              .device_type = std::get<0>(device),
                              .device_number = std::get<1>(device),
                              .type_code = std::get<0>(type),
                              .type_bits = std::get<1>(type)};
  if (!flags)
    return make_capsule(dlpack::Tensor{.layout = layout}, std::move(shape), std::move(strides), keeper);
  return make_capsule(dlpack::VersionedTensor{.flags = *flags, .layout = layout}, std::move(shape),
                      std::move(strides), keeper);
}

}  // namespace

void bind_exports(nb::module_& module) {
  module.attr("Exporter") = make_exporter_class();
  module.def("address_of_bytes", address_of_bytes);
  module.def("dlpack_capsule", dlpack_capsule, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg().none());
}

}  // namespace forebay::python
