#pragma once

#include "backend/backend.hpp"
#include "backend/opencl/api.hpp"

namespace forebay::detail::opencl {

/// An event that completes once all that `queue` holds now has. The queue is flushed, since a driver may
/// otherwise hold the work back for ever.
[[nodiscard]] Owned<cl_event> mark(cl_command_queue queue);

/// Blocks. If the event's command failed, throws `DriverError` with that command's own code.
void wait_for(cl_event event);

class ClEvent final : public BackendEvent {
 public:
  ClEvent(cl_context context, Owned<cl_event> event) noexcept : context_{context}, event_{std::move(event)} {}

  [[nodiscard]] bool done() override;
  void synchronize() override { wait_for(event_.get()); }
  [[nodiscard]] void* native_handle() noexcept override { return event_.get(); }

  [[nodiscard]] cl_context context() const noexcept { return context_; }

 private:
  cl_context context_;
  Owned<cl_event> event_;
};

}  // namespace forebay::detail::opencl
