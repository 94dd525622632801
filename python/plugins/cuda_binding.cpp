// The allocators on CUDA, for Python.
#include <memory>

#include "binding.hpp"
#include "cuda_allocator.hpp"
#include "plugins_cuda.hpp"
#include "request.hpp"

namespace forebay::plugins {
namespace {

/// None, a handle, or an object with the `__cuda_stream__` protocol.
CudaAllocator::NativeStream native_stream(nb::handle stream) {
  if (stream.is_none()) return {};
  Address handle = 0;
  if (PyLong_Check(stream.ptr())) {
    if (nb::try_cast(stream, handle)) return pointer_at(handle);
  } else {
    static PyObject* const protocol = PyUnicode_InternFromString("__cuda_stream__");
    const nb::object answer = nb::steal(PyObject_CallMethodObjArgs(stream.ptr(), protocol, nullptr));
    if (answer.is_valid()) {
      if (nb::try_cast(answer[1], handle)) return pointer_at(handle);
    } else if (PyErr_ExceptionMatches(PyExc_AttributeError) == 0) {
      nb::raise_python_error();
    }
    PyErr_Clear();
  }
  throw nb::type_error("a stream must be None, a cudaStream_t as a number, or have __cuda_stream__()");
}

Address allocate_block(CudaAllocator& allocator, std::size_t bytes, nb::handle stream) {
  const CudaAllocator::NativeStream native = native_stream(stream);
  if (bytes == 0) return 0;
  const Unlocked waiting;
  return address_of(allocator.allocate(bytes, native));
}

void free_block(CudaAllocator& allocator, Address block, std::size_t /*bytes*/, nb::handle stream) {
  const CudaAllocator::NativeStream native = native_stream(stream);
  const Unlocked waiting;
  allocator.free(pointer_at(block), native);
}

framework::Allocator& cupy_on(int device) {
  return allocator_of(device, Library::cupy);
}

/// One of CuPy's streams, which may be destroyed before its blocks are freed. Unless it is the caller's
/// `own`, whose end the caller will see, it stands for all streams that have had the handle.
class CupyStream {
 public:
  CupyStream(int device, Address handle, bool own)
      : device_{device},
        own_{own ? cupy_on(device).new_home(pointer_at(handle)) : nullptr},
        home_{own ? *own_ : cupy_on(device).home_of(pointer_at(handle))} {}
  CupyStream(const CupyStream&) = delete;
  CupyStream& operator=(const CupyStream&) = delete;
  ~CupyStream() {
    const Unlocked waiting;
    own_.reset();
  }

  [[nodiscard]] Address allocate(std::size_t bytes, bool capturing) const {
    prepare_thread(device_);
    return address_of(serve_or_throw(
        [&] { return cupy_on(device_).allocate(bytes, home_, {.may_be_captured = capturing}); }));
  }
  void begin_capture() const { cupy_on(device_).begin_capture(home_); }
  void end_capture() const { cupy_on(device_).end_capture(home_); }

  /// The block's reuse waits for `current` too, or for a barrier if that is null.
  static void free(int device, Address block, const CupyStream* current, bool may_be_captured) {
    framework::Allocator& allocator = cupy_on(device);
    allocator.free(pointer_at(block),
                   {.may_be_captured = may_be_captured,
                    .user = current != nullptr ? &current->home_ : &allocator.any_stream()});
  }

 private:
  int device_;
  std::shared_ptr<framework::Home> own_;
  framework::Home& home_;
};

std::size_t cupy_used_bytes(int device) {
  std::size_t bytes = 0;
  succeeds([&] { bytes = cupy_on(device).statistics().metrics[framework::allocated_bytes][0].current; });
  return bytes;
}

void bind_cupy(nb::module_& module) {
  nb::class_<CupyStream>{module, "CupyStream"}
      .def(nb::init<int, Address, bool>(), unlocked)
      .def("allocate", &CupyStream::allocate, unlocked)
      .def("begin_capture", &CupyStream::begin_capture, unlocked)
      .def("end_capture", &CupyStream::end_capture, unlocked);
  module.def("cupy_free", CupyStream::free, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), unlocked);
  module.def("cupy_free_all_blocks", [](int device) { cupy_on(device).empty_cache(nullptr); }, unlocked);
  module.def(
      "cupy_set_limit", [](int device, std::size_t bytes) { cupy_on(device).set_limit(bytes); }, unlocked);
  module.def("cupy_used_bytes", cupy_used_bytes, unlocked);
}

}  // namespace

void bind_cuda(nb::module_& module) {
  module.def(
      "cuda_use",
      [](int device, Address pool) {
        return forebay_plugin_cuda_use(device, pointer_at<forebay_pool>(pool));
      },
      unlocked);
  module.def("cuda_open", forebay_plugin_cuda_open, unlocked);
  module.def("cuda_is_used", forebay_plugin_cuda_is_used);
  module.def("cuda_pinned_device", forebay_plugin_cuda_pinned_device);
  module.def("admit_peers", admit_peers, unlocked);
  nb::class_<CudaAllocator>{module, "CudaAllocator"}
      .def(nb::init<int>())
      .def("allocate", allocate_block, nb::arg("size"), nb::arg("stream") = nb::none())
      .def("free", free_block, nb::arg("address"), nb::arg("size") = 0, nb::arg("stream") = nb::none())
      .def("available_bytes", &CudaAllocator::available_bytes, unlocked)
      .def_prop_ro("device", &CudaAllocator::device)
      .def_prop_ro("is_open", &CudaAllocator::is_open);
  bind_cupy(module);
}

}  // namespace forebay::plugins
