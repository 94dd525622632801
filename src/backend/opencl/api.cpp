#include "backend/opencl/api.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>

#include "base/fail.hpp"
#include "base/fork.hpp"
#include "base/options.hpp"

namespace forebay::detail::opencl {
namespace {

std::atomic<bool> exiting;

// It is never closed: drivers leave threads and exit handlers behind.
void* open_library() {
  const std::string& name = process_options().opencl_library;
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(ErrorCode::unavailable,
         "the OpenCL loader could not be opened ({}); install one (Debian: ocl-icd-libopencl1), or give its "
         "path "
         "in the option opencl.library",
         dlerror());
  }
  return library;
}

struct Loader {
  Api api{open_library()};
  std::uint32_t opened_at_depth = fork_depth();
};

const Loader& loader() {
  static const Loader opened;
  return opened;
}

}  // namespace

void* find_symbol(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) {
    fail(ErrorCode::unavailable, "the OpenCL loader {} lacks {}; install one for OpenCL 1.2 or later",
         process_options().opencl_library, name);
  }
  return symbol;
}

const Api& cl() {
  const Loader& opened = loader();
  if (opened.opened_at_depth != fork_depth()) {
    fail(ErrorCode::invalid_state,
         "OpenCL cannot be used in a forked child, since the driver's threads stayed in the parent; fork "
         "before "
         "the first use of a GPU driver, or exec after the fork");
  }
  return opened.api;
}

void watch_for_exit() noexcept {
  // Handlers run last to first, so this one precedes all that the driver has registered so far.
  static_cast<void>(std::atexit([] { exiting = true; }));
}

// NOLINTNEXTLINE(bugprone-exception-escape): whoever has an object has already opened the loader
bool may_release() noexcept {
  return !exiting && loader().opened_at_depth == fork_depth();
}

void Release::operator()(cl_command_queue queue) const noexcept {
  if (may_release()) loader().api.release_queue.unchecked(queue);
}

void Release::operator()(cl_event event) const noexcept {
  if (may_release()) loader().api.release_event.unchecked(event);
}

void Release::operator()(cl_mem buffer) const noexcept {
  if (may_release()) loader().api.release_buffer.unchecked(buffer);
}

}  // namespace forebay::detail::opencl
