#include "devices.hpp"

#include <algorithm>
#include <cstdio>

#include "interop_options.hpp"

namespace forebay::pipes {
namespace {

// The layer has no such limits, but programs size their tables by the answers.
constexpr cl_uint max_pipe_arguments = 16;
constexpr cl_uint max_active_reservations = 1024;

bool is_forced() {
  static const bool forced = [] {
    try {
      return detail::pipes_forced();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "forebay: the OpenCL pipe layer ignores its options: %s\n", error.what());
      return false;
    }
  }();
  return forced;
}

/// Devices of OpenCL 1 do not know the query, and later ones answer 0 if they have no pipes.
bool emulates_device(cl_device_id device) {
  cl_uint size = 0;
  const cl_int status =
      next.clGetDeviceInfo(device, CL_DEVICE_PIPE_MAX_PACKET_SIZE, sizeof size, &size, nullptr);
  if (status != CL_INVALID_VALUE) check(status);
  return size == 0 || is_forced();
}

std::vector<cl_name_version> features_with_pipes(cl_device_id device) {
  auto features =
      query<std::vector<cl_name_version>>(next.clGetDeviceInfo, device, CL_DEVICE_OPENCL_C_FEATURES);
  const cl_name_version feature{CL_MAKE_VERSION(3, 0, 0), "__opencl_c_pipes"};
  const auto is_it = [&](const cl_name_version& one) { return std::strcmp(one.name, feature.name) == 0; };
  if (std::none_of(features.begin(), features.end(), is_it)) features.push_back(feature);
  return features;
}

cl_int get_device_info(cl_device_id device, cl_device_info name, std::size_t capacity, void* value,
                       std::size_t* size) {
  const Answer answer{capacity, value, size};
  const auto asks = [&](cl_device_info wanted) { return name == wanted && emulates_device(device); };
  if (asks(CL_DEVICE_PIPE_SUPPORT)) return answer.value<cl_bool>(CL_TRUE);
  if (asks(CL_DEVICE_MAX_PIPE_ARGS)) return answer.value<cl_uint>(max_pipe_arguments);
  if (asks(CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS)) return answer.value<cl_uint>(max_active_reservations);
  if (asks(CL_DEVICE_PIPE_MAX_PACKET_SIZE)) return answer.value<cl_uint>(max_packet_size);
  if (asks(CL_DEVICE_OPENCL_C_FEATURES)) return answer.list(features_with_pipes(device));
  return next.clGetDeviceInfo(device, name, capacity, value, size);
}

}  // namespace

bool emulates(cl_context context) {
  const auto devices = query<std::vector<cl_device_id>>(next.clGetContextInfo, context, CL_CONTEXT_DEVICES);
  return std::any_of(devices.begin(), devices.end(), emulates_device);
}

void override_device_calls(Dispatch& layer) {
  layer.clGetDeviceInfo = entry<get_device_info>;
}

}  // namespace forebay::pipes
