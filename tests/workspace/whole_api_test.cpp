// Buffers, textures, workspaces and arrays in one program, spelled as users write it. These names and offsets
// are a promise.
#include <gtest/gtest.h>
#include <forebay/forebay.hpp>

TEST(WholeApi, ThePromisedNamesCompileAndTheOffsetsHold) {
  forebay::Device device{"sim:0"};
  forebay::Stream stream{device};
  forebay::Pool pool{device, {.limit = 1 << 30}};

  forebay::Buffer halo = pool.buffer(4096, "halo", stream);
  forebay::Buffer same = forebay::Buffer::find(halo.data<float>() + 17);
  EXPECT_TRUE(same.label() == "halo" && halo.use_count() == 2);
  forebay::Texture<float> texture{halo.data<float>() + 4};
  EXPECT_EQ(texture.size(), 1020U);

  forebay::Workspace scratch{stream, {.device_bytes = 65536, .host_bytes = 65536}};
  {
    auto scope = scratch.open();
    forebay::Array<float> a{{5, 5}, scratch};
    EXPECT_TRUE(scratch.device_offset() == 164 && scratch.host_offset() == 64);
    float corner = a.read_host()(0, 0);
    EXPECT_EQ(scratch.host_offset(), 164U);
    EXPECT_EQ(corner, 0);
  }
  EXPECT_EQ(scratch.device_offset() + scratch.host_offset(), 0U);
}
