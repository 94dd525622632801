// Replays traces on cuda:0 through a pool and through cudaMallocAsync, in turn.
//
// usage: forebay_cuda_benchmark [TRACE...]   (the recorded ones by default; exits with 77 without a GPU)
#include <cuda_runtime_api.h>
#include <forebay/cuda/stream.hpp>
#include <forebay/forebay.hpp>

#include <cstdio>
#include <limits>
#include <memory>
#include <stdexcept>

#include "install_paths.hpp"
#include "output/table.hpp"
#include "replay/script.hpp"
#include "replay/timing.hpp"

namespace forebay::cli {
namespace {

constexpr double seconds_for_each_trace = 5;
constexpr int skipped = 77;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error{cudaGetErrorString(status)};
}

/// A pool of the driver's own that, like ours, keeps what it has taken. By default it would shrink at every
/// synchronisation. It is the device's current pool while it lives.
class DriverPool {
 public:
  DriverPool() {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    check(cudaMemPoolCreate(&pool_, &properties));
    auto threshold = std::numeric_limits<std::uint64_t>::max();
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &threshold));
    check(cudaDeviceSetMemPool(0, pool_));
  }
  DriverPool(const DriverPool&) = delete;
  DriverPool& operator=(const DriverPool&) = delete;
  ~DriverPool() { cudaMemPoolDestroy(pool_); }

  [[nodiscard]] std::size_t peak_reserved_bytes() const {
    std::uint64_t bytes = 0;
    check(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrReservedMemHigh, &bytes));
    return bytes;
  }

 private:
  cudaMemPool_t pool_{};
};

// Each contender runs the whole trace on the one stream, whose native handle is out, as with kernels.

struct OnDriverPool {
  cudaStream_t stream;

  void allocate(std::size_t bytes, std::size_t /*stream*/, void*& block) const {
    check(cudaMallocAsync(&block, bytes, stream));
  }
  void free(void* block, std::size_t /*stream*/) const { check(cudaFreeAsync(block, stream)); }
};

/// `StreamOf` is called for each allocation and each free.
template <class StreamOf>
struct OnPool {
  const Pool* pool;
  StreamOf stream_of;

  void allocate(std::size_t bytes, std::size_t /*stream*/, void*& block) const {
    block = pool->allocate(bytes, stream_of());
  }
  void free(void* block, std::size_t /*stream*/) const { pool->free(block, stream_of()); }
};

struct Result {
  std::string name;
  double pool_nanoseconds{};
  double bare_nanoseconds{};
  double driver_nanoseconds{};
  double speed_up{};
  std::optional<double> pool_over_live;
  std::optional<double> driver_over_live;
};

Result measure(const Trace& trace, const Device& device) {
  const Script script = make_script(trace);
  std::vector<void*> slots(script.slots);
  const Stream stream{device};
  cudaStream_t native = cuda_stream(stream);
  const auto round_of = [&](auto allocator) -> Round {
    return [&, allocator] {
      const double nanoseconds = nanoseconds_of([&] {
        play(script, slots.data(), allocator);
        stream.synchronize();
      });
      return nanoseconds / static_cast<double>(script.allocations());
    };
  };

  const Pool pool{device};
  const Pool bare_pool{device};
  const DriverPool driver_pool;
  const auto owned = [&]() -> const Stream& { return stream; };
  const auto bare = [&] { return borrow_cuda_stream(device, native); };
  const std::vector<Round> contenders{round_of(OnPool<decltype(owned)>{&pool, owned}),
                                      round_of(OnPool<decltype(bare)>{&bare_pool, bare}),
                                      round_of(OnDriverPool{native})};
  for (const Round& warm_up : contenders) warm_up();
  Progress progress{1};
  progress.begin_stage(trace.name);
  const std::vector<Samples> times = interleave(contenders, seconds_for_each_trace, progress);
  return {trace.name,
          median(times[0]),
          median(times[1]),
          median(times[2]),
          median_ratio(times[2], times[0]),
          ratio_of(pool.stats().peak_reserved_bytes, trace.peak_live_bytes),
          ratio_of(driver_pool.peak_reserved_bytes(), trace.peak_live_bytes)};
}

void print(const std::vector<Result>& results) {
  Table table{
      "<>>>>>>",
      {"trace", "Forebay", "bare handle", "cudaMallocAsync", "speed-up", "reserved/live", "the driver's"}};
  for (const Result& each : results) {
    table.add({each.name, format_time(each.pool_nanoseconds), format_time(each.bare_nanoseconds),
               format_time(each.driver_nanoseconds), format_ratio(each.speed_up, 1),
               format_ratio(each.pool_over_live, 3), format_ratio(each.driver_over_live, 3)});
  }
  const auto speed_up = geometric_mean(results, [](const Result& each) { return each.speed_up; });
  const auto ours = geometric_mean(results, [](const Result& each) { return each.pool_over_live; });
  const auto theirs = geometric_mean(results, [](const Result& each) { return each.driver_over_live; });
  table.add({"geometric mean", "", "", "", format_ratio(speed_up, 1), format_ratio(ours, 3),
             format_ratio(theirs, 3)});
  table.print();
  std::puts("\nTimes are for one allocation and its free, warm.");
}

int run(std::vector<std::string> paths) {
  const Device device{"cuda:0"};
  int has_pools = 0;
  const cudaError_t status = cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, 0);
  if (status != cudaSuccess || has_pools == 0) {
    throw Error{ErrorCode::unavailable,
                std::string{"cudaMallocAsync cannot be used: "} +
                    cudaGetErrorString(status != cudaSuccess ? status : cudaErrorNotSupported)};
  }
  const bool named = !paths.empty();
  if (!named) paths = recorded_traces();
  std::printf("%s\n\n", device.description().c_str());
  std::vector<Result> results;
  results.reserve(paths.size());
  for (const std::string& path : paths) {
    const Trace trace = read_trace(path);
    // Each of the three contenders keeps its memory.
    if (named || 3 * trace.peak_live_bytes <= device.memory_info().total_bytes) {
      results.push_back(measure(trace, device));
    } else {
      std::printf("%s is left out: the GPU cannot hold it three times.\n", trace.name.c_str());
    }
  }
  print(results);
  return 0;
}

}  // namespace
}  // namespace forebay::cli

int main(int argc, char** argv) {
  try {
    return forebay::cli::run({argv + 1, argv + argc});
  } catch (const forebay::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return error.code() == forebay::ErrorCode::unavailable ? forebay::cli::skipped : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
