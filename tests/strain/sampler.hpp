#pragma once

#include "support/managed.hpp"
#include "support/random.hpp"

namespace forebay::test {

/// One thing of each of the five parts, of random sizes, with a value queued for all their bytes.
class Sampler {
 public:
  Sampler(const Pool& pool, const Pool& pinned, const Stream& stream, Random& random);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler() { pool_.free(block_, stream_); }

  /// Waits for the stream, and empties the pipe, so call it once.
  void expect_values() const;

 private:
  Pool pool_;
  Stream stream_;
  std::uint8_t value_;
  Buffer buffer_;
  Workspace scratch_;
  Array<std::uint8_t> array_;
  Managed managed_;
  Pipe<std::uint8_t> pipe_;
  std::size_t block_bytes_;
  void* block_;
};

}  // namespace forebay::test
