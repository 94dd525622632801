// Checked mode finds a missing record_use although the timing hides it, and a kernel that writes too far.
//
// Any program is checked by running it with FOREBAY_OPTIONS=check=on. This one also takes its findings, as a
// test would, so that they do not fail its exit status.
#include <forebay/forebay.hpp>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <iostream>
#include <memory>
#include <numeric>

namespace {

constexpr std::size_t count = 1000;

enum class Fault { none, forgets_record_use, writes_too_far };

// Lucky timing, which proves nothing about the next run.
void happen_to_finish(const forebay::Stream& stream) {
  const auto finished = std::make_shared<std::promise<void>>();
  stream.call([finished] { finished->set_value(); });
  finished->get_future().wait();
}

void pipeline(Fault fault) {
  const forebay::Device device{"sim:0"};
  const forebay::Stream producer{device};
  const forebay::Stream consumer{device};
  const forebay::Pool pool{device};

  long total = 0;
  for (int batch = 0; batch < 10; ++batch) {
    const forebay::Buffer buffer = pool.buffer(count * sizeof(int), "batch", producer);
    int* const values = buffer.data<int>();
    const forebay::Range range = buffer.range();
    const std::size_t written = fault == Fault::writes_too_far ? count + 1 : count;
    producer.launch([=] { std::fill_n(values, written, batch); }, /*reads=*/{}, /*writes=*/{range});

    consumer.wait(producer.record());
    consumer.launch([=, &total] { total += std::accumulate(values, values + count, 0L); }, {range}, {});
    happen_to_finish(consumer);
    if (fault != Fault::forgets_record_use) buffer.record_use(consumer);
  }
  device.synchronize();
}

bool finds_only(forebay::Finding::Kind kind) {
  const std::vector<forebay::Finding> findings = forebay::take_findings();
  return findings.size() == 1 && findings[0].kind == kind && findings[0].label == "batch";
}

}  // namespace

int main() {
  if (!forebay::checking()) {
    std::cerr << "run this with FOREBAY_OPTIONS=check=on\n";
    return EXIT_FAILURE;
  }
  pipeline(Fault::none);
  if (!forebay::take_findings().empty()) return EXIT_FAILURE;
  pipeline(Fault::forgets_record_use);
  if (!finds_only(forebay::Finding::Kind::race)) return EXIT_FAILURE;
  pipeline(Fault::writes_too_far);
  return finds_only(forebay::Finding::Kind::overrun) ? EXIT_SUCCESS : EXIT_FAILURE;
}
