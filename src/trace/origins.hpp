#pragma once

#include <forebay/export.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "format.hpp"
#include "roles.hpp"

// How a recording learns where blocks come from, and how Python starts one. This header is not installed.
namespace forebay::detail {

/// A number of 0 is none.
struct Origin {
  std::uint32_t stack{};
  std::uint32_t module{};
  Role role{};
  std::string_view label{};
};

/// The recording, while its lock is held. What these throw ends it.
class OriginRows {
 public:
  /// Declares a frame that `caller` has called, and returns the number of the stack that ends in it.
  virtual std::uint32_t add_frame(std::uint32_t caller, std::string_view text) = 0;
  /// Gives the row its time.
  virtual void add(trace_format::Row row) = 0;

 protected:
  ~OriginRows() = default;
};

/// Each member describes the calling thread. It is called under the recording's lock, which therefore guards
/// the source's own data. A pool's lock may be held too.
class OriginSource {
 public:
  /// A new file begins, in which no number is declared.
  virtual void forget() noexcept = 0;
  /// `label` is the block's own, for the source to keep or improve.
  [[nodiscard]] virtual Origin of_request(OriginRows& rows, std::string_view label, bool failed) = 0;
  /// Whether an activation that is freed now has lasted for less than its forward pass.
  [[nodiscard]] virtual bool frees_temporary(std::uint64_t /*address*/) { return false; }

 protected:
  ~OriginSource() = default;
};

// All of these are thread-safe.

/// Sets the source, or none for null. It returns once the previous source is out of use. A source is never
/// destroyed.
FOREBAY_API void set_origin_source(OriginSource* source);
[[nodiscard]] OriginSource* current_origin_source() noexcept;
/// Calls `write` if a recording has its file open.
FOREBAY_API void with_origin_rows(const std::function<void(OriginRows&)>& write);

/// Records every pool, those that exist too, and returns the file's name with any rank's suffix. Throws
/// `Error` if the process is being recorded, or the file cannot or must not be written.
FOREBAY_API std::string start_recording(const std::string& path, bool force);
/// Ends what `start_recording` began. False if the file lacks rows, as after a full disk.
FOREBAY_API bool stop_recording();

}  // namespace forebay::detail
