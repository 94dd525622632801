// A Kokkos program that knows nothing of Forebay. Its argument says what it does after its first views.
#include <sys/wait.h>
#include <unistd.h>
#include <Kokkos_Core.hpp>

#include <csignal>
#include <string>
#include <thread>

namespace {

using Bytes = Kokkos::View<char*, Kokkos::HostSpace>;
namespace tools = Kokkos::Profiling;

/// What a build for a GPU tells its tool, with events that do not pair up.
void report_gpu_events() {
  const auto at = [](std::uintptr_t address) { return reinterpret_cast<void*>(address); };
  const auto cuda = Kokkos::Tools::make_space_handle("Cuda");
  tools::allocateData(cuda, "lost", at(0x1000), 500);
  tools::allocateData(cuda, "=on,\"gpu\"", at(0x1000), 70'000);
  tools::allocateData(cuda, "empty", nullptr, 0);
  tools::allocateData(Kokkos::Tools::make_space_handle("CudaHostPinned"), "staging", at(0x1000), 300);
  tools::deallocateData(cuda, "unknown", at(0x9000), 100);
  tools::deallocateData(cuda, "wrong size", at(0x1000), 1);
  tools::deallocateData(cuda, "twice", at(0x1000), 1);
  tools::popRegion();
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos{argc, argv};
  const std::string action = argc > 1 ? argv[1] : "";
  Bytes mesh{"mesh", 1'000'000};
  tools::pushRegion("solve");
  tools::pushRegion("assemble");
  const Bytes matrix{"matrix", 4'000'000};
  std::thread{[] {
    Kokkos::kokkos_free<Kokkos::HostSpace>(Kokkos::kokkos_malloc<Kokkos::HostSpace>("other thread", 10));
  }}.join();
  tools::popRegion();
  std::uint64_t kernel = 0;
  tools::beginParallelFor("smooth", 0, &kernel);
  void* const scratch = Kokkos::kokkos_malloc<Kokkos::HostSpace>("scratch", 2'000);
  tools::endParallelFor(kernel);
  Kokkos::kokkos_free<Kokkos::HostSpace>(scratch);
  const Bytes residual{"residual", 30'000};
  tools::popRegion();

  if (action == "kill") std::raise(SIGKILL);
  if (action == "unlabelled") mesh = Bytes{"", 9'000'000};
  if (action == "gpu") report_gpu_events();
  if (action == "fork") {
    if (fork() == 0) {
      mesh = Bytes{"child's mesh", 64};
      _exit(0);
    }
    wait(nullptr);
  }
  return action == "fail" ? 7 : 0;
}
