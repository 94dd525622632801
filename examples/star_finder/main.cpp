// Finds the stars in a frame, on "opencl:0" or the device that is named, with less memory there than one
// frame takes, and compares the result with the CPU's. docs/guide.md says what each part of Forebay does
// here.
#include <algorithm>
#include <iostream>
#include <memory>

#include "pipeline.hpp"
#include "reference.hpp"

namespace stars {
namespace {

constexpr std::size_t frame_bytes = frame_pixels * sizeof(Pixel);
constexpr std::size_t managed_limit = 2 << 20;
constexpr std::size_t pool_limit = 6 << 20;  // 4 MiB do, but not with checked mode's guards.
static_assert(frame_bytes > managed_limit + pool_limit);

class Frame {
 public:
  explicit Frame(const forebay::Device& device)
      : data_{static_cast<Pixel*>(forebay::managed::allocate(frame_bytes, device))} {}

  [[nodiscard]] std::span<Pixel> pixels() const { return {data_.get(), frame_pixels}; }

 private:
  struct Free {
    void operator()(Pixel* data) const { forebay::managed::free(data); }
  };

  std::unique_ptr<Pixel, Free> data_;
};

bool expect(bool holds, const char* claim) {
  std::cout << (holds ? "ok     " : "WRONG  ") << claim << '\n';
  return holds;
}

void show_traffic(const char* name, const Frame& frame) {
  const auto counts = forebay::managed::stats(frame.pixels().data());
  std::cout << name << ": " << forebay::format_size(counts.bytes_to_device) << " went to the device and "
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
  const Pipeline pipeline{pool, forebay::Stream{device}};
  const Frame raw{device};
  const Frame clean{device};

  const std::vector<Position> planted = expose(raw.pixels());
  const std::vector<Star> found = pipeline.find_stars(raw.pixels(), clean.pixels());

  std::vector<Pixel> expected(frame_pixels);
  const auto is_at = [](const Star& star, Position position) { return star.position == position; };
  bool right = expect(found == find_stars_on_cpu(raw.pixels(), expected), "the catalogue is the CPU's");
  right &= expect(std::equal(expected.begin(), expected.end(), clean.pixels().begin()), "so is every pixel");
  right &= expect(std::equal(found.begin(), found.end(), planted.begin(), planted.end(), is_at),
                  "it has each star that was planted, and no other");

  std::cout << device.description() << " found " << found.size() << " stars; each frame is "
            << forebay::format_size(frame_bytes) << '\n';
  show_traffic("raw frame", raw);
  show_traffic("clean frame", clean);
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
