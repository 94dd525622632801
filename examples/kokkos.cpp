// Kokkos views in a pool with a limit: a heat equation, its labels, and a request that does not fit.
#include <forebay/forebay.hpp>
#include <forebay/kokkos.hpp>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <stdexcept>

namespace {

forebay::Pool solver_pool() {
  return forebay::Pool{forebay::Device{"host"}, {.limit = 64 << 20}};
}
using Space = forebay::kokkos::PoolSpace<solver_pool>;

template <class MemorySpace>
Kokkos::View<double*, MemorySpace> diffuse(int cells) {
  Kokkos::Profiling::pushRegion("diffuse");
  Kokkos::View<double*, MemorySpace> heat{"heat", static_cast<std::size_t>(cells)};
  heat(cells / 2) = 1;
  for (int step = 0; step < 20; ++step) {
    const Kokkos::View<double*, MemorySpace> next{"next heat", heat.size()};
    const Kokkos::RangePolicy<typename MemorySpace::execution_space> inside(1, cells - 1);
    Kokkos::parallel_for("stencil", inside,
                         [=](int i) { next(i) = (heat(i - 1) + heat(i) + heat(i + 1)) / 3; });
    Kokkos::deep_copy(heat, next);
    Kokkos::Profiling::markEvent("step");
  }
  Kokkos::Profiling::popRegion();
  return heat;
}

bool is_refused(std::size_t count) {
  try {
    const Kokkos::View<double*, Space> grid{"grid", count};
    return false;
  } catch (const std::runtime_error& error) {
    std::cout << error.what() << '\n';
    return true;
  }
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos{argc, argv};
  const bool refused = is_refused(100'000'000);

  constexpr int cells = 100'000;
  const Kokkos::View<double*, Space> heat = diffuse<Space>(cells);
  for (const forebay::LabelTotal& each : Space::pool().labels()) {
    std::cout << each.label << ": " << forebay::format_size(each.bytes) << '\n';
  }

  const auto expected = diffuse<Kokkos::HostSpace>(cells);
  const bool same = std::equal(heat.data(), heat.data() + cells, expected.data());
  return refused && same ? EXIT_SUCCESS : EXIT_FAILURE;
}
