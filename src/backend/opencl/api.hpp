#pragma once

// Nothing newer is declared, so nothing newer can be called.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <forebay/error.hpp>

#include <memory>
#include <string>
#include <type_traits>

// The ICD loader, opened at run time.
namespace forebay::detail::opencl {

/// Says "clFlush failed with -5 (CL_OUT_OF_RESOURCES)".
class DriverError : public Error {
 public:
  DriverError(const char* call, cl_int status);

  [[nodiscard]] cl_int status() const noexcept { return status_; }

 private:
  cl_int status_;
};

/// Throws `Error` if the library lacks it.
[[nodiscard]] void* find_symbol(void* library, const char* name);

/// One function of the loader, which knows its name.
template <class Function>
class Entry {
 public:
  Entry(void* library, const char* name)
      : function_{reinterpret_cast<Function*>(find_symbol(library, name))}, name_{name} {}

  /// Throws `DriverError`. A function that makes something is called without its last parameter, the status.
  template <class... Arguments>
  auto operator()(Arguments... arguments) const {
    if constexpr (std::is_invocable_v<Function, Arguments...>) {
      check(function_(arguments...));
    } else {
      cl_int status = CL_SUCCESS;
      auto* made = function_(arguments..., &status);
      check(status);
      return made;
    }
  }

  template <class... Arguments>
  cl_int unchecked(Arguments... arguments) const noexcept {  // NOLINT(modernize-use-nodiscard)
    return function_(arguments...);
  }

  void check(cl_int status) const {
    if (status != CL_SUCCESS) throw DriverError{name_, status};
  }

 private:
  Function* function_;
  const char* name_;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `member` is a declarator
#define FOREBAY_ENTRY(member, function) \
  Entry<decltype(function)> member {    \
    library, #function                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

struct Api {
  void* library;
  FOREBAY_ENTRY(platform_ids, clGetPlatformIDs);
  FOREBAY_ENTRY(device_ids, clGetDeviceIDs);
  FOREBAY_ENTRY(device_info, clGetDeviceInfo);
  FOREBAY_ENTRY(retain_device, clRetainDevice);
  FOREBAY_ENTRY(create_context, clCreateContext);
  FOREBAY_ENTRY(context_info, clGetContextInfo);
  FOREBAY_ENTRY(retain_context, clRetainContext);
  FOREBAY_ENTRY(release_context, clReleaseContext);
  FOREBAY_ENTRY(create_queue, clCreateCommandQueue);
  FOREBAY_ENTRY(queue_info, clGetCommandQueueInfo);
  FOREBAY_ENTRY(retain_queue, clRetainCommandQueue);
  FOREBAY_ENTRY(release_queue, clReleaseCommandQueue);
  FOREBAY_ENTRY(flush, clFlush);
  FOREBAY_ENTRY(create_buffer, clCreateBuffer);
  FOREBAY_ENTRY(create_sub_buffer, clCreateSubBuffer);
  FOREBAY_ENTRY(create_image, clCreateImage);
  FOREBAY_ENTRY(retain_buffer, clRetainMemObject);
  FOREBAY_ENTRY(release_buffer, clReleaseMemObject);
  FOREBAY_ENTRY(create_user_event, clCreateUserEvent);
  FOREBAY_ENTRY(set_user_event, clSetUserEventStatus);
  FOREBAY_ENTRY(event_info, clGetEventInfo);
  FOREBAY_ENTRY(wait_for_events, clWaitForEvents);
  FOREBAY_ENTRY(retain_event, clRetainEvent);
  FOREBAY_ENTRY(release_event, clReleaseEvent);
  FOREBAY_ENTRY(kernel_info, clGetKernelInfo);
  FOREBAY_ENTRY(set_kernel_argument, clSetKernelArg);
  FOREBAY_ENTRY(enqueue_marker, clEnqueueMarkerWithWaitList);
  FOREBAY_ENTRY(enqueue_barrier, clEnqueueBarrierWithWaitList);
  FOREBAY_ENTRY(enqueue_read, clEnqueueReadBuffer);
  FOREBAY_ENTRY(enqueue_write, clEnqueueWriteBuffer);
  FOREBAY_ENTRY(enqueue_copy, clEnqueueCopyBuffer);
  FOREBAY_ENTRY(enqueue_fill, clEnqueueFillBuffer);
  FOREBAY_ENTRY(enqueue_map, clEnqueueMapBuffer);
  FOREBAY_ENTRY(enqueue_unmap, clEnqueueUnmapMemObject);
  FOREBAY_ENTRY(enqueue_migrate, clEnqueueMigrateMemObjects);
};

#undef FOREBAY_ENTRY

/// Opens the loader on first use. Throws `Error`: `unavailable` without one, `invalid_state` in the child of
/// a process that had opened it. Call it before taking a lock, which such a child may have inherited held.
[[nodiscard]] const Api& cl();

/// Call it once a driver has started. From the moment that the driver's exit handlers may have run, objects
/// are left to the system.
void watch_for_exit() noexcept;
/// False during exit and in a forked child.
[[nodiscard]] bool may_release() noexcept;

struct Release {
  void operator()(cl_command_queue queue) const noexcept;
  void operator()(cl_event event) const noexcept;
  void operator()(cl_mem buffer) const noexcept;
};

/// One reference to an object of the driver.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// The answer of a `clGet...Info` function.
template <class Value, class Function, class Object>
[[nodiscard]] Value query(const Entry<Function>& info, Object object, cl_uint name) {
  Value value{};
  info(object, name, sizeof(Value), &value, nullptr);  // NOLINT(bugprone-sizeof-expression): may be a handle
  return value;
}

/// The same, where the answer is text.
template <class Function, class... Subject>
[[nodiscard]] std::string text_query(const Entry<Function>& info, Subject... subject) {
  std::size_t bytes = 0;
  info(subject..., std::size_t{}, nullptr, &bytes);
  std::string answer(bytes, '\0');
  if (bytes != 0) info(subject..., bytes, answer.data(), nullptr);
  answer.resize(std::char_traits<char>::length(answer.c_str()));
  return answer;
}

}  // namespace forebay::detail::opencl
