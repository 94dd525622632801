// Producers and a consumer on threads: three measure, and one adds up what they send.
#include <forebay/forebay.hpp>

#include <cstdio>
#include <thread>
#include <vector>

namespace {

struct Reading {
  int sensor;
  int value;
};

constexpr int sensors = 3;
constexpr int bursts = 1000;
constexpr int burst_length = 16;

void measure(const forebay::Pipe<Reading>& pipe, int sensor) {
  for (int burst = 0; burst < bursts; ++burst) {
    const auto readings = pipe.reserve_write(burst_length);  // Waits for room.
    int value = 0;
    for (Reading& reading : readings) reading = {sensor, ++value};
  }  // Each burst is committed here, as one run.
}

long add_up(const forebay::Pipe<Reading>& pipe) {
  long sum = 0;
  while (const auto reading = pipe.read()) sum += reading->value;  // Ends once it is closed and empty.
  return sum;
}

}  // namespace

int main() {
  const forebay::Pipe<Reading> pipe{1000};
  long sum = 0;
  std::thread consumer{[&] { sum = add_up(pipe); }};
  {
    std::vector<std::jthread> producers;
    producers.reserve(sensors);
    for (int sensor = 0; sensor < sensors; ++sensor) producers.emplace_back(measure, pipe, sensor);
  }
  pipe.close();
  consumer.join();

  std::printf("%d readings passed through room for %zu, and add up to %ld\n", sensors * bursts * burst_length,
              pipe.capacity(), sum);
  return sum == sensors * bursts * burst_length * (burst_length + 1) / 2 ? 0 : 1;
}
