#pragma once

#include <forebay/device.hpp>

#include <optional>
#include <string>
#include <vector>

namespace forebay::cli {

struct DeviceInfo {
  Device device;
  std::optional<MemoryInfo> memory{};  ///< Empty if the driver failed, as `error` says.
  std::string error{};
};

struct InfoReport {
  std::string default_device;
  std::vector<DeviceInfo> devices{};
  std::vector<BackendStatus> backends{};
};

/// Opens every driver. Throws the library's `Error` for bad options in the environment.
[[nodiscard]] InfoReport gather_info();

/// "present", "left_out" or "no_driver".
[[nodiscard]] const char* state_name(BackendStatus::State state);

}  // namespace forebay::cli
