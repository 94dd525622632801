#pragma once

#include "driver.hpp"

namespace forebay::pipes {

inline constexpr cl_uint max_packet_size = 1024;

/// Whether the pipes of `context` are the layer's: they are if any of its devices has none. Throws `Failure`.
[[nodiscard]] bool emulates(cl_context context);

void override_device_calls(Dispatch& layer);

}  // namespace forebay::pipes
