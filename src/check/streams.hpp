#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <unordered_map>

#include "check/clock.hpp"
#include "device/stream_state.hpp"

namespace forebay::detail {

/// Whether all that orders the stream's work passes through Forebay. A GPU's own events and kernels do not.
[[nodiscard]] inline bool is_order_tracked(const StreamState& stream) noexcept {
  return stream.device().backend().stream_abilities().launch;
}

/// The clock of every native stream, which all its handles share. It takes no lock.
class StreamClocks {
 public:
  struct Entry {
    Epoch latest;
    /// What the stream's next operation follows.
    std::shared_ptr<Clock> clock = std::make_shared<Clock>();

    /// Counts an operation.
    Epoch advance();
  };

  [[nodiscard]] Entry& of(const StreamState& stream);
  /// The union of the clocks of all the device's streams, destroyed ones included.
  [[nodiscard]] Clock of(const DeviceState& device);
  void remove(const StreamState& stream);

  void note_function(const StreamState& stream);
  /// That of the stream whose function this thread is in; null if it is in none.
  [[nodiscard]] std::shared_ptr<const Clock> of_running_function() const;

 private:
  struct OfDevice {
    std::map<NativeStream, Entry> streams;
    Clock departed;
    std::size_t named{};
  };

  std::map<const DeviceState*, OfDevice> devices_;
  std::unordered_map<const void*, std::shared_ptr<const Clock>> by_identity_;
};

}  // namespace forebay::detail
