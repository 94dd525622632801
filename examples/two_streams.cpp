// One stream produces batches and another consumes them, and the host never waits in between.
//
// An event makes the consumer wait for the data. record_use makes the pool wait for the consumer.
#include <forebay/forebay.hpp>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <numeric>

int main() {
  constexpr int batches = 100;
  constexpr int count = 100'000;
  constexpr std::size_t bytes = count * sizeof(int);

  const forebay::Device device{"sim:0"};
  const forebay::Stream producer{device};
  const forebay::Stream consumer{device};
  // With room for only a few batches, a producer that runs ahead is made to wait for the consumer.
  const forebay::Pool pool{device, {.limit = 4 << 20}};

  long total = 0;
  for (int batch = 1; batch <= batches; ++batch) {
    auto* values = static_cast<int*>(pool.allocate(bytes, producer));
    const forebay::Range range{values, bytes};
    producer.launch([=] { std::fill_n(values, count, batch); }, /*reads=*/{}, /*writes=*/{range});

    consumer.wait(producer.record());
    consumer.launch([=, &total] { total += std::accumulate(values, values + count, 0L); }, {range}, {});

    // Without this, the producer would reuse the block at once and overwrite what is still to be read.
    forebay::record_use(values, consumer);
    pool.free(values, producer);
  }
  consumer.synchronize();

  std::cout << batches << " batches passed through " << forebay::format_size(pool.stats().peak_reserved_bytes)
            << " and add up to " << total << '\n';
  return total == long{count} * batches * (batches + 1) / 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
