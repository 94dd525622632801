#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "backend/backend.hpp"
#include "base/bytes.hpp"

namespace forebay::detail {

class Barriers;

/// Counts the driver calls made on a pool's behalf.
using CallCounter = std::atomic<std::uint64_t>;
using Sequence = std::uint64_t;

/// How far one stream's work has come, as numbers that a free can read without calling the driver.
///
/// A free carries the `open` number. An event, recorded only when someone needs to know, closes that number,
/// and completes it once it is done. While nobody else has the stream's native handle, all its work passes
/// through `Submission`, so an idle stream stays at `open() == completed()` and its frees are complete at
/// once.
///
/// An *affine* timeline records barriers over its device instead, and never touches its stream.
///
/// Timelines are never destroyed. A finished one serves a later stream, and its numbers only grow, so an old
/// number stays complete and nothing needs to hold a reference.
class alignas(cache_line_bytes) Timeline {
 public:
  /// Brackets the queueing of work.
  class Submission {
   public:
    explicit Submission(Timeline* timeline) noexcept;
    Submission(const Submission&) = delete;
    Submission& operator=(const Submission&) = delete;
    ~Submission();

   private:
    Timeline* timeline_;
  };

  struct Recorded {
    std::shared_ptr<BackendEvent> event;
    Sequence sequence{};
  };

  explicit Timeline(Backend& backend);

  /// Small, unique in the process, and never 0.
  [[nodiscard]] std::uint32_t index() const noexcept { return index_; }
  /// Changes when the timeline passes to another stream.
  [[nodiscard]] std::uint32_t generation() const noexcept { return generation_.load(); }
  [[nodiscard]] Sequence open() const noexcept { return open_.load(std::memory_order_acquire); }
  [[nodiscard]] Sequence closed() const noexcept { return closed_.load(std::memory_order_relaxed); }
  [[nodiscard]] Sequence completed() const noexcept { return completed_.load(std::memory_order_acquire); }
  /// False for a graph, and for a stream while it is captured: neither may be asked or waited for.
  [[nodiscard]] bool waitable() const noexcept { return waitable_.load(std::memory_order_relaxed); }
  /// Whether work may be queued unseen, because someone else has the stream's native handle.
  [[nodiscard]] bool exposed() const noexcept { return exposed_.load(); }
  [[nodiscard]] bool affine() const noexcept { return barriers_.load() != nullptr; }
  [[nodiscard]] bool affine_to_default_stream() const noexcept { return affine_to_default_.load(); }

  /// Finds out, without blocking, whether `sequence` is complete.
  bool poll(Sequence sequence, CallCounter& calls);
  /// An event that follows `sequence`. Null if it is complete, or cannot be waited for now.
  [[nodiscard]] Recorded event_after(Sequence sequence, CallCounter& calls);
  /// Blocks until `sequence` is complete, unless it cannot be waited for now.
  void wait(Sequence sequence, CallCounter& calls);
  void complete(Sequence sequence) noexcept;

  // For the stream or graph that it serves.

  /// Lets events be recorded on `stream` whenever they are needed.
  void follow(NativeStream stream, bool shared_default);
  /// Makes it affine, until `renew`.
  void follow_device(Barriers& barriers, bool on_default_stream = false) noexcept;
  /// From now on, work may be queued unseen.
  void expose() noexcept;
  /// No more work will come.
  void seal() noexcept { exposed_ = false; }
  [[nodiscard]] bool is_sealed() const noexcept { return affine() && !exposed_; }
  /// Records the last event that `follow` allows. A `captured` stream is not waitable until the next
  /// `follow`.
  void stop_following(bool captured);
  /// Closes the open number with a new event.
  [[nodiscard]] Recorded record();
  /// Closes the open number for a caller who is about to synchronise the stream.
  [[nodiscard]] Sequence close_for_synchronize() noexcept;
  /// For a stream that is not followed: opens a number and closes it at once.
  void record_on(NativeStream stream, CallCounter& calls);
  /// Opens a number that only `complete` can end.
  void hold_for_graph() noexcept;
  /// Readies a complete timeline for its next user.
  void renew() noexcept;
  /// In a forked child, where the parent's work will never run.
  void forget_parent() noexcept;

 private:
  template <class Action>
  void unless_failed(const Action& action);
  Recorded record_locked(CallCounter& calls);
  void cover(Sequence sequence, CallCounter& calls);
  void remember(const Recorded& recorded, CallCounter& calls);
  void query(CallCounter& calls);

  std::atomic<Sequence> open_{};
  std::atomic<Sequence> closed_{};
  std::atomic<Sequence> completed_{};
  const std::uint32_t index_;
  std::atomic<std::uint32_t> generation_{};
  std::atomic<std::uint32_t> submissions_{};
  std::atomic<bool> exposed_{};
  std::atomic<bool> waitable_{true};
  std::atomic<bool> affine_to_default_{};
  std::atomic<Barriers*> barriers_{};

  Backend& backend_;
  // Never held across a wait, and never taken in a stream callback.
  std::mutex mutex_;
  bool following_{};
  bool shared_default_{};
  NativeStream stream_{};
  std::vector<Recorded> events_;  // Oldest first.
};

/// A point in a timeline. The default one is complete.
struct Mark {
  Timeline* timeline{};
  Sequence sequence{};

  [[nodiscard]] static Mark now(Timeline& timeline) noexcept { return {&timeline, timeline.open()}; }
  [[nodiscard]] bool done() const noexcept {
    return timeline == nullptr || sequence <= timeline->completed();
  }
};

}  // namespace forebay::detail
