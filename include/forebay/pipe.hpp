#pragma once

#include <forebay/c/pipe.h>

#include <forebay/device.hpp>
#include <forebay/handle.hpp>
#include <forebay/pool.hpp>
#include <forebay/reservation.hpp>
#include <forebay/stream.hpp>

#include <array>
#include <bit>
#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <type_traits>

namespace forebay {

/// How long a call may wait. Any duration converts to it; with zero or less the call only tries.
using Timeout = std::chrono::duration<double>;
inline constexpr Timeout forever{FOREBAY_FOREVER};

/// A bounded queue of packets whose size is known at run time. `Pipe<T>` is the typed form. A counted handle.
/// Every member is thread-safe, and any number of threads may write and read at once.
///
/// In host, pinned or `sim` memory, threads and launches use the pipe. In the device memory of CUDA or
/// OpenCL, kernels do: there, and under `sim.strict` outside a launch that declares `range()`, the host has
/// `fill` and `drain`, and the calls that write, read or reserve throw `Error`.
class FOREBAY_API AnyPipe : public detail::Handle<forebay_pipe> {
 public:
  using Handle::Handle;
  /// An empty pipe for exactly `capacity` packets, from 1 to 2^30. Its block has the thread's label, and is
  /// allocated and freed on `stream`; unless it is host or pinned memory, this waits for that stream. Throws
  /// `OutOfMemory`, and `Error` for a size of 0 or a borrowed stream.
  AnyPipe(const Pool& pool, std::size_t packet_bytes, std::size_t capacity, const Stream& stream);
  /// On the default stream of the pool's device.
  AnyPipe(const Pool& pool, std::size_t packet_bytes, std::size_t capacity);

  /// Writes the packets in order, as room appears, so other writers' may come between them. Returns how many:
  /// fewer than `count` only if the time ran out or the pipe is closed.
  std::size_t write(const void* packets, std::size_t count,
                    Timeout timeout = forever) const;  // NOLINT(*-nodiscard)
  /// Waits for one packet, and reads up to `count`. Returns 0 if the time ran out or the pipe is finished.
  [[nodiscard]] std::size_t read(void* packets, std::size_t count, Timeout timeout = forever) const;

  /// Exactly `count` packets in a row, or none if the time ran out or a closed pipe can never supply them.
  /// Throws `Error` for 0 or more than the capacity.
  [[nodiscard]] AnyReservation reserve_write(std::size_t count, Timeout timeout = forever) const {
    AnyReservation made;
    open_writing(made, count, timeout);
    return made;
  }
  [[nodiscard]] AnyReservation reserve_read(std::size_t count, Timeout timeout = forever) const {
    AnyReservation made;
    open_reading(made, count, timeout);
    return made;
  }

  /// Waits for the work queued on `stream`, then writes as many packets from host memory as fit, and returns
  /// how many. In a GPU's memory no kernel may be writing the pipe meanwhile. Throws as `synchronize` does.
  std::size_t fill(const void* packets, std::size_t count,
                   const Stream& stream) const;  // NOLINT(*-nodiscard)
  /// The same for reading up to `count`.
  [[nodiscard]] std::size_t drain(void* packets, std::size_t count, const Stream& stream) const;

  /// The packets that a reader could take now. In a GPU's memory it first waits for `stream()`.
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] std::size_t capacity() const noexcept;
  [[nodiscard]] std::size_t packet_bytes() const noexcept;

  /// Makes later writes fail and wakes every waiting call. What was written or reserved before can still be
  /// read. A GPU's kernels do not see it.
  void close() const noexcept;
  [[nodiscard]] bool closed() const noexcept;
  /// It is closed, and readers have taken everything. It waits as `size` does.
  [[nodiscard]] bool finished() const;

