#pragma once

#include <forebay/stream.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

// The stream order of memory that an object owns, for C++'s buffers and for everything that Python hands out.
// This header is not installed.
namespace forebay::detail {

class PendingWork;

/// Knows which work may be using some memory, and how to keep the memory from reuse until that is done. It
/// does not own the memory. Copies share one record of the work. Every member is thread-safe, and throws
/// `Error` if the driver fails.
class FOREBAY_API OrderedMemory {
 public:
  enum class Kind : std::uint8_t {
    address,    ///< The caller orders it and keeps it alive.
    transient,  ///< It may go when the call returns, so the call waits for its work.
    block,      ///< A pool's or adopted. Work on another stream is recorded as a use.
    managed,    ///< Its allocation keeps track of the uses.
    scope,      ///< Managed memory on a device, for work on the scope's stream alone.
    /// It is reused in the order of its own stream, so work on another is ordered with that one both ways.
    scratch,
    host_scratch,  ///< The same, and the CPU may use it however busy that stream is.
    /// The same, while the CPU may write it at any time. Work is queued only when nothing is ahead of it, so
    /// that an interrupted call leaves none behind to overwrite later writes.
    live_scratch,
  };

  /// `stream` is its own: whatever is queued there may be using it. Scopes and scratch memory need one. Two
  /// descriptions of the same memory share their record through `same`.
  explicit OrderedMemory(Kind kind, std::optional<Stream> stream = {}, const OrderedMemory* same = nullptr);

  [[nodiscard]] Kind kind() const noexcept { return kind_; }
  [[nodiscard]] const std::optional<Stream>& stream() const noexcept { return stream_; }

  /// Notes that the work queued on `stream` so far uses it.
  void add_work(const Stream& stream) const;
  /// `record_use`, after which the next `wait` also covers all that `stream` has by then.
  void add_user(const void* data, const Stream& stream) const;
  /// Keeps it from reuse until `stream` has done what it has now. `data` is null if it has no bytes.
  void keep_for(const void* data, const Stream& stream) const;

  /// Makes `stream` wait for the work that may be using it.
  void order_before(const Stream& stream) const;
  /// Blocks until that work is done, and leaves a callback's failure for `synchronize` to report. Inside a
  /// callback, which has its place in the order already, it does nothing.
  void wait() const;

 private:
  [[nodiscard]] const Stream* busy_stream() const noexcept;

  Kind kind_;
  std::optional<Stream> stream_;
  std::shared_ptr<PendingWork> work_;
};

struct OrderedRange {
  OrderedMemory memory;
  const void* data{};  ///< Null if it has no bytes.
};

/// Has `enqueue` queue work on the ranges, and keeps each from reuse until that is done. With no `stream` it
/// takes that of the first range that has one, and orders the work after all earlier work on every range and
/// before later work on their own streams. If a wait for transient memory fails, the stream keeps `owner`.
FOREBAY_API void queue_in_order(std::span<const OrderedRange> ranges, const Stream* stream,
                                const std::function<void(const Stream&)>& enqueue,
                                const std::shared_ptr<void>& owner = {});

/// Hands memory to another library's stream, which is made to wait for it; with none, nothing is ordered.
/// The result holds `owner`. The consumer's work may still be running when the result goes, so reuse is then
/// ordered after its stream if that is one of Forebay's, and else `owner` is held until a device barrier.
[[nodiscard]] FOREBAY_API std::shared_ptr<void> export_to_device(const OrderedRange& range,
                                                                 const Device& device,
                                                                 std::optional<void*> native_stream,
                                                                 std::shared_ptr<void> owner);

}  // namespace forebay::detail
