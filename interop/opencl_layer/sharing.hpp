#pragma once

#include <mutex>

#include "driver.hpp"

namespace forebay::pipes {

/// Chooses how the kernels on one pipe commit.
///
/// While every launch goes to one in-order queue, no two overlap, so commits can be skipped and the pipe is
/// *exclusive*. The first launch that breaks this rule ends exclusive use permanently, and is made to wait
/// for the earlier ones. That could deadlock if they were waiting for it, so a launch that could wait for a
/// pipe or for the host is never exclusive.
class Sharing {
 public:
  /// From now on, a launch may wait for the application, or be made where the layer cannot see it.
  static void forbid_exclusive();

  /// Hold the lock from `prepare` until the launch is queued, if that returns true.
  [[nodiscard]] static std::unique_lock<std::recursive_mutex> lock();

  /// Readies `pipe` for a launch on `queue`, and adds to `events` what the launch must wait for. Says whether
  /// the launch is exclusive. Throws `Failure`.
  bool prepare(cl_mem pipe, cl_command_queue queue, bool may_be_exclusive, std::vector<cl_event>& events);

  /// Ends exclusive use permanently, and adds to `events` what a launch must wait for. Throws `Failure`.
  void share(cl_mem pipe, std::vector<cl_event>& events);

  /// Takes note of an exclusive launch that was queued.
  void launched(cl_event event);

 private:
  void end_exclusive(cl_mem pipe);

  bool shared_ = false;
  Owned<cl_command_queue> queue_{nullptr, next.clReleaseCommandQueue};  ///< while exclusive
  /// Kept, since a driver may wait for a queue's commands when it is released.
  Owned<cl_command_queue> ending_queue_{nullptr, next.clReleaseCommandQueue};
  Owned<cl_event> last_{nullptr,
                        next.clReleaseEvent};  ///< the last exclusive command, then the end of that use
};

}  // namespace forebay::pipes
