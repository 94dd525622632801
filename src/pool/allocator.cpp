#include <forebay/allocator.hpp>

#include <algorithm>
#include <new>

#include "base/fail.hpp"
#include "pool/pool_state.hpp"

namespace forebay::detail {
namespace {

class ExplainedBadAlloc final : public std::bad_alloc {
 public:
  // NOLINTNEXTLINE(bugprone-throw-keyword-missing): the cause is kept for its message
  explicit ExplainedBadAlloc(const OutOfMemory& cause) noexcept : cause_{cause} {}

  [[nodiscard]] const char* what() const noexcept override { return cause_.what(); }

 private:
  OutOfMemory cause_;
};

}  // namespace

void require_host_memory(const Pool& pool) {
  if (state_of(pool).settings().traits.cpu_written) return;
  fail(ErrorCode::invalid_argument,
       "containers cannot use the device memory of {}, which the CPU may not touch when it likes; use a pool "
       "on "
       "host, or one with memory=pinned",
       pool.device().name());
}

void free_or_warn(const Pool& pool, void* pointer, const Stream& stream) noexcept {
  try {
    pool.free(pointer, stream);
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void* allocate_or_bad_alloc(const Pool& pool, std::size_t bytes, std::size_t alignment,
                            const Stream& stream) {
  try {
    return pool.allocate_aligned(std::max<std::size_t>(bytes, 1), alignment, stream);
  } catch (const OutOfMemory& error) {
    throw_bad_alloc(error);
  }
}

void throw_bad_alloc(const OutOfMemory& cause) {
  throw ExplainedBadAlloc{cause};
}

}  // namespace forebay::detail
