#include <forebay/forebay.h>
#include <array>
#include <optional>

#include "support/fixtures.hpp"
#include "support/streams.hpp"

namespace forebay::test {
namespace {

CONFORMANCE_SUITE(Textures, device_targets());

using Reason = TextureError::Reason;

template <class T>
std::optional<Reason> refusal(const void* pointer, const Buffer& buffer = {}) {
  try {
    (void)Texture<T>{static_cast<const T*>(pointer), buffer};
    return std::nullopt;
  } catch (const TextureError& error) {
    EXPECT_EQ(error.code(), ErrorCode::invalid_argument);
    return error.reason();
  }
}

TEST_P(Textures, NullAndAnEmptyBufferGiveAnEmptyView) {
  const Buffer empty = pool.buffer(0, "empty", stream);
  const Buffer short_of_one = pool.buffer(3, "short", stream);
  for (const auto& each : {Texture<float>{}, Texture<float>{nullptr}, Texture<float>{nullptr, short_of_one},
                           Texture<float>{empty.data<float>(), empty}, Texture<float>{short_of_one}}) {
    EXPECT_TRUE(each.empty() && each.data() == nullptr && each.native_handle() == 0);
  }
}

TEST_P(Textures, ItsThreeErrorsAreDistinctAndBoundsComeBeforeAlignment) {
  const Buffer buffer = pool.buffer(10 * sizeof(float) + 3, "grid", stream);
  void* const plain = pool.allocate(64, stream);
  EXPECT_EQ(refusal<float>(this), Reason::untracked);
  EXPECT_EQ(refusal<float>(plain), Reason::untracked);
  EXPECT_EQ(refusal<float>(plain, buffer), Reason::out_of_bounds);
  EXPECT_EQ(refusal<float>(buffer.data<float>() - 1, buffer), Reason::out_of_bounds);
  for (const Buffer& given : {Buffer{}, buffer}) {
    EXPECT_EQ(refusal<float>(offset(buffer.data(), 36), given), std::nullopt);
    EXPECT_EQ(refusal<float>(offset(buffer.data(), 39), given), Reason::misaligned);
    EXPECT_EQ(refusal<float>(offset(buffer.data(), 40), given), Reason::out_of_bounds);
    EXPECT_EQ(refusal<float>(offset(buffer.data(), 41), given), Reason::out_of_bounds);
  }
  using Triple = std::array<float, 3>;
  EXPECT_EQ(refusal<Triple>(offset(buffer.data(), 12)), std::nullopt);
  EXPECT_EQ(refusal<Triple>(offset(buffer.data(), 16)), Reason::misaligned);
  pool.free(plain, stream);

  forebay_texture view{};
  EXPECT_EQ(forebay_texture_view(offset(buffer.data(), 8), 4, nullptr, &view), FOREBAY_OK);
  EXPECT_EQ(view.size, 8U);
  EXPECT_EQ(forebay_texture_view(offset(buffer.data(), 9), 4, nullptr, &view),
            FOREBAY_ERROR_INVALID_ARGUMENT);
  EXPECT_TRUE(mentions(forebay_last_error(), {"misaligned", "grid"}));
  EXPECT_EQ(forebay_texture_view(buffer.data(), 0, nullptr, &view), FOREBAY_ERROR_INVALID_ARGUMENT);
}

TEST_P(Textures, OneObjectServesEachFormatEvenInARaceAndNoViewCounts) {
  const Buffer buffer = pool.buffer(4096, "shared", stream);
  std::array<std::uint64_t, 4> handles{};
  on_threads(handles.size(), [&](std::size_t thread) {
    handles[thread] = Texture<float>{buffer.data<float>() + thread}.native_handle();
  });
  const Texture<int> words{buffer.data<int>() + 4, buffer};
  for (const std::uint64_t each : handles) EXPECT_EQ(each, words.native_handle());
  EXPECT_EQ(words.size(), 1020U);
  const Texture<std::array<int, 4>> wide{buffer};
  EXPECT_EQ((Texture<std::array<double, 4>>{buffer}.native_handle()), wide.native_handle());
  EXPECT_TRUE(wide.native_handle() == 0 || wide.native_handle() != words.native_handle());
  EXPECT_EQ(Texture<short>{buffer}.native_handle(), 0U);
  EXPECT_EQ(buffer.use_count(), 1U);
}

TEST_P(Textures, AHostKernelReadsTheSameValuesThroughAViewAndATexture) {
  if (!device.abilities().launch) GTEST_SKIP() << "its kernels are tested with its back end";
  const Buffer buffer = pool.buffer(100 * sizeof(int), "squares", stream);
  const Texture<int> outside{buffer.data<int>() + 4};
  std::array<int, 2> read{};
  const auto kernel = [&, view = buffer.view<int>()] {
    for (std::size_t i = 0; i < view.size(); ++i) view[i] = static_cast<int>(i * i);
    read = {outside[95], Texture<int>{view.data() + 2}[1]};
  };
  stream.launch(kernel, {outside.range()}, {buffer.range()});
  stream.synchronize();
  EXPECT_EQ(read, (std::array{99 * 99, 9}));
}

}  // namespace
}  // namespace forebay::test
