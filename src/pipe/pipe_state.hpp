#pragma once

#include <forebay/buffer.hpp>
#include <forebay/pipe.hpp>

#include <cmath>
#include <cstring>
#include <optional>

#include "base/counted.hpp"
#include "device/deferred_task.hpp"
#include "pipe/device_ring.hpp"
#include "pipe/thread_ring.hpp"

struct forebay_pipe {
  forebay::detail::ReferenceCount references;
};

namespace forebay::detail {

/// A pipe's block, and the ring that suits its memory. The members implement `AnyPipe`. Those that the C API
/// also uses are inline, since a call would cost as much as their work.
class PipeState final : public forebay_pipe, public DeferredTask {
 public:
  PipeState(const Pool& pool, std::size_t packet_bytes, std::size_t capacity, const Stream& stream);

  [[gnu::always_inline]] std::size_t write(const void* packets, std::size_t count, Timeout timeout) {
    const auto* const first = static_cast<const std::byte*>(packets);
    std::uint64_t start = 0;
    if (!takes_fast_path(End::write, first, count, timeout, start)) return write_slow(first, count, timeout);
    copy_bytes(slots_.at(start), first, count * slots_.packet_bytes);
    threads_->commit_fast(End::write, {start, count});
    return count;
  }

  [[gnu::always_inline]] std::size_t read(void* packets, std::size_t count, Timeout timeout) {
    auto* const first = static_cast<std::byte*>(packets);
    std::uint64_t start = 0;
    if (!takes_fast_path(End::read, first, count, timeout, start)) return read_slow(first, count, timeout);
    copy_bytes(first, slots_.at(start), count * slots_.packet_bytes);
    threads_->commit_fast(End::read, {start, count});
    return count;
  }

  [[gnu::always_inline]] forebay_reservation reserve(End end, std::size_t count, Timeout timeout) {
    std::uint64_t start = 0;
    if (!takes_fast_path(end, this, count, timeout, start)) {
      const Run run = reserve_slow(end, count, timeout);
      if (run.count == 0) return {};
      start = run.start;
    }
    const std::size_t first = slots_.before_wrap({start, count});
    return {.pipe = this,
            .parts = {slots_.at(start), slots_.data},
            .counts = {first, count - first},
            .ticket = 2 * start + static_cast<std::uint64_t>(end)};
  }

  void commit(const forebay_reservation& open) noexcept { threads_->commit(end_of(open), run_of(open)); }
  void cancel(const forebay_reservation& open) noexcept {
    end_of(open) == End::write ? threads_->cancel(run_of(open)) : commit(open);
  }

  std::size_t fill(const void* packets, std::size_t count, const Stream& stream);
  std::size_t drain(void* packets, std::size_t count, const Stream& stream);
  [[nodiscard]] std::size_t size();
  void close() noexcept { threads_ ? threads_->close() : kernels_->close(); }
  [[nodiscard]] bool closed() const noexcept { return threads_ ? threads_->closed() : kernels_->closed(); }
  [[nodiscard]] bool finished() {
    return threads_ ? threads_->finished() : kernels_->finished(block_.stream());
  }
  [[nodiscard]] void* device_ring() const;

  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] std::size_t packet_bytes() const noexcept { return slots_.packet_bytes; }
  [[nodiscard]] Device device() const noexcept { return device_; }
  [[nodiscard]] const Buffer& block() const noexcept { return block_; }

  /// Destroys it, unless a reservation is open.
  bool try_finish() noexcept override {
    if (threads_ && !threads_->unused()) return false;
    delete this;
    return true;
  }

 private:
  /// Who can touch the packets.
  enum class Reach : std::uint8_t { threads, launches, kernels };

  [[nodiscard]] static Reach reach_of(const Pool& pool) noexcept;
  [[nodiscard]] static End end_of(const forebay_reservation& open) noexcept {
    return static_cast<End>(open.ticket % 2);
  }
  [[nodiscard]] static Run run_of(const forebay_reservation& open) noexcept {
    return {open.ticket / 2, open.counts[0] + open.counts[1]};
  }

  [[gnu::always_inline]] bool takes_fast_path(End end, const void* packets, std::size_t count,
                                              Timeout timeout, std::uint64_t& start) noexcept {
    return has_fast_paths_ && packets != nullptr && !std::isnan(timeout.count()) &&
           threads_->reserve_fast(end, count, start);
  }

  /// For one small packet, a call to `memcpy` would be a third of the time.
  static void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) noexcept {
    if (bytes == 4) {
      std::memcpy(to, from, 4);
    } else if (bytes == 8) {
      std::memcpy(to, from, 8);
    } else {
      std::memcpy(to, from, bytes);
    }
  }

  std::size_t write_slow(const std::byte* packets, std::size_t count, Timeout timeout);
  std::size_t read_slow(std::byte* packets, std::size_t count, Timeout timeout);
  [[nodiscard]] Run reserve_slow(End end, std::size_t count, Timeout timeout);
  /// Waits until one packet can be moved, and then moves as many of `count` as it can.
  template <End end, class Byte>
  std::size_t transfer(const Slots& slots, Byte* packets, std::size_t count, Timeout timeout) noexcept;
  void check_call(Timeout timeout) const;
  /// The slots at an address that any thread may touch.
  [[nodiscard]] Slots reachable_slots() const;
  /// The same, once the stream has finished.
  [[nodiscard]] Slots slots_after(const Stream& stream) const;

  const Reach reach_;
  const bool has_fast_paths_ = reach_ == Reach::threads && ThreadRing::has_fast_paths();
  const std::size_t capacity_;
  Slots slots_;
  const Device device_;
  Buffer block_;
  // It has one of the two.
  std::optional<DeviceRing> kernels_;
  std::optional<ThreadRing> threads_;
};

[[nodiscard]] inline PipeState& state_of(forebay_pipe* pipe) noexcept {
  return *static_cast<PipeState*>(pipe);
}

}  // namespace forebay::detail
