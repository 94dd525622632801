// Managed memory on sim against plain copies, which take turns with it. docs/performance.md has the results.
//
// usage: forebay_managed_benchmark [MIB [ROUNDS]]
#include <forebay/forebay.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <numeric>
#include <span>
#include <stdexcept>
#include <vector>

namespace {

namespace managed = forebay::managed;

constexpr std::size_t mib = std::size_t{1} << 20;
constexpr std::size_t gib = std::size_t{1} << 30;

template <class Action>
double seconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

struct Row {
  const char* name;
  std::vector<double> ours{};
  std::vector<double> plain{};

  void print(const char* trap, std::size_t bytes) const {
    std::vector<double> ratios(ours.size());
    std::transform(plain.begin(), plain.end(), ours.begin(), ratios.begin(), std::divides{});
    const double gigabytes = static_cast<double>(bytes) / 1e9;
    std::printf("%-12s %-24s %6.1f %6.1f %6.2f\n", trap, name, gigabytes / median(ours),
                gigabytes / median(plain), median(ratios));
  }
};

[[gnu::noinline]] void read_all(std::span<const std::uint64_t> words) {
  if (std::reduce(words.begin(), words.end()) != words.size()) throw std::runtime_error{"the data is wrong"};
}

void compare_moves(const char* name, managed::Trap trap, std::size_t bytes, int rounds) {
  const forebay::Device host{"host"};
  const forebay::Device device{"sim:0"};
  const forebay::Stream stream{device};
  const forebay::Pool pool{device};
  std::vector<std::uint64_t> ordinary(bytes / sizeof(std::uint64_t), 1);
  void* block = pool.allocate(bytes, stream);
  auto* data = static_cast<std::uint64_t*>(managed::allocate(bytes, device, {.trap = trap}));
  std::memcpy(data, ordinary.data(), bytes);

  const auto prefetch = [&](const forebay::Device& target) {
    managed::prefetch(data, bytes, target, stream);
    stream.synchronize();
  };
  const auto copy = [&](void* to, const void* from) {
    forebay::copy(to, from, bytes, stream);
    stream.synchronize();
  };
  const bool migrates = trap == managed::Trap::userfaultfd && managed::support(device).migrates;
  Row out{"prefetch to the device"};
  Row back{"prefetch to the host"};
  Row faults{"read back by faults"};
  Row scoped{"a scope, then reading"};
  // The first round commits both sides' memory.
  for (int round = 0; round <= rounds; ++round) {
    scoped.plain.push_back(seconds([&] {
      copy(block, ordinary.data());
      copy(ordinary.data(), block);
      read_all(ordinary);
    }));
    scoped.ours.push_back(seconds([&] {
      static_cast<void>(managed::Scope{data, bytes, forebay::Access::write, stream});
      stream.synchronize();
      read_all({data, ordinary.size()});
    }));
    if (!migrates) continue;
    out.plain.push_back(seconds([&] { copy(block, ordinary.data()); }));
    out.ours.push_back(seconds([&] { prefetch(device); }));
    back.plain.push_back(seconds([&] { copy(ordinary.data(), block); }));
    back.ours.push_back(seconds([&] { prefetch(host); }));
    // So that every page is mapped when it next leaves, whether or not the prefetch mapped it.
    read_all({data, ordinary.size()});
    prefetch(device);
    faults.plain.push_back(seconds([&] {
      copy(ordinary.data(), block);
      read_all(ordinary);
    }));
    faults.ours.push_back(seconds([&] { read_all({data, ordinary.size()}); }));
  }
  managed::free(data);
  for (Row* row : {&out, &back, &faults, &scoped}) {
    if (row->ours.empty()) continue;
    row->ours.erase(row->ours.begin());
    row->plain.erase(row->plain.begin());
    row->print(name, bytes);
  }
}

double resident_mib() {
  double size = 0;
  double pages = 0;
  std::ifstream{"/proc/self/statm"} >> size >> pages;
  return pages * managed::page_bytes / mib;
}

void time_advice(const forebay::Device& device, std::size_t bytes, std::size_t runs) {
  std::vector<double> times;
  double resident = 0;
  for (int round = 0; round < 9; ++round) {
    char* data = nullptr;
    times.push_back(seconds([&] {
      data = static_cast<char*>(managed::allocate(bytes, device));
      managed::advise(data, bytes, managed::Advice::set_read_mostly);
      for (std::size_t run = 1; run < runs; run += 2) {
        managed::advise(data + bytes / runs * run, bytes / runs, managed::Advice::set_accessed_by, device);
      }
      if (!managed::attributes(data, bytes).read_mostly) throw std::runtime_error{"the answer is wrong"};
    }));
    resident = std::max(resident, resident_mib());
    managed::free(data);
  }
  std::printf("%10s %6zu %10.1f %13.1f\n", forebay::format_size(bytes).c_str(), runs, median(times) * 1e6,
              resident);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::size_t bytes = (argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 256) * mib;
  const int rounds = argc > 2 ? std::atoi(argv[2]) : 9;
  if (argc > 3 || bytes == 0 || rounds < 1) {
    std::fputs("usage: forebay_managed_benchmark [MIB [ROUNDS]]\n", stderr);
    return 2;
  }

  std::printf("Allocating, advising and querying\n");
  std::printf("%10s %6s %10s %13s\n", "size", "runs", "us", "process, MiB");
  const forebay::Device large = forebay::sim::add_device({.memory = 80 * gib});
  for (const std::size_t runs : {1U, 1024U}) {
    for (const std::size_t size : {80 * mib, 80 * gib}) time_advice(large, size, runs);
  }

  std::printf("\n%-12s %-24s %6s %6s %6s\n", "trap", "measure", "GB/s", "plain", "ratio");
  if (managed::support(large).trap == managed::Trap::userfaultfd) {
    compare_moves("userfaultfd", managed::Trap::userfaultfd, bytes, rounds);
  } else {
    std::printf("userfaultfd  skipped: the system refuses it, or an option chose another trap\n");
  }
  compare_moves("protection", managed::Trap::protection, bytes, rounds);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
