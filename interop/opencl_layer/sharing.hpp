#pragma once

#include <mutex>

#include "driver.hpp"

namespace forebay::pipes {

/// Chooses how the kernels on one pipe commit.
///
/// While every launch goes to one in-order queue, no two overlap and commits can do nothing: the pipe is
/// exclusive. The first launch that does not fit ends that for good. It is made to follow the earlier ones,
/// which cannot deadlock, since only a launch that is sure to end by itself is ever exclusive.
class Sharing {
 public:
  /// From now on, a launch may wait for the application, or be made where the layer cannot see it.
  static void forbid_exclusive();

  /// Hold the lock from `prepare` until the launch is queued, if that returns true.
  [[nodiscard]] static std::unique_lock<std::recursive_mutex> lock();

  /// Readies `pipe` for a launch on `queue`, and adds to `events` what the launch must wait for. Says whether
  /// the launch is exclusive. Throws `Failure`.
  bool prepare(cl_mem pipe, cl_command_queue queue, bool may_be_exclusive, std::vector<cl_event>& events);

 private:
  void end_exclusive(cl_mem pipe);

  bool shared_ = false;
  Owned<cl_command_queue> queue_{nullptr, next.clReleaseCommandQueue};  ///< while exclusive
  Owned<cl_event> ended_{nullptr, next.clReleaseEvent};
};

}  // namespace forebay::pipes
