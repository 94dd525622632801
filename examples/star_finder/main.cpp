// Finds the stars in a frame, on "opencl:0" or the device that is named, with less memory there than one
// frame takes, and compares the result with the CPU's. docs/guide.md says what each part of Forebay does
// here.
#include <algorithm>
#include <iostream>

#include "pipeline.hpp"
#include "reference.hpp"

namespace stars {
namespace {

constexpr std::size_t frame_bytes = frame_pixels * sizeof(Pixel);
constexpr std::size_t managed_limit = 2 << 20;
constexpr std::size_t pool_limit = 4 << 20;
static_assert(frame_bytes > managed_limit + pool_limit);

bool expect(bool holds, const char* claim) {
  std::cout << (holds ? "ok     " : "WRONG  ") << claim << '\n';
  return holds;
}

void show_traffic(const forebay::Buffer& frame) {
  const auto counts = forebay::managed::stats(frame.data());
  std::cout << frame.label() << ": " << forebay::format_size(counts.bytes_to_device) << " went to the device and "
            << forebay::format_size(counts.bytes_to_host) << " came back; " << counts.evictions
            << " pages were evicted\n";
}

void show_memory(const forebay::Pool& pool, const forebay::Workspace& scratch) {
  std::cout << "pool: at most " << forebay::format_size(pool.stats().peak_in_use_bytes) << " in use and "
            << forebay::format_size(pool.stats().peak_reserved_bytes) << " reserved\nworkspace: learned "
            << forebay::format_size(scratch.stats().device.capacity_bytes) << " on the device and "
            << forebay::format_size(scratch.stats().host.capacity_bytes) << " on the host\n";
}

bool run(const forebay::Device& device) {
  forebay::managed::set_limit(device, managed_limit);
  const forebay::Pool pool{device, {.limit = pool_limit}};
  const forebay::Stream stream{device};
  const Pipeline pipeline{pool, stream};
  const forebay::Buffer raw = forebay::managed::buffer(frame_bytes, "raw frame", stream);
  const forebay::Buffer clean = forebay::managed::buffer(frame_bytes, "clean frame", stream);

  const std::vector<Position> planted = expose(raw.view<Pixel>());
  const std::vector<Star> found = pipeline.find_stars(raw.view<Pixel>(), clean.view<Pixel>());

  std::vector<Pixel> expected(frame_pixels);
  const auto is_at = [](const Star& star, Position position) { return star.position == position; };
  bool right = expect(found == find_stars_on_cpu(raw.view<Pixel>(), expected), "the catalogue is the CPU's");
  right &= expect(std::equal(expected.begin(), expected.end(), clean.data<Pixel>()), "so is every pixel");
  right &= expect(std::equal(found.begin(), found.end(), planted.begin(), planted.end(), is_at),
                  "it has each star that was planted, and no other");

  std::cout << device.description() << " found " << found.size() << " stars; each frame is "
            << forebay::format_size(frame_bytes) << '\n';
  show_traffic(raw);
  show_traffic(clean);
  show_memory(pool, pipeline.scratch());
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
