#include "layer_check.hpp"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>

#include "failure.hpp"

namespace forebay::cli {
namespace {

constexpr std::string_view layer_loaded = "loaded";
/// A driver that hangs must not hang the command.
constexpr unsigned layer_check_seconds = 120;

// NOLINTBEGIN(concurrency-mt-unsafe): the child has one thread until the drivers load
std::string try_layer(const std::string& path) {
  void* const layer = dlopen(path.c_str(), RTLD_NOW);
  void* const is_loaded = layer != nullptr ? dlsym(layer, "forebay_pipes_is_loaded") : nullptr;
  if (is_loaded == nullptr) return dlerror();
  void* const loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  void* const list_platforms = loader != nullptr ? dlsym(loader, "clGetPlatformIDs") : nullptr;
  if (list_platforms == nullptr)
    return dlerror() + std::string{"; install an OpenCL loader, such as ocl-icd"};

  std::uint32_t platforms = 0;
  reinterpret_cast<int (*)(std::uint32_t, void*, std::uint32_t*)>(list_platforms)(0, nullptr, &platforms);
  if (platforms == 0) return "there is no OpenCL platform; install a driver, or check OCL_ICD_VENDORS";
  if (reinterpret_cast<bool (*)()>(is_loaded)()) return std::string{layer_loaded};
  Dl_info file{};
  dladdr(list_platforms, &file);
  return file.dli_fname +
         std::string{" ignores OPENCL_LAYERS; use ocl-icd 2.3 or later, or Khronos's loader"};
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

// Not in this process: drivers change how signals are handled, and the loader cuts OPENCL_LAYERS short.
void require_layer_loads(const std::string& path) {
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) throw BadInput{"cannot start a process in which to try the OpenCL pipe layer"};
  if (child == 0) {
    alarm(layer_check_seconds);
    const std::string verdict = try_layer(path);
    _exit(write(ends[1], verdict.data(), verdict.size()) < 0 ? 1 : 0);
  }
  close(ends[1]);
  std::array<char, 4096> bytes{};
  ssize_t count = 0;
  while ((count = read(ends[0], bytes.data(), bytes.size())) < 0 && errno == EINTR) continue;
  close(ends[0]);
  waitpid(child, nullptr, 0);

  const std::string verdict = count > 0 ? std::string{bytes.data(), static_cast<std::size_t>(count)}
                                        : "an OpenCL driver crashed or hung";
  if (verdict != layer_loaded) throw BadInput{"the OpenCL pipe layer did not load: " + verdict};
}

}  // namespace forebay::cli
