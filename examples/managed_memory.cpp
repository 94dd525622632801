// One pointer for the host and a device that holds a third of the data, and a look at where the pages went.
#include <forebay/forebay.hpp>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <span>

namespace managed = forebay::managed;

namespace {

void show(const char* when, std::span<const float> values) {
  std::cout << when << ':';
  for (const managed::Residence& run : managed::residence(values.data(), values.size_bytes())) {
    std::cout << "  " << forebay::format_size(run.bytes) << (run.copies.empty() ? " untouched" : " on");
    for (const forebay::Device& place : run.copies) std::cout << ' ' << place.name();
  }
  std::cout << '\n';
}

void queue_doubling(std::span<float> part, const forebay::Stream& stream) {
  const managed::Scope scope{part.data(), part.size_bytes(), forebay::Access::write, stream};
  const auto kernel = [on_device = std::span{scope.data<float>(), part.size()}] {
    for (float& value : on_device) value *= 2;
  };
  stream.launch(kernel, {}, {{scope.data(), scope.bytes()}});
}

}  // namespace

int main() {
  constexpr std::size_t part = 1 << 20;
  constexpr std::size_t count = 6 * part;
  const forebay::Device device = forebay::sim::add_device({.memory = 2 * part * sizeof(float)});
  const forebay::Stream stream{device};

  const forebay::Buffer memory = managed::buffer(count * sizeof(float), "values", stream);
  const std::span<float> values = memory.view<float>();
  show("allocated", values);
  std::fill(values.begin(), values.end(), 21.0F);
  show("filled by the host", values);

  for (std::size_t at = 0; at < count; at += part) queue_doubling(values.subspan(at, part), stream);
  stream.synchronize();
  show("doubled, a part at a time", values);

  const bool right = std::all_of(values.begin(), values.end(), [](float value) { return value == 42.0F; });
  show("read by the host", values);

  const managed::Stats counts = managed::stats(values.data());
  std::cout << forebay::format_size(counts.bytes_to_device) << " went to the device and "
            << forebay::format_size(counts.bytes_to_host) << " came back, by " << counts.evictions
            << " evicted pages and " << counts.faults << " faults\n";
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
