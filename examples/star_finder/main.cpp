// Finds the stars in a frame, on "opencl:0" or the device that is named, with less memory there than one
// frame takes, and compares the result with the CPU's. docs/guide.md says what each part of Forebay does
// here.
#include <forebay/forebay.hpp>

#include <algorithm>
#include <iostream>

#include "pipeline.hpp"
#include "reference.hpp"

namespace stars {
namespace {

namespace managed = forebay::managed;
using forebay::format_size;

constexpr std::size_t frame_bytes = frame_pixels * sizeof(Pixel);
constexpr std::size_t managed_limit = 2 << 20;
constexpr std::size_t pool_limit = 4 << 20;
static_assert(frame_bytes > managed_limit + pool_limit);

bool expect(bool holds, const char* claim) {
  std::cout << (holds ? "ok     " : "WRONG  ") << claim << '\n';
  return holds;
}

void show_traffic(const forebay::Buffer& frame) {
  const managed::Stats counts = managed::stats(frame.data());
  std::cout << frame.label() << " of " << format_size(frame.bytes()) << ": "
            << format_size(counts.bytes_to_device) << " went to the device and "
            << format_size(counts.bytes_to_host) << " came back\n";
}

bool run(const forebay::Device& device) {
  managed::set_limit(device, managed_limit);
  const forebay::Pool pool{device, {.limit = pool_limit}};
  const forebay::Stream stream{device};
  const forebay::Buffer raw = managed::buffer(frame_bytes, "raw frame", stream);
  const forebay::Buffer clean = managed::buffer(frame_bytes, "clean frame", stream);

  const std::vector<Position> planted = expose(raw.view<Pixel>());
  const std::vector<Star> found = find_stars(raw.view<Pixel>(), clean.view<Pixel>(), pool, stream);
  const forebay::MemoryInfo memory = device.memory_info();
  const std::size_t held = memory.total_bytes - memory.free_bytes;

  std::vector<Pixel> expected(frame_pixels);
  bool right = expect(found == find_stars_on_cpu(raw.view<Pixel>(), expected), "the catalogue is the CPU's");
  right &= expect(std::ranges::equal(clean.view<Pixel>(), expected), "so is every pixel");
  right &= expect(std::ranges::equal(found, planted, {}, &Star::position),
                  "it has each star that was planted, and no other");
  right &= expect(held <= managed_limit + pool_limit, "the device holds less than one frame");

  std::cout << found.size() << " stars, with " << format_size(held) << " held on " << device.name() << '\n';
  show_traffic(raw);
  show_traffic(clean);
  return right;
}

}  // namespace
}  // namespace stars

int main(int argc, char** argv) {
  try {
    return stars::run(forebay::Device{argc > 1 ? argv[1] : "opencl:0"}) ? 0 : 1;
  } catch (const forebay::Error& error) {
    std::cerr << error.what() << '\n';
    return error.code() == forebay::ErrorCode::unavailable ? 77 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
