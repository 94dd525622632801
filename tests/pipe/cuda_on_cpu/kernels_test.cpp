// The CUDA header's own code, run by CPU threads on pipes of the stand-in driver.
#include <deque>
#include <map>

#include "pipe/cuda_on_cpu/language.hpp"
#include "support/checks.hpp"
#include "support/random.hpp"

namespace forebay::test {
namespace {

class CudaPipes : public testing::Test {
 public:
  static constexpr unsigned blocks = 3;
  static constexpr unsigned columns = 10;
  static constexpr unsigned rows = 4;

  [[nodiscard]] static Device device() { return Device{"cuda:0"}; }

  /// The CPU cannot touch the driver's memory, so kernels work on a copy until `finish`.
  template <class End>
  [[nodiscard]] End end_of(const Pipe<unsigned>& pipe) {
    (void)End{pipe};
    const auto [entry, is_new] =
        rings_.try_emplace(pipe.device_ring(), pipe.range().bytes / sizeof(unsigned));
    if (is_new) copy_and_wait(entry->second.data(), entry->first, pipe.range().bytes);
    return End{entry->second.data()};
  }

  [[nodiscard]] unsigned* zeros(std::size_t count) { return memory_.emplace_back(count).data(); }

  template <class... Arguments>
  void launch(void (*kernel)(Arguments...), Arguments... arguments) {
    const bool converged = number_from_environment("FOREBAY_TEST_CONVERGED", 1) != 0;
    grids_.emplace_back(
        [=] { cpu::run_grid(blocks, {columns, rows, 1}, converged, [=] { kernel(arguments...); }); });
  }

  void finish() {
    grids_.clear();
    for (const auto& [ring, words] : rings_)
      copy_and_wait(ring, words.data(), words.size() * sizeof(unsigned));
    rings_.clear();
  }

 private:
  static void copy_and_wait(void* to, const void* from, std::size_t bytes) {
    copy(to, from, bytes, device().default_stream());
    device().default_stream().synchronize();
  }

  std::map<void*, std::vector<unsigned>> rings_;
  std::deque<std::vector<unsigned>> memory_;
  std::vector<std::jthread> grids_;
};

}  // namespace
}  // namespace forebay::test

#include "pipe/cuda_cases.hpp"
