// Making and dropping a Kokkos View in a pool, against HostSpace. The two take turns, and each row is the
// median of its rounds' ratios of thread CPU time.
#include <forebay/kokkos.hpp>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <thread>
#include <vector>

namespace {

constexpr int rounds = 101;
constexpr std::size_t mebibyte = 1 << 20;

struct Case {
  const char* name;
  std::size_t bytes;
  bool zeroed;
  int live;  ///< The views that are made before they are all dropped.
  int repeats;
};

double thread_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

template <class Space>
void make_and_drop(const Case& each, int live) {
  using View = Kokkos::View<double*, Space>;
  const std::size_t count = each.bytes / sizeof(double);
  const View view = each.zeroed ? View{"halo", count}
                                : View{Kokkos::view_alloc(Kokkos::WithoutInitializing, "halo"), count};
  asm volatile("" : : "r"(view.data()) : "memory");
  if (live > 1) make_and_drop<Space>(each, live - 1);
}

template <class Space>
double nanoseconds_each(const Case& each) {
  const double start = thread_nanoseconds();
  for (int repeat = 0; repeat < each.repeats; ++repeat) make_and_drop<Space>(each, each.live);
  return (thread_nanoseconds() - start) / each.repeats / each.live;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void compare(const Case& each) {
  std::vector<double> ours;
  std::vector<double> theirs;
  std::vector<double> ratios;
  for (int round = 0; round < rounds; ++round) {
    ours.push_back(nanoseconds_each<forebay::kokkos::PoolSpace<>>(each));
    theirs.push_back(nanoseconds_each<Kokkos::HostSpace>(each));
    ratios.push_back(ours.back() / theirs.back());
  }
  std::printf("%-40s %13.0f %13.0f %6.2f\n", each.name, median(ours), median(theirs), median(ratios));
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos{argc, argv};
  // malloc and the pool both skip atomic instructions until a process has had a second thread, as one with
  // OpenMP, MPI or a GPU has.
  std::thread{[] {}}.join();
  std::printf("Kokkos %-33d %13s %13s %6s\n", KOKKOS_VERSION, "PoolSpace, ns", "HostSpace, ns", "ratio");
  // In rising sizes, since malloc raises its threshold for mmap to the largest block that it has freed.
  for (const Case& each : {Case{"4 KiB, not initialised", 4096, false, 1, 10'000},
                           Case{"1 MiB, not initialised", mebibyte, false, 1, 10'000},
                           Case{"1 MiB, zeroed", mebibyte, true, 1, 20},
                           Case{"1 MiB, not initialised, 8 at a time", mebibyte, false, 8, 100},
                           Case{"1 MiB, zeroed, 8 at a time", mebibyte, true, 8, 2},
                           Case{"64 MiB, zeroed", 64 * mebibyte, true, 1, 1}}) {
    compare(each);
  }
}
