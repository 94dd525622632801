#pragma once

#include <forebay/error.hpp>
#include <forebay/stream.hpp>

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "backend/backend.hpp"
#include "base/fork.hpp"
#include "base/spin_lock.hpp"
#include "device/barriers.hpp"
#include "device/timeline.hpp"

namespace forebay::detail {

class StreamState;
struct Capture;

/// What a synchronisation throws for a callback that threw. That exception is nested in it.
struct CallbackError : Error, std::nested_exception {
  explicit CallbackError(const std::string& message) : Error{ErrorCode::callback, message} {}
};

/// Holds device memory that it can give up, at a cost, for an allocation that finds the device full.
class Evictor {
 public:
  /// False if it has nothing more to give now. No pool's lock may be held.
  [[nodiscard]] virtual bool evict_some() noexcept = 0;

 protected:
  ~Evictor() = default;
};

/// One device, with its streams and their timelines. It is never destroyed. Every member is thread-safe.
class DeviceState final : ForkParticipant {
 public:
  DeviceState(std::string name, Backend& backend);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const std::string& description() const noexcept { return description_; }
  [[nodiscard]] Backend& backend() const noexcept { return backend_; }

  /// Whether this is a forked child, and the device was left behind in the parent.
  [[nodiscard]] bool lost_in_fork() const noexcept;
  /// Throws `Error` for such a device. `action` completes "cannot ...".
  void require_present(std::string_view action) const;
  /// The same, and inside a stream callback.
  void require_driver(std::string_view action) const;

  [[nodiscard]] StreamState& default_stream();
  /// Null if nobody has asked for it yet.
  [[nodiscard]] StreamState* default_stream_if_used() const noexcept { return default_stream_.load(); }
  void add_stream(StreamState& stream);
  void remove_stream(StreamState& stream) noexcept;
  /// Never a wrapped or an affine one, whose native stream may die at any time.
  [[nodiscard]] std::vector<Stream> owned_streams();
  /// The owned and wrapped ones whose native handles others may have.
  [[nodiscard]] std::vector<Stream> exposed_streams();
  /// What a callback of some owned or wrapped stream threw; null if none did.
  [[nodiscard]] std::unique_ptr<CallbackError> take_callback_failure() noexcept;

  [[nodiscard]] Timeline& acquire_timeline();
  /// It serves another stream once its work is complete.
  void release_timeline(Timeline& timeline) noexcept;
  /// The timeline that all borrowers of one stream share.
  [[nodiscard]] Timeline& borrow_timeline(std::uint64_t stream_id);
  void return_timeline(std::uint64_t stream_id) noexcept;
  /// The end of all work that may be unfinished, on streams that are gone too.
  [[nodiscard]] std::vector<Mark> unfinished_work();

  [[nodiscard]] Barriers& barriers() noexcept { return barriers_; }
  /// Throws `Error` where the driver has none. `action` completes "cannot ...".
  void require_barriers(std::string_view action) const;
  /// The timeline of an affine stream with this handle; null if there is none.
  [[nodiscard]] const Timeline* affine_timeline_of(NativeStream native);

  /// While a capture is declared, no barrier is taken and nothing is freed through the driver.
  [[nodiscard]] bool capturing() const noexcept { return barriers_.capturing(); }
  /// Also asks the driver about `exposed_streams`. It cannot be asked about streams that Forebay has not
  /// seen.
  [[nodiscard]] bool capture_under_way();
  /// The scope that is open on an owned or wrapped stream with this handle.
  [[nodiscard]] std::optional<Capture> declared_capture(NativeStream native);

  /// A device has at most one, which is never destroyed.
  void set_evictor(Evictor& evictor) noexcept { evictor_ = &evictor; }
  [[nodiscard]] bool evict_some() const noexcept {
    Evictor* evictor = evictor_.load();
    return evictor != nullptr && evictor->evict_some();
  }

 private:
  struct Borrowed {
    Timeline* timeline{};
    std::size_t borrowers{};
  };

  template <class Predicate>
  std::vector<Stream> streams_that(const Predicate& chosen);
  Timeline* take_released_timeline();
  void forget_idle_borrowed_streams() FOREBAY_REQUIRES(lock_);
  void before_fork() noexcept override FOREBAY_ACQUIRE(lock_);
  void after_fork(bool in_child) noexcept override FOREBAY_RELEASE(lock_);

  const std::string name_;
  Backend& backend_;
  const std::string description_;
  const std::uint32_t fork_depth_ = fork_depth();
  std::atomic<StreamState*> default_stream_{};
  Barriers barriers_{backend_};
  std::atomic<Evictor*> evictor_{};

  SpinLock lock_;  // Never held across a driver call.
  std::unordered_set<StreamState*> streams_ FOREBAY_GUARDED_BY(lock_);
  std::deque<Timeline> timelines_ FOREBAY_GUARDED_BY(lock_);
  std::deque<Timeline*> released_ FOREBAY_GUARDED_BY(lock_);
  std::unordered_map<std::uint64_t, Borrowed> borrowed_ FOREBAY_GUARDED_BY(lock_);
  std::size_t next_borrowed_sweep_ FOREBAY_GUARDED_BY(lock_){};
};

}  // namespace forebay::detail
