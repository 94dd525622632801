#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "backend/backend.hpp"
#include "device/loan.hpp"
#include "device/stream_state.hpp"

namespace forebay::detail {

/// A range that queued work is about to use.
struct Place {
  Operand operand;
  DeviceState* device{};  ///< Null for memory that Forebay does not track.
  bool managed{};
};

/// Throws `Error` for null, for a pool's free memory, and for a range that runs past its block. `action`
/// completes "cannot ... 0x1234".
[[nodiscard]] Place resolve(const void* pointer, std::size_t bytes, std::string_view action);

/// For managed memory, points `place` at where its bytes are while the result lives. Otherwise null.
[[nodiscard]] std::unique_ptr<Loan> borrow_if_managed(Place& place, std::size_t bytes, Purpose purpose,
                                                      const Stream& stream);

/// Records the stream's use of another device's block, whose owner has no reason to think of that stream.
/// Call it once the work is queued.
void keep_if_foreign(const Place& place, StreamState& stream);

/// That of the device which holds `first`; if that is `host` or none, of the one which holds `second`.
[[nodiscard]] Stream default_stream_of(const void* first, const void* second);

}  // namespace forebay::detail
