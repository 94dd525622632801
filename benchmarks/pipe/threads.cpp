// Pipe<T> against Boost's lock-free queues. Contenders take turns, and each row gives the medians of its
// rounds. Every packet is read and summed, and a wrong sum ends the program.
//
// usage: forebay_pipe_benchmark [ROUNDS]
#include <forebay/pipe.hpp>

#include <boost/lockfree/queue.hpp>
#include <boost/lockfree/spsc_queue.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <latch>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

namespace {

using Packet = std::uint32_t;

constexpr std::size_t batch = 64;
constexpr Packet batched_packets = 1 << 23;
constexpr Packet single_packets = 1 << 18;

struct Trying {
  explicit Trying(std::size_t capacity) : pipe{capacity} {}
  [[nodiscard]] std::size_t put(std::span<const Packet> packets) const { return pipe.try_write(packets); }
  [[nodiscard]] std::size_t take(std::span<Packet> packets) const { return pipe.try_read(packets); }

  forebay::Pipe<Packet> pipe;
};

struct Blocking : Trying {
  using Trying::Trying;
  [[nodiscard]] std::size_t put(std::span<const Packet> packets) const { return pipe.write(packets); }
  [[nodiscard]] std::size_t take(std::span<Packet> packets) const { return pipe.read(packets); }
};

struct BoostSpsc {
  explicit BoostSpsc(std::size_t capacity) : queue{capacity} {}
  std::size_t put(std::span<const Packet> packets) { return queue.push(packets.data(), packets.size()); }
  std::size_t take(std::span<Packet> packets) { return queue.pop(packets.data(), packets.size()); }

  boost::lockfree::spsc_queue<Packet> queue;
};

struct BoostQueue {
  explicit BoostQueue(std::size_t capacity) : queue{capacity} {}
  std::size_t put(std::span<const Packet> packets) { return queue.bounded_push(packets[0]) ? 1 : 0; }
  std::size_t take(std::span<Packet> packets) { return queue.pop(packets[0]) ? 1 : 0; }

  boost::lockfree::queue<Packet> queue;
};

/// Every contender waits alike: it tries again at once, and now and then lets another thread have the core.
template <class Attempt>
std::size_t insist(const Attempt& attempt) {
  for (unsigned failures = 1;; ++failures) {
    if (const std::size_t moved = attempt()) return moved;
    if (failures % 256 == 0) std::this_thread::yield();
  }
}

template <std::size_t step, class Queue>
void produce(Queue& queue, Packet first, Packet count) {
  alignas(64) std::array<Packet, step> packets{};
  for (Packet next = first; next != first + count; next += step) {
    std::iota(packets.begin(), packets.end(), next);
    for (std::span<const Packet> rest = packets; !rest.empty();) {
      rest = rest.subspan(insist([&] { return queue.put(rest); }));
    }
  }
}

template <std::size_t step, class Queue>
Packet consume(Queue& queue, Packet count) {
  alignas(64) std::array<Packet, step> packets{};
  Packet sum = 0;
  for (std::size_t left = count; left != 0;) {
    const std::size_t taken = insist([&] { return queue.take(packets); });
    sum = std::accumulate(packets.data(), packets.data() + taken, sum);
    left -= taken;
  }
  return sum;
}

/// Millions of packets a second, from the writers to one reader.
template <class Queue, std::size_t step>
double rate(std::size_t capacity, unsigned writers) {
  constexpr Packet total = step == 1 ? single_packets : batched_packets;
  Queue queue{capacity};
  std::latch ready{writers + 1};
  std::vector<std::jthread> threads;
  threads.reserve(writers);
  for (unsigned writer = 0; writer < writers; ++writer) {
    threads.emplace_back([&, writer] {
      ready.arrive_and_wait();
      produce<step>(queue, total / writers * writer, total / writers);
    });
  }
  const auto start = std::chrono::steady_clock::now();  // Before any writer can start.
  ready.arrive_and_wait();
  const Packet sum = consume<step>(queue, total);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  if (sum == total / 2 * (total - 1)) return total / time.count();
  std::fputs("packets were lost or repeated\n", stderr);
  std::abort();
}

double median(std::vector<double> values) {
  std::nth_element(values.begin(), values.begin() + std::ssize(values) / 2, values.end());
  return values[values.size() / 2];
}

template <class Peer, std::size_t step>
void print_row(int rounds, std::size_t capacity, unsigned writers) {
  std::array<std::vector<double>, 5> columns;
  for (int round = 0; round < rounds; ++round) {
    const double trying = rate<Trying, step>(capacity, writers);
    const double peer = rate<Peer, step>(capacity, writers);
    const double blocking = rate<Blocking, step>(capacity, writers);
    const std::array figures{peer, trying, trying / peer, blocking, blocking / peer};
    for (std::size_t column = 0; column < columns.size(); ++column)
      columns[column].push_back(figures[column]);
  }
  std::printf("%7u %8zu", writers, capacity);
  for (const std::vector<double>& column : columns) std::printf(" %9.2f", median(column));
  std::puts("");
}

void print_title(const char* title) {
  std::printf("\n%s; millions of 4-byte packets a second\n%7s %8s %9s %9s %9s %9s %9s\n", title, "writers",
              "capacity", "Boost", "try", "ratio", "blocking", "ratio");
}

}  // namespace

int main(int argc, char** argv) {
  const int rounds = argc > 1 ? std::max(1, std::atoi(argv[1])) : 31;
  print_title("Batches of 64, against spsc_queue");
  for (const std::size_t capacity : {1024, 8192, 65536}) print_row<BoostSpsc, batch>(rounds, capacity, 1);
  print_title("One packet at a time, against lockfree::queue");
  for (const unsigned writers : {2, 4, 8}) {
    for (const std::size_t capacity : {1024, 65536}) print_row<BoostQueue, 1>(rounds, capacity, writers);
  }
}
