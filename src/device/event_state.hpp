#pragma once

#include <memory>

#include "base/counted.hpp"
#include "device/device_state.hpp"
#include "device/timeline.hpp"
#include "device/work_observer.hpp"

struct forebay_event {
  forebay::detail::ReferenceCount references;
  forebay::detail::DeviceState& device;
  std::shared_ptr<forebay::detail::BackendEvent> event;
  /// What is complete once the event is done.
  forebay::detail::Mark mark;
  std::shared_ptr<const forebay::detail::WorkPoint> point{};
};
