#include "backend/cuda/driver.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "base/fail.hpp"
#include "base/fork.hpp"

namespace forebay::detail::cuda {
namespace {

constexpr const char* library_name = "libcuda.so.1";

std::atomic<bool> shut_down;
std::atomic<std::uint32_t> opened_at_depth;

bool forked() noexcept {
  return fork_depth() != opened_at_depth.load(std::memory_order_relaxed);
}

PFN_cuGetProcAddress_v12000 open_library() {
  void* const library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const char* const reason = dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc
    fail(ErrorCode::unavailable, "{}; install NVIDIA's driver, or make it visible to this container",
         reason != nullptr ? reason : library_name);
  }
  void* const entry = dlsym(library, "cuGetProcAddress_v2");
  if (entry == nullptr) {
    fail(ErrorCode::unavailable, "{} is older than CUDA 12.0; update NVIDIA's driver", library_name);
  }
  return reinterpret_cast<PFN_cuGetProcAddress_v12000>(entry);
}

std::string_view remedy(CUresult init_result) {
  switch (init_result) {
    case CUDA_ERROR_NO_DEVICE:
      return "check nvidia-smi and CUDA_VISIBLE_DEVICES";
    case CUDA_ERROR_NOT_INITIALIZED:
      return "a child cannot use CUDA if its parent did before the fork, so start it with exec";
    case CUDA_ERROR_STUB_LIBRARY:
      return "take the toolkit's stubs folder off the library path";
    default:
      return "check that nvidia-smi works";
  }
}

}  // namespace

const Driver& Driver::open() {
  opened_at_depth = fork_depth();
  static const Driver driver{open_library()};
  if (const CUresult result = driver.init.pointer(0); result != CUDA_SUCCESS) {
    fail(ErrorCode::unavailable, "{}; {}", driver.describe(driver.init.name, result), remedy(result));
  }
  // Registered after the driver's own exit handlers, so it runs before them. If registration fails,
  // CUDA_ERROR_DEINITIALIZED still reveals the shutdown.
  static_cast<void>(std::atexit(note_driver_shut_down));
  return driver;
}

void* Driver::find(const char* name, int version) const {
  void* function = nullptr;
  const CUresult result = get_address_(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  if (result == CUDA_ERROR_STUB_LIBRARY) {
    fail(ErrorCode::unavailable, "{} is only a stub; {}", library_name, remedy(result));
  }
  // A missing symbol is success with a null pointer.
  if (result != CUDA_SUCCESS || function == nullptr) {
    fail(ErrorCode::unavailable,
         "{} has no {} of version {} (cuGetProcAddress returned {}); update NVIDIA's driver", library_name,
         name, version, static_cast<int>(result));
  }
  return function;
}

void* Driver::find_if_present(const char* name, int version) const {
  void* function = nullptr;
  const CUresult result = get_address_(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  return result == CUDA_SUCCESS ? function : nullptr;
}

std::string Driver::describe(const char* call, CUresult result) const {
  const auto look_up = [result](const auto& function, const char* otherwise) {
    const char* found = nullptr;
    return function.pointer(result, &found) == CUDA_SUCCESS && found != nullptr ? found : otherwise;
  };
  return text("{} failed with {} ({}): {}", call, look_up(error_name, "an unknown code"),
              static_cast<int>(result), look_up(error_string, "the driver has no text for it"));
}

bool driver_is_gone() noexcept {
  return shut_down.load(std::memory_order_relaxed) || forked();
}

void note_driver_shut_down() noexcept {
  shut_down = true;
}

void require_driver() {
  if (!driver_is_gone()) return;
  fail(ErrorCode::invalid_state, "CUDA cannot be used {}",
       forked() ? "in a forked child; start the child with exec, or fork before the first use"
                : "while the process exits; finish the work before main returns");
}

}  // namespace forebay::detail::cuda
