#include "info.hpp"

#include <forebay/error.hpp>

namespace forebay::cli {
namespace {

DeviceInfo describe(const Device& device) {
  try {
    return {device, device.memory_info()};
  } catch (const Error& error) {
    return {device, std::nullopt, error.what()};
  }
}

// The list of back ends is most wanted just when the chosen device is unavailable.
std::string default_device_name() {
  try {
    return Device{}.name();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unavailable) throw;
    return "";
  }
}

}  // namespace

InfoReport gather_info() {
  InfoReport report{default_device_name(), {}, backends()};
  for (const Device& device : Device::all()) report.devices.push_back(describe(device));
  return report;
}

const char* state_name(BackendStatus::State state) {
  if (state == BackendStatus::State::present) return "present";
  return state == BackendStatus::State::left_out ? "left_out" : "no_driver";
}

}  // namespace forebay::cli
