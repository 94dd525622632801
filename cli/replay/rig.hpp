#pragma once

#include <forebay/forebay.h>
#include <forebay/pool.hpp>

#include <vector>

#include "replay/script.hpp"

namespace forebay::cli {

/// Throws this thread's last error of the C API: `Exhausted` for lack of memory, else `Error`.
[[noreturn]] void throw_status(forebay_status status);

/// A pool and its streams as the timed loops see them: bare calls to the C API.
struct PoolAllocator {
  forebay_pool* pool;
  forebay_stream* const* streams;

  void allocate(std::size_t bytes, std::size_t stream, void*& block) const {
    const forebay_status status = forebay_allocate(pool, bytes, streams[stream], &block);
    if (status != FOREBAY_OK) throw_status(status);
  }
  void free(void* block, std::size_t stream) const {
    const forebay_status status = forebay_free(pool, block, streams[stream]);
    if (status != FOREBAY_OK) throw_status(status);
  }
  void use(void* block, std::size_t stream) const {
    const forebay_status status = forebay_record_use(block, streams[stream]);
    if (status != FOREBAY_OK) throw_status(status);
  }
};

enum class StreamKind : std::uint8_t {
  default_first,  ///< Stream 0 is the device's default stream; the rest are created.
  created,
  native,  ///< Created, and their native handles taken, so the pool can never assume that they are idle.
};

/// Where work is to run.
struct Setting {
  Device device;
  PoolOptions options{};
  StreamKind streams = StreamKind::default_first;
};

/// A fresh pool with streams of its own.
class Rig {
 public:
  Rig(const Setting& setting, std::size_t streams);

  [[nodiscard]] PoolAllocator allocator() const { return {pool_.c_handle(), handles_.data()}; }
  [[nodiscard]] const Pool& pool() const { return pool_; }
  [[nodiscard]] const std::vector<Stream>& streams() const { return streams_; }

  /// Runs a script once, and returns the nanoseconds for each allocation with its free.
  double run(const Script& script) const;  // NOLINT(modernize-use-nodiscard): also run for its effect

 private:
  std::vector<Stream> streams_;
  std::vector<forebay_stream*> handles_;
  Pool pool_;
};

}  // namespace forebay::cli
