#pragma once

#include <forebay/stream.hpp>

#include <memory>
#include <optional>
#include <vector>

namespace forebay::detail {

class DeviceState;

/// The live stream that Forebay made or wraps with this native handle, if there is one.
[[nodiscard]] std::optional<Stream> known_stream(DeviceState& device, void* native);

/// The work that streams have been given on some memory since the host last waited for it. It holds events
/// rather than streams, since the caller may destroy a wrapped stream once its own handles have gone. Every
/// member is thread-safe.
class PendingWork {
 public:
  /// Adds what `stream` has now. In a capture, adds what it has when the work is next asked for.
  void add(const Stream& stream);
  /// Adds whatever `stream` has when the work is next asked for. This does hold the stream.
  void follow(const Stream& stream);
  void order_before(const Stream& stream) const;
  void wait();

 private:
  struct Entry;
  using Entries = std::vector<std::shared_ptr<const Entry>>;

  [[nodiscard]] Entries entries() const;
  void insert(Entry entry);
  void erase(const Entry& entry) noexcept;

  Entries entries_;
};

}  // namespace forebay::detail
