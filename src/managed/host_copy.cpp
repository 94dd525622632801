#include "managed/host_copy.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "managed/faults.hpp"

namespace forebay::detail::paging {
namespace {

// Waking a thread costs about as much as copying one small piece.
constexpr std::size_t small_piece_bytes = 256 * kib;
constexpr std::size_t bytes_worth_two_threads = 4 * small_piece_bytes;
// So much would not stay in a core's caches anyway.
constexpr std::size_t bytes_worth_streaming = 16 * mib;
// What one page table maps, so that the two threads seldom want the same one's lock.
constexpr std::size_t large_piece_bytes = 2 * mib;

/// Uses non-temporal stores, which avoid reading each cache line that is about to be overwritten.
void stream_bytes(void* to, const void* from, std::size_t bytes) noexcept {
#ifdef __SSE2__
  if ((address_of(to) | address_of(from) | bytes) % sizeof(__m128i) == 0) {
    auto* target = static_cast<__m128i*>(to);
    const auto* source = static_cast<const __m128i*>(from);
#pragma GCC unroll 4
    for (std::size_t index = 0; index < bytes / sizeof(__m128i); ++index) {
      _mm_stream_si128(target + index, _mm_load_si128(source + index));
    }
    _mm_sfence();
    return;
  }
#endif
  std::memcpy(to, from, bytes);
}

struct CopyJob {
  Address to;
  Address from;
  std::size_t bytes;
  PieceWork& work;
  std::atomic<std::size_t> taken{};

  void take_pieces() noexcept {
    const bool large = bytes >= bytes_worth_streaming;
    const std::size_t step = large ? large_piece_bytes : small_piece_bytes;
    for (std::size_t at = taken.fetch_add(step); at < bytes; at = taken.fetch_add(step)) {
      const std::size_t piece = std::min(step, bytes - at);
      work.before(at, piece);
      if (large) {
        stream_bytes(pointer_to(to + at), pointer_to(from + at), piece);
      } else {
        std::memcpy(pointer_to(to + at), pointer_to(from + at), piece);
      }
      work.after(at, piece);
    }
  }
};

class SecondCopier {
 public:
  /// Never waits for the second thread to be scheduled, but only for a piece that it has begun.
  void share(CopyJob& job) noexcept {
    std::unique_lock guard{mutex_};
    if (!started_) started_ = succeeds([] { start_fault_thread([] { immortal<SecondCopier>().serve(); }); });
    offered_ = &job;
    guard.unlock();
    job_offered_.notify_one();
    job.take_pieces();
    guard.lock();
    offered_ = nullptr;
    job_left_.wait(guard, [&] { return !working_; });
  }

 private:
  [[noreturn]] void serve() {
    std::unique_lock guard{mutex_};
    for (;;) {
      job_offered_.wait(guard, [&] { return offered_ != nullptr; });
      CopyJob& job = *std::exchange(offered_, nullptr);
      working_ = true;
      guard.unlock();
      job.take_pieces();
      guard.lock();
      working_ = false;
      job_left_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable job_offered_;
  std::condition_variable job_left_;
  CopyJob* offered_{};
  bool working_{};
  bool started_{};
};

}  // namespace

void copy_on_host(void* to, const void* from, std::size_t bytes, PieceWork& work) noexcept {
  struct Cores {
    unsigned count = std::thread::hardware_concurrency();
  };
  CopyJob job{address_of(to), address_of(from), bytes, work};
  if (bytes >= bytes_worth_two_threads && immortal<Cores>().count > 1)
    succeeds([&] { immortal<SecondCopier>().share(job); });
  job.take_pieces();
}

}  // namespace forebay::detail::paging
