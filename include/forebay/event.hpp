#pragma once

#include <forebay/handle.hpp>

namespace forebay {

/// A point in a stream's work, made by `Stream::record`. A counted handle that may outlive its stream.
/// Every member is thread-safe, and throws `Error` if the driver fails or inside a stream callback.
class FOREBAY_API Event : public detail::Handle<forebay_event> {
 public:
  using Handle::Handle;

  /// Whether everything queued before it has finished. Never blocks.
  [[nodiscard]] bool done() const;
  /// Blocks until `done`.
  void synchronize() const;
  /// The driver's own event (`CUevent`, `cl_event`), valid while this handle is.
  [[nodiscard]] void* native_handle() const noexcept;
};

}  // namespace forebay