  /// The pipe's block: a launch declares it among its writes, and `record_use` takes its `data`.
  [[nodiscard]] Range range() const noexcept;
  /// The ring of <forebay/pipe_layout.h>, for kernels. Throws `Error` unless it is in a GPU's memory.
  [[nodiscard]] void* device_ring() const;
  [[nodiscard]] Device device() const noexcept;
  /// The stream that orders its free.
  [[nodiscard]] Stream stream() const;

 protected:
  // In place: moving a reservation would cost more than making it.
  void open_writing(AnyReservation& empty, std::size_t count, Timeout timeout) const;
  void open_reading(AnyReservation& empty, std::size_t count, Timeout timeout) const;
};

/// A pipe of `T`. Each member behaves as `AnyPipe`'s of that name; a `try_` call has a time-out of zero.
template <class T>
class Pipe : public AnyPipe {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>,
                "packets are copied as bytes: pass anything else by pointer");
  static_assert(alignof(T) <= 64, "pools align to 64 bytes");

 public:
  /// For threads, from the default pool of `host`.
  explicit Pipe(std::size_t capacity) : Pipe{Device{"host"}.default_pool(), capacity} {}
  Pipe(const Pool& pool, std::size_t capacity) : AnyPipe{pool, sizeof(T), capacity} {}
  Pipe(const Pool& pool, std::size_t capacity, const Stream& stream)
      : AnyPipe{pool, sizeof(T), capacity, stream} {}
  /// Shares the pipe. Throws `Error` unless its packets have the size of `T`.
  explicit Pipe(const AnyPipe& pipe) : AnyPipe{pipe} { detail::require_packet_bytes(c_handle(), sizeof(T)); }

  // NOLINTBEGIN(modernize-use-nodiscard): a write that waits for ever fails only on a closed pipe
  bool write(const T& packet, Timeout timeout = forever) const {
    return AnyPipe::write(&packet, 1, timeout) != 0;
  }
  std::size_t write(std::span<const T> packets, Timeout timeout = forever) const {
    return AnyPipe::write(packets.data(), packets.size(), timeout);
  }
  std::size_t fill(std::span<const T> packets, const Stream& stream) const {
    return AnyPipe::fill(packets.data(), packets.size(), stream);
  }
  // NOLINTEND(modernize-use-nodiscard)
  [[nodiscard]] bool try_write(const T& packet) const { return write(packet, {}); }
  [[nodiscard]] std::size_t try_write(std::span<const T> packets) const { return write(packets, {}); }

  [[nodiscard]] std::optional<T> read(Timeout timeout = forever) const {
    std::array<std::byte, sizeof(T)> bytes;  // `T` need not have a default constructor
    if (AnyPipe::read(bytes.data(), 1, timeout) == 0) return std::nullopt;
    return std::bit_cast<T>(bytes);
  }
  [[nodiscard]] std::size_t read(std::span<T> packets, Timeout timeout = forever) const {
    return AnyPipe::read(packets.data(), packets.size(), timeout);
  }
  [[nodiscard]] std::size_t drain(std::span<T> packets, const Stream& stream) const {
    return AnyPipe::drain(packets.data(), packets.size(), stream);
  }
  [[nodiscard]] std::optional<T> try_read() const { return read(Timeout{}); }
  [[nodiscard]] std::size_t try_read(std::span<T> packets) const { return read(packets, {}); }

  [[nodiscard]] Reservation<T> reserve_write(std::size_t count, Timeout timeout = forever) const {
    Reservation<T> made;
    open_writing(made, count, timeout);
    return made;
  }
  [[nodiscard]] Reservation<const T> reserve_read(std::size_t count, Timeout timeout = forever) const {
    Reservation<const T> made;
    open_reading(made, count, timeout);
    return made;
  }
  [[nodiscard]] Reservation<T> try_reserve_write(std::size_t count) const { return reserve_write(count, {}); }
  [[nodiscard]] Reservation<const T> try_reserve_read(std::size_t count) const {
    return reserve_read(count, {});
  }
};

}  // namespace forebay
