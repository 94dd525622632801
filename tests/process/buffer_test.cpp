#include <forebay/forebay.h>
#include <cstdlib>
#include <stdexcept>

#include "process/child.hpp"

namespace forebay::test {
namespace {

TEST(BufferAtExit, AStaticHandleMayBeDroppedAfterItsPool) {
  in_new_process("", [] {
    static std::vector<Buffer> dropped_last;
    static std::vector<Pool> pools{Pool{Device{"host"}}, Pool{Device{"sim:0"}}};
    for (const Pool& pool : pools) {
      const Stream stream{pool.device()};
      const Buffer& buffer = dropped_last.emplace_back(pool.buffer(mib, "hist", stream));
      lag(stream);
      fill(buffer.data(), 1, mib, stream);
      dropped_last.push_back(Buffer::adopt(buffer.data(), 8, "part", stream, [](void*) {}));
    }
  });
}

[[noreturn]] void leak_and_exit(const char* options) {
  setenv("FOREBAY_OPTIONS", options, 1);  // NOLINT(concurrency-mt-unsafe)
  const Pool pool = Device{"sim:0"}.default_pool();
  static const Buffer no_leak = pool.buffer(mib, "static");
  for (int count = 0; count < 2; ++count) forebay_buffer_retain(pool.buffer(kib, "halo").c_handle());
  (void)pool.allocate(100);
  std::exit(0);  // NOLINT(concurrency-mt-unsafe)
}

TEST(BufferAtExit, LeaksAreListedOnRequestButWhatStaticsHoldIsNot) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      leak_and_exit("leaks=on"), testing::ExitedWithCode(0),
      "in 3 blocks are live at exit:\n.*\"halo\" 2 KiB in 2 blocks .0x[0-9a-f]+ on sim:0.*no label. 100 B");
  EXPECT_EXIT(leak_and_exit(""), testing::ExitedWithCode(0), "^$");
}

TEST(BufferDeleter, WhatItThrowsBecomesAWarning) {
  int value = 0;
  testing::internal::CaptureStderr();
  Buffer::adopt(&value, sizeof value, "", Device{"host"}.default_stream(), [](void*) {
    throw std::runtime_error{"no way"};
  }).reset();
  EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(), {"deleter threw", "no way"}));
}

TEST(BufferInAFork, HostBuffersGoOnWorkingAndADevicesAreDroppedQuietly) {
  const Pool host{Device{"host"}};
  Buffer on_host = host.buffer(1000, "kept");
  Buffer on_device = Pool{Device{"sim:0"}}.buffer(mib, "left behind");
  in_fork([&] {
    EXPECT_EQ(Buffer::find(on_host.data()), on_host);
    on_host = host.buffer(mib, "new");
    on_device.reset();
    EXPECT_EQ(host.stats().in_use_bytes, mib);
  });
}

TEST(DesignExample, ABufferIsFoundAndViewedAsATexture) {
  const Device device{"sim:0"};
  const Stream stream{device};
  const Pool pool{device, {.limit = 1 << 30}};
  const Buffer halo = pool.buffer(4096, "halo", stream);
  const Buffer same = Buffer::find(halo.data<float>() + 17);
  EXPECT_TRUE(same.label() == "halo" && halo.use_count() == 2);
  const Texture<float> texture{halo.data<float>() + 4};
  EXPECT_EQ(texture.size(), 1020U);
}

}  // namespace
}  // namespace forebay::test
