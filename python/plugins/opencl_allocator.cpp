// PyOpenCL's allocator.
//
// An allocator is told of no queue, and a program may drop an array while any queue of the context still uses
// it. While the context has one in-order queue, later work follows earlier work, so a freed block is reused
// at once. Otherwise a free waits for a marker on every queue; _opencl_contexts.py keeps the list of those.
#include <nanobind/stl/string.h>

#include <forebay/opencl.hpp>
#include <forebay/pool.hpp>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "binding.hpp"
#include "request.hpp"

namespace forebay::plugins {
namespace {

/// Its blocks point to it, so Python must never destroy it. The GIL guards its members.
class OpenClAllocator {
 public:
  /// `wrap` makes a `pyopencl.Buffer` of a handle, `fail` raises PyOpenCL's error for a lack of memory, and
  /// `markers` gives a new event for each queue, or None if it cannot.
  OpenClAllocator(Address pool, nb::object wrap, nb::object fail, nb::object markers)
      : pool_{pointer_at<forebay_pool>(pool)},
        wrap_{std::move(wrap)},
        fail_{std::move(fail)},
        markers_{std::move(markers)} {}

  nb::object allocate(std::size_t bytes) {
    if (bytes == 0) return nb::none();
    trim_now_and_then(bytes);
    void* const block = take(bytes);
    const nb::object owner = own(block);
    if (gate_) {
      // The pool may have made its stream wait for the block's last user, and the program's queues do not.
      const Unlocked waiting;
      stream_.synchronize();
    }
    // Under `Strategy::exact` a block starts its buffer, in checked mode too.
    nb::object buffer = wrap_(address_of(opencl::locate(block).buffer));
    nb::setattr(buffer, owner_name_, owner);
    return buffer;
  }

  /// From now on, frees wait for every queue. Returns whether an earlier one did not.
  bool expect_many_queues() {
    if (!gate_) gate_.emplace(pool_.device());
    return has_freed_;
  }

  /// Makes every later free wait for what the queues have now.
  [[nodiscard]] bool pass_markers() {
    const nb::object events = markers_();
    if (events.is_none() || !gate_) return false;
    for (const nb::handle each : events)
      gate_->wait(opencl::wrap(pointer_at<_cl_event>(nb::cast<Address>(each.attr("int_ptr")))));
    return true;
  }

  /// Lets go of the present context, in which no block may be live. Returns whether it serves the new one.
  [[nodiscard]] bool move_to(Address context) {
    const Unlocked waiting;
    pool_.collect();
    gate_.reset();
    has_freed_ = false;
    return detail::rewrap_context(pool_.device(), pointer_at<_cl_context>(context));
  }

 private:
  // A buffer serves only its own size, so a program whose sizes keep changing would fill the device.
  void trim_now_and_then(std::size_t bytes) {
    constexpr std::size_t slack = std::size_t{64} << 20;
    since_trim_ += std::min(bytes, slack);
    if (since_trim_ < slack / 4) return;
    since_trim_ = 0;
    const Unlocked waiting;
    const PoolStats stats = pool_.stats();
    if (stats.reserved_bytes > 2 * stats.peak_in_use_bytes + slack) pool_.collect();
  }

  [[nodiscard]] void* take(std::size_t bytes) const {
    try {
      return serve_or_throw([&] { return pool_.allocate(bytes, stream_); });
    } catch (const OutOfMemory& error) {
      fail_(nb::bytes{error.what()});
      throw;
    }
  }

  /// An object that frees the block when it dies.
  nb::object own(void* block) {
    PyObject* const capsule = PyCapsule_New(block, nullptr, [](PyObject* dying) {
      static_cast<OpenClAllocator*>(PyCapsule_GetContext(dying))->free(PyCapsule_GetPointer(dying, nullptr));
    });
    if (capsule == nullptr) {
      free(block);
      nb::raise_python_error();
    }
    PyCapsule_SetContext(capsule, this);
    return nb::steal(capsule);
  }

  // If the queues cannot be waited for, a leak is the safe outcome.
  void free(void* block) noexcept {
    const auto after_every_queue = [&] {
      const nb::error_scope unwinding;
      if (Py_IsInitialized() == 0 || !pass_markers()) return;
      record_use(block, *gate_);
      pool_.free(block, stream_);
    };
    if (gate_) {
      python::sleep_if_ended([&] { attempt(after_every_queue); });
    } else {
      has_freed_ = true;
      succeeds([&] { pool_.free(block, stream_); });
    }
  }

  /// Like `succeeds`, for Python code, which a daemon thread may never return from.
  template <class Action>
  static void attempt(const Action& action) {
    try {
      action();
    } catch (const std::exception& error) {
      suppress(error, {}, "the free of a PyOpenCL buffer");
    }
  }

  Pool pool_;
  /// No work of the program's runs on this.
  Stream stream_{pool_.device().default_stream()};
  /// Waits for the markers. Empty while the context has one in-order queue.
  std::optional<Stream> gate_;
  bool has_freed_{};
  std::size_t since_trim_{};
  nb::object wrap_;
  nb::object fail_;
  nb::object markers_;
  nb::object owner_name_{nb::steal(PyUnicode_InternFromString("_forebay_block"))};
};

std::string wrap_context(Address context, Address device) {
  return opencl::wrap(pointer_at<_cl_context>(context), pointer_at<_cl_device_id>(device)).name();
}

std::size_t requested_bytes(const nb::capsule& owner) {
  return find_unlabelled(owner.data()).value().bytes;
}

/// nanobind's shortcut for calling a class goes to the C++ constructor, past a replaced `__init__`.
void disable_vectorcall(const nb::type_object& type) {
  const Py_ssize_t offset = Py_TYPE(type.ptr())->tp_vectorcall_offset;
  if (offset > 0)
    *pointer_at<vectorcallfunc>(address_of(type.ptr()) + static_cast<Address>(offset)) = nullptr;
}

}  // namespace

void bind_opencl(nb::module_& module) {
  module.def("disable_vectorcall", disable_vectorcall);
  module.def("opencl_wrap", wrap_context, unlocked);
  module.def("opencl_block_size", requested_bytes);
  nb::class_<OpenClAllocator>{module, "OpenClAllocator", nb::never_destruct{}}
      .def(nb::init<Address, nb::object, nb::object, nb::object>())
      .def("allocate", &OpenClAllocator::allocate)
      .def("expect_many_queues", &OpenClAllocator::expect_many_queues)
      .def("move_to", &OpenClAllocator::move_to)
      .def("pass_markers", &OpenClAllocator::pass_markers);
}

}  // namespace forebay::plugins
