#pragma once

#include <vector>

#include "device/device_state.hpp"

namespace forebay::detail {

/// Adds a device after those that its family's driver found, unless it is there already. The back end must
/// never be destroyed.
[[nodiscard]] DeviceState& add_device(Backend& backend);

/// The devices of the families that have been asked for. This opens no driver.
[[nodiscard]] std::vector<DeviceState*> opened_devices();

}  // namespace forebay::detail
