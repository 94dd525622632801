#include "strain/sampler.hpp"

#include <vector>

namespace forebay::test {

Sampler::Sampler(const Pool& pool, const Pool& pinned, const Stream& stream, Random& random)
    : pool_{pool},
      stream_{stream},
      value_{static_cast<std::uint8_t>(1 + random.below(255))},
      buffer_{pool.buffer(random.size(12), "sample", stream)},
      scratch_{stream, {.device_bytes = kib, .host_bytes = kib, .device_pool = pool, .host_pool = pinned}},
      array_{Shape{random.size(11)}, scratch_},
      managed_{random.size(13), pool.device()},
      pipe_{pool, random.size(6), stream},
      // Too large for a slab, so that the pool has both kinds of region.
      block_bytes_{32 * kib + random.size(12)},
      block_{allocate_filled(pool, block_bytes_, value_, stream)} {
  fill(buffer_.data<char>(), value_, buffer_.bytes(), stream);
  fill(array_.overwrite_device().data(), value_, array_.bytes(), stream);
  const managed::Scope scope{managed_.data, managed_.bytes, Access::write, stream};
  fill(scope.data<char>(), value_, scope.bytes(), stream);
  stream.launch([pipe = pipe_, packets = std::vector(pipe_.capacity(), value_)] { pipe.write(packets); }, {},
                {pipe_.range()});
}

void Sampler::expect_values() const {
  EXPECT_TRUE(holds(block_, block_bytes_, value_, stream_));
  EXPECT_TRUE(holds(buffer_.data(), buffer_.bytes(), value_, stream_));
  EXPECT_TRUE(Buffer::find(buffer_.data<char>() + buffer_.bytes() - 1) == buffer_);
  EXPECT_TRUE(all_equal(array_.read_host().data(), array_.bytes(), value_));
  EXPECT_TRUE(all_equal(managed_.data, managed_.bytes, value_));
  std::vector<std::uint8_t> packets(pipe_.capacity());
  EXPECT_EQ(pipe_.drain(packets, stream_), packets.size());
  EXPECT_TRUE(all_equal(packets.data(), packets.size(), value_));
}

}  // namespace forebay::test
