#include "check/streams.hpp"

#include "base/text.hpp"
#include "base/thread_state.hpp"

namespace forebay::detail {

Epoch StreamClocks::Entry::advance() {
  ++latest.tick;
  latest.depth = fork_depth();
  clock->add(latest);
  return latest;
}

StreamClocks::Entry& StreamClocks::of(const StreamState& stream) {
  const DeviceState& device = stream.device();
  OfDevice& known = devices_[&device];
  Entry& entry = known.streams[stream.native()];
  if (entry.latest.stream) return entry;
  const StreamState* const fallback = device.default_stream_if_used();
  const bool is_default = fallback != nullptr && fallback->native() == stream.native();
  entry.latest.stream = std::make_shared<StreamProgress>(
      StreamProgress{is_default ? text("the default stream of {}", device.name())
                                : text("stream {} of {}", ++known.named, device.name())});
  return entry;
}

Clock StreamClocks::of(const DeviceState& device) {
  const OfDevice& known = devices_[&device];
  Clock all = known.departed;
  for (const auto& [native, entry] : known.streams) all.join(*entry.clock);
  return all;
}

void StreamClocks::remove(const StreamState& stream) {
  OfDevice& known = devices_[&stream.device()];
  if (const auto gone = known.streams.extract(stream.native())) known.departed.join(*gone.mapped().clock);
}

// A stream's identity is an address, which later streams reuse, so the table stays small.
void StreamClocks::note_function(const StreamState& stream) {
  by_identity_[stream.identity()] = of(stream).clock;
}

std::shared_ptr<const Clock> StreamClocks::of_running_function() const {
  if (!in_stream_callback()) return nullptr;
  const auto found = by_identity_.find(current_thread->callback_stream.load());
  return found != by_identity_.end() ? found->second : nullptr;
}

}  // namespace forebay::detail
