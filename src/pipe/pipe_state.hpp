#pragma once

#include <forebay/buffer.hpp>
#include <forebay/pipe.hpp>

#include <cmath>
#include <cstring>
#include <optional>

#include "base/counted.hpp"
#include "pipe/device_ring.hpp"
#include "pipe/thread_ring.hpp"

struct forebay_pipe {
  forebay::detail::ReferenceCount references;
};

namespace forebay::detail {

/// A pipe's block, and the ring that suits its memory. The members are `AnyPipe`'s; those that the C
/// functions share with it are inline, since a call costs as much as they do.
class PipeState final : public forebay_pipe {
 public:
  PipeState(const Pool& pool, std::size_t packet_bytes, std::size_t capacity, const Stream& stream);

  [[gnu::always_inline]] std::size_t write(const void* packets, std::size_t count, Timeout timeout) {
    check_call(packets, count, timeout);
    const auto* const first = static_cast<const std::byte*>(packets);
    const std::size_t written = transfer<End::write>(slots_, first, count, {});
    return written == count || timeout <= Timeout{} ? written : write_rest(first, written, count, timeout);
  }

  [[gnu::always_inline]] std::size_t read(void* packets, std::size_t count, Timeout timeout) {
    check_call(packets, count, timeout);
    return transfer<End::read>(slots_, static_cast<std::byte*>(packets), count, timeout);
  }

  template <End end>
  [[gnu::always_inline]] forebay_reservation reserve(std::size_t count, Timeout timeout) {
    check_call(this, count, timeout);
    if (count == 0 || count > capacity_) refuse_reservation(count);
    const Run run = threads_->reserve(end, count, count, timeout);
    if (run.count == 0) return {};
    const std::size_t first = slots_.before_wrap(run);
    return {.pipe = this,
            .parts = {slots_.at(run.start), slots_.data},
            .counts = {first, count - first},
            .ticket = 2 * run.start + static_cast<std::uint64_t>(end)};
  }

  void commit(const forebay_reservation& open) noexcept {
    threads_->commit(static_cast<End>(open.ticket % 2), {open.ticket / 2, open.counts[0] + open.counts[1]});
  }

  std::size_t fill(const void* packets, std::size_t count, const Stream& stream);
  std::size_t drain(void* packets, std::size_t count, const Stream& stream);
  [[nodiscard]] std::size_t size();
  void close() noexcept { threads_ ? threads_->close() : kernels_->close(); }
  [[nodiscard]] bool closed() const noexcept { return threads_ ? threads_->closed() : kernels_->closed(); }
  [[nodiscard]] bool finished() { return threads_ ? threads_->finished() : closed() && size() == 0; }
  [[nodiscard]] void* device_ring() const;

  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] std::size_t packet_bytes() const noexcept { return slots_.packet_bytes; }
  [[nodiscard]] Device device() const noexcept { return device_; }
  [[nodiscard]] const Buffer& block() const noexcept { return block_; }

  /// Whether it may be destroyed, which an open reservation puts off.
  [[nodiscard]] bool wait_until_unused(Timeout timeout) noexcept {
    return !threads_ || threads_->wait_until_unused(timeout);
  }

 private:
  /// Who can touch the packets.
  enum class Reach : std::uint8_t { threads, launches, kernels };

  [[nodiscard]] static Reach reach_of(const Pool& pool) noexcept;

  [[gnu::always_inline]] void check_call(const void* packets, std::size_t count, Timeout timeout) const {
    if (reach_ != Reach::threads || packets == nullptr || std::isnan(timeout.count())) [[unlikely]] {
      check_unusual_call(packets, count, timeout);
    }
  }

  /// As many of `count` as can be had, once one can.
  template <End end, class Byte>
  [[gnu::always_inline]] std::size_t transfer(const Slots& slots, Byte* packets, std::size_t count,
                                              Timeout timeout) noexcept {
    if (count == 0) return 0;
    const Run run = threads_->reserve(end, 1, std::min(count, capacity_), timeout);
    if (run.count == 0) return 0;
    slots.transfer<end>(run, packets,
                        [](void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); });
    threads_->commit(end, run);
    return run.count;
  }

  std::size_t write_rest(const std::byte* packets, std::size_t written, std::size_t count,
                         Timeout timeout) noexcept;
  void check_unusual_call(const void* packets, std::size_t count, Timeout timeout) const;
  [[noreturn]] void refuse_reservation(std::size_t count) const;
  /// Waits for the stream, and gives the slots at an address that this thread may touch.
  [[nodiscard]] Slots slots_after(const Stream& stream) const;

  const Reach reach_;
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
