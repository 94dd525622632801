#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <future>
#include <numeric>
#include <vector>

#include "opencl/sequences.hpp"
#include "support/random.hpp"
#include "support/streams.hpp"

// Forebay's own contexts on a real driver with two devices.
namespace forebay::test {
namespace {

constexpr std::size_t word = sizeof(cl_uint);

std::size_t size_of(cl_mem memory) {
  std::size_t bytes = 0;
  check(clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof bytes, &bytes, nullptr));
  return bytes;
}

class Kernels : public testing::Test {
 public:
  void TearDown() override {
    device.synchronize();
    pool.validate();
  }

  Device device{"opencl:0"};
  Stream stream{device};
  Stream other{device};
  Pool pool{device};
  Sequences sequences{device};
};

TEST_F(Kernels, AbilitiesAreTheDriversOwn) {
  cl_uint bits = 0;
  cl_ulong largest = 0;
  check(
      clGetDeviceInfo(opencl::device_id(device), CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof bits, &bits, nullptr));
  check(clGetDeviceInfo(opencl::device_id(device), CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof largest, &largest,
                        nullptr));
  EXPECT_EQ(device.abilities().alignment, std::max(bits / 8, 256U));
  EXPECT_EQ(device.abilities().largest_allocation, largest / page * page);
  EXPECT_FALSE(device.abilities().host_accessible);
  EXPECT_THROW((void)pool.allocate(largest + 1, stream), OutOfMemory);
}

TEST_F(Kernels, TheHostReadsWhatAKernelWroteAndAKernelWhatTheHostWrote) {
  for (const cl_uint count : {1U, 1000U, 100'000U, 5'000'000U}) {
    void* block = pool.allocate(count * word, stream);
    std::vector<cl_uint> expected(count);
    std::iota(expected.begin(), expected.end(), 7);
    std::vector<cl_uint> seen(count);
    sequences.write(block, count, 7, stream);
    copy(seen.data(), block, count * word, stream);
    stream.synchronize();
    EXPECT_TRUE(seen == expected) << count;

    fill(block, 0, count * word, stream);
    EXPECT_EQ(sequences.count_wrong(block, count, 7, stream), count);
    copy(block, expected.data(), count * word, stream);
    EXPECT_EQ(sequences.count_wrong(block, count, 7, stream), 0U);
    pool.free(block, stream);
  }
}

TEST_F(Kernels, AnyPointerGivesABufferAndAnOffset) {
  void* before = allocate_filled(pool, 1000, 1, stream);
  void* block = allocate_filled(pool, 1000, 2, stream);
  const auto [buffer, at] = opencl::locate(offset(block, 3 * word));
  EXPECT_EQ(buffer, opencl::locate(before).buffer);
  sequences.writer.set(0, buffer);
  sequences.run_writer(static_cast<cl_uint>(at / word), 2, 40, opencl::queue(stream));
  std::array<cl_uint, 4> seen{};
  copy(seen.data(), offset(block, 2 * word), sizeof seen, stream);
  EXPECT_TRUE(holds(before, 1000, 1, stream));
  EXPECT_EQ(seen, (std::array<cl_uint, 4>{0x02020202, 40, 41, 0x02020202}));
}

TEST_F(Kernels, ASubBufferCoversJustWhatWasAskedAndIsMadeOnce) {
  const std::size_t alignment = device.abilities().alignment;
  void* block = pool.allocate(5001, stream);
  EXPECT_EQ(size_of(opencl::sub_buffer(block)), 5001U);
  EXPECT_EQ(size_of(opencl::sub_buffer(block, 10)), 10U);
  EXPECT_EQ(size_of(opencl::sub_buffer(offset(block, alignment))), 5001 - alignment);
  EXPECT_EQ(opencl::sub_buffer(block), opencl::sub_buffer(block, 5001));
  pool.free(block, stream);
  EXPECT_EQ(size_of(opencl::sub_buffer(pool.allocate(5000, stream))), 5000U);
}

TEST_F(Kernels, APointerThatCannotBeAnArgumentIsRefusedWithTheReason) {
  cl_kernel kernel = sequences.writer.get();
  void* block = pool.allocate(1000, stream);
  const Pool pinned{device, {.memory = MemoryKind::pinned}};
  const Pool host{Device{"host"}};
  const Pool second{Device{"opencl:1"}};
  EXPECT_ERROR(invalid_argument, opencl::set_argument(kernel, 0, offset(block, word)), "multiple", "locate");
  EXPECT_ERROR(invalid_argument, opencl::set_argument(kernel, 0, block, 1001), "1001", "1000");
  EXPECT_ERROR(invalid_argument, opencl::set_argument(kernel, 0, block, SIZE_MAX));
  EXPECT_ERROR(invalid_argument, opencl::set_argument(kernel, 0, pinned.allocate(8)), "pinned");
  EXPECT_ERROR(invalid_argument, opencl::set_argument(kernel, 0, host.allocate(8)), "host");
  EXPECT_ERROR(invalid_argument, opencl::set_argument(kernel, 0, second.allocate(8)), "context");
  EXPECT_ERROR(invalid_argument, opencl::set_argument(kernel, 0, &block), "block");
  EXPECT_ERROR(invalid_argument, opencl::set_argument(nullptr, 0, block), "null");
  EXPECT_ERROR(driver, opencl::set_argument(kernel, 9, block), "clSetKernelArg", "-49",
               "CL_INVALID_ARG_INDEX");
  EXPECT_ERROR(invalid_argument, opencl::locate(nullptr));
  pool.free(block, stream);
  EXPECT_ERROR(invalid_argument, opencl::sub_buffer(block), "block");
}

TEST_F(Kernels, ANullPointerIsANullArgument) {
  void* block = allocate_filled(pool, 1000, 3, stream);
  opencl::set_argument(sequences.writer.get(), 0, block);
  opencl::set_argument(sequences.writer.get(), 0, pool.allocate(0, stream));
  sequences.run_writer(0, 10, 0, opencl::queue(stream));
  EXPECT_TRUE(holds(block, 1000, 3, stream));
}

TEST_F(Kernels, OtherBackEndsHaveNoOpenclHandles) {
  const Stream simulated{Device{"sim:0"}};
  EXPECT_ERROR(invalid_argument, opencl::context(Device{"host"}), "host", "OpenCL");
  EXPECT_ERROR(invalid_argument, opencl::device_id(simulated.device()), "sim:0");
  EXPECT_ERROR(invalid_argument, opencl::queue(simulated), "sim:0");
  EXPECT_ERROR(invalid_argument, opencl::event(simulated.record()), "OpenCL");
}

TEST_F(Kernels, ALateKernelOnAFreedBlockSparesTheNextOwner) {
  constexpr cl_uint count = mib / word;
  const Pool tight{device, {.limit = page}};
  for (const Stream& first : {stream, Stream::wrap(device, opencl::queue(stream))}) {
    void* block = tight.allocate(page, first);
    Stall stall{stream};
    sequences.write(block, count, 1, stream);
    tight.free(block, first);
    void* next = tight.allocate(page, other);
    sequences.write(next, count, 500, other);
    let_run(other);
    stall.release();
    stream.synchronize();
    EXPECT_EQ(sequences.count_wrong(next, count, 500, other), 0U);
    tight.free(next, other);
  }
}

TEST_F(Kernels, TwoQueuesWriteTheHalvesOfOneBlock) {
  constexpr cl_uint half = 64 * kib;
  void* block = pool.allocate(2 * half * word, stream);
  record_use(block, other);
  Stall stall{stream};
  sequences.write(block, half, 0, stream);
  sequences.write(offset(block, half * word), half, half, other);
  other.synchronize();
  stall.release();
  EXPECT_EQ(sequences.count_wrong(block, 2 * half, 0, stream), 0U);
}

TEST_F(Kernels, DataCrossesBetweenTwoDevicesOnEitherOnesQueue) {
  constexpr cl_uint count = 300'000;
  const Device second{"opencl:1"};
  ASSERT_NE(opencl::device_id(second), opencl::device_id(device));
  const Stream there{second};
  const Pool second_pool{second};
  const Sequences second_sequences{second};
  void* from = pool.allocate(count * word, stream);
  void* to = second_pool.allocate(count * word, there);
  cl_uint first = 0;
  for (const Stream& copier : {stream, there}) {
    lag(stream);
    sequences.write(from, count, ++first, stream);
    copier.wait(stream.record());
    copy(to, from, count * word, copier);
    there.wait(copier.record());
    EXPECT_EQ(second_sequences.count_wrong(to, count, first, there), 0U);
  }
}

TEST_F(Kernels, AHostFunctionSitsBetweenKernels) {
  const Pool pinned{device, {.memory = MemoryKind::pinned}};
  auto* host = static_cast<cl_uint*>(pinned.allocate(100 * word, stream));
  void* block = pool.allocate(100 * word, stream);
  sequences.write(block, 100, 0, stream);
  for (int round = 0; round < 50; ++round) {
    copy(host, block, 100 * word, stream);
    stream.call([host] { std::for_each_n(host, 100, [](cl_uint& each) { ++each; }); });
    copy(block, host, 100 * word, stream);
  }
  EXPECT_EQ(sequences.count_wrong(block, 100, 50, stream), 0U);
}

TEST_F(Kernels, AHostFunctionThatBlocksStopsNoOtherQueue) {
  std::promise<void> second_ran;
  std::future_status seen{};
  stream.call([&, ran = second_ran.get_future().share()] { seen = ran.wait_for(std::chrono::seconds{50}); });
  let_run(stream);
  other.call([&] { second_ran.set_value(); });
  stream.synchronize();
  other.synchronize();
  EXPECT_EQ(seen, std::future_status::ready);
}

TEST_F(Kernels, InteropInsideAHostFunctionIsRefused) {
  void* block = pool.allocate(1000, stream);
  stream.call([&] { EXPECT_ERROR(invalid_state, opencl::sub_buffer(block), "callback"); });
  stream.synchronize();
}

TEST_F(Kernels, RandomBlocksOnTwoQueuesKeepWhatKernelsWrote) {
  struct Live {
    void* block;
    cl_uint count;
    cl_uint first;
    const Stream* stream;
  };
  for (std::uint64_t seed = first_seed(); seed < first_seed() + seed_count(2); ++seed) {
    Random random{seed};
    const Pool limited{device, {.limit = 128 * mib}};
    std::vector<Live> live;
    for (cl_uint step = 0; step < 300; ++step) {
      const Stream* on = random.one_in(2) ? &stream : &other;
      const auto count = static_cast<cl_uint>(random.size(18));
      live.push_back({limited.allocate(count * word, *on), count, step * 1000, on});
      sequences.write(live.back().block, count, step * 1000, *on);
      if (live.size() < 20) continue;
      std::swap(random.pick(live), live.back());
      const Live gone = live.back();
      live.pop_back();
      if (random.one_in(2)) {
        ASSERT_EQ(sequences.count_wrong(gone.block, gone.count, gone.first, *gone.stream), 0U)
            << "seed " << seed;
      }
      limited.free(gone.block, *gone.stream);
    }
    device.synchronize();
  }
}

TEST_F(Kernels, AForkedChildIsRefusedAndTheParentGoesOn) {
  void* block = pool.allocate(1000 * word, stream);
  sequences.write(block, 1000, 5, stream);
  const Event written = stream.record();
  const pid_t child = fork();
  if (child == 0) {
    alarm(50);
    const auto refused = [](const std::function<void()>& action) {
      return static_cast<bool>(fails_with(ErrorCode::invalid_state, action, {"fork"}));
    };
    pool.free(block, stream);
    const bool all = refused([&] { (void)pool.allocate(8, stream); }) &&
                     refused([&] { stream.synchronize(); }) && refused([&] { (void)written.done(); }) &&
                     refused([&] { (void)opencl::context(device); }) &&
                     refused([] { (void)Stream{Device{"opencl:1"}}; });
    _exit(all ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(sequences.count_wrong(block, 1000, 5, stream), 0U);
}

}  // namespace
}  // namespace forebay::test
