// Buffers against shared_ptr and a Kokkos View, on the host. Contenders take turns, and each row is the
// median of its rounds' ratios. Both libraries skip atomic instructions until a process has a second thread,
// so the table is printed before and after that.
#include <forebay/forebay.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#ifdef FOREBAY_HAS_KOKKOS
#include <Kokkos_Core.hpp>
#endif

namespace {

constexpr int rounds = 301;
constexpr int calls_in_round = 10'000;

/// The least that a program could write by hand.
struct Labelled {
  Labelled(std::size_t bytes, const char* name)
      : label{name}, data{std::make_unique_for_overwrite<std::byte[]>(bytes)} {}

  std::string label;
  std::unique_ptr<std::byte[]> data;
};

template <class Make>
[[gnu::noinline]] double nanoseconds_each(const Make& make) {
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls_in_round; ++call) {
    const auto made = make();
    asm volatile("" : : "r"(&made) : "memory");
  }
  return std::chrono::duration<double, std::nano>{std::chrono::steady_clock::now() - start}.count() /
         calls_in_round;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

template <class Ours, class Theirs>
void compare(const std::string& name, const Ours& ours, const Theirs& theirs) {
  std::vector<double> our_times;
  std::vector<double> their_times;
  std::vector<double> ratios;
  for (int round = 0; round < rounds; ++round) {
    our_times.push_back(nanoseconds_each(ours));
    their_times.push_back(nanoseconds_each(theirs));
    ratios.push_back(our_times.back() / their_times.back());
  }
  std::printf("%-52s %8.1f %8.1f %6.2f\n", name.c_str(), median(our_times), median(their_times),
              median(ratios));
}

void compare_making(const forebay::Pool& pool, const forebay::Stream& stream, std::size_t bytes,
                    const char* label) {
  const std::string name = "make and drop " + forebay::format_size(bytes) + ", \"" + label + "\": ";
  const auto buffer = [&] { return pool.buffer(bytes, label, stream); };
  compare(name + "make_shared", buffer, [&] { return std::make_shared<Labelled>(bytes, label); });
#ifdef FOREBAY_HAS_KOKKOS
  compare(name + "Kokkos", buffer, [&] {
    return Kokkos::View<char*, Kokkos::HostSpace>{Kokkos::ViewAllocateWithoutInitializing(label), bytes};
  });
#endif
}

void print_table(const char* title, const forebay::Pool& pool, const forebay::Stream& stream) {
  std::printf("\n%-52s %8s %8s %6s\n", title, "ours, ns", "peer, ns", "ratio");
  compare_making(pool, stream, 128, "Test");
  compare_making(pool, stream, 4096, "halo");
  compare_making(pool, stream, 1 << 20, "halo");
  const forebay::Buffer buffer = pool.buffer(128, "Test", stream);
  const auto shared = std::make_shared<Labelled>(128, "Test");
  compare(
      "copy and drop a handle: shared_ptr", [&] { return forebay::Buffer{buffer}; },
      [&] { return std::shared_ptr<Labelled>{shared}; });
}

}  // namespace

int main([[maybe_unused]] int argc, [[maybe_unused]] char** argv) {
#ifdef FOREBAY_HAS_KOKKOS
  const Kokkos::ScopeGuard kokkos{argc, argv};
#else
  std::puts("Kokkos is left out: install libtrilinos-kokkos-dev, and configure again.");
#endif
  const forebay::Device host{"host"};
  const forebay::Pool pool{host};
  print_table("In a process with one thread", pool, host.default_stream());
  std::thread{[] {}}.join();
  print_table("In a process with threads", pool, forebay::Stream{host});
}
