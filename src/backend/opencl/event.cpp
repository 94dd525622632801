#include "backend/opencl/event.hpp"

namespace forebay::detail::opencl {
namespace {

bool is_complete(cl_event event) {
  const auto status = query<cl_int>(cl().event_info, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
  if (status < CL_COMPLETE) throw DriverError{"clGetEventInfo reports that a queued command", status};
  return status == CL_COMPLETE;
}

}  // namespace

Owned<cl_event> mark(cl_command_queue queue) {
  cl_event marker = nullptr;
  cl().enqueue_marker(queue, 0U, nullptr, &marker);
  Owned<cl_event> owned{marker};
  cl().flush(queue);
  return owned;
}

void wait_for(cl_event event) {
  const cl_int status = cl().wait_for_events.unchecked(1U, &event);
  if (status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) is_complete(event);
  cl().wait_for_events.check(status);
}

bool ClEvent::done() {
  return is_complete(event_.get());
}

}  // namespace forebay::detail::opencl
