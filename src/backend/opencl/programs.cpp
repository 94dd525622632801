#include "backend/opencl/programs.hpp"

#include "backend/opencl/api.hpp"
#include "base/fail.hpp"

namespace forebay::detail::opencl {
namespace {

/// Apart from `Api`, since nothing else needs a driver to have a compiler.
struct ProgramApi {
  void* library;
  Entry<decltype(clCreateProgramWithSource)> create{library, "clCreateProgramWithSource"};
  Entry<decltype(clBuildProgram)> build{library, "clBuildProgram"};
  Entry<decltype(clGetProgramInfo)> info{library, "clGetProgramInfo"};
  Entry<decltype(clGetProgramBuildInfo)> build_info{library, "clGetProgramBuildInfo"};
  Entry<decltype(clReleaseProgram)> release{library, "clReleaseProgram"};
  Entry<decltype(clEnqueueNDRangeKernel)> enqueue{library, "clEnqueueNDRangeKernel"};
};

const ProgramApi& programs() {
  void* const library = cl().library;
  static const ProgramApi found{library};
  return found;
}

std::string kernel_name(cl_kernel kernel) {
  return text_query(cl().kernel_info, kernel, cl_uint{CL_KERNEL_FUNCTION_NAME});
}

/// Null for a failure that is not the caller's.
const char* advice_on_launch(cl_int status) noexcept {
  switch (status) {
    case CL_INVALID_KERNEL_ARGS:
      return "set all of its arguments first";
    case CL_INVALID_WORK_GROUP_SIZE:
    case CL_INVALID_WORK_ITEM_SIZE:
      return "give a group size that the kernel and the device allow, and round the work-items up to it";
    case CL_INVALID_GLOBAL_WORK_SIZE:
      return "ask for fewer work-items";
    default:
      return nullptr;
  }
}

}  // namespace

cl_program compile(cl_context context, cl_device_id device, const std::string& source,
                   const std::string& options) {
  const ProgramApi& api = programs();
  const char* start = source.c_str();
  const auto release = [&](cl_program made) { api.release.unchecked(made); };
  std::unique_ptr<_cl_program, decltype(release)> program{api.create(context, 1U, &start, nullptr), release};
  const cl_int status = api.build.unchecked(program.get(), 1U, &device, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE || status == CL_INVALID_BUILD_OPTIONS) {
    fail(ErrorCode::invalid_argument, "cannot build an OpenCL program: the compiler refuses its {}\n{}",
         status == CL_BUILD_PROGRAM_FAILURE ? "source" : "options, " + options,
         text_query(api.build_info, program.get(), device, cl_uint{CL_PROGRAM_BUILD_LOG}));
  }
  api.build.check(status);
  return program.release();
}

KernelOrigin origin_of(cl_kernel kernel) {
  auto* const program = query<cl_program>(cl().kernel_info, kernel, CL_KERNEL_PROGRAM);
  return {kernel_name(kernel), text_query(programs().info, program, cl_uint{CL_PROGRAM_SOURCE})};
}

std::uint32_t parameter_count(cl_kernel kernel) {
  return query<cl_uint>(cl().kernel_info, kernel, CL_KERNEL_NUM_ARGS);
}

void set_value_argument(cl_kernel kernel, std::uint32_t index, const void* value, std::size_t bytes) {
  try {
    cl().set_kernel_argument(kernel, index, bytes, value);
  } catch (const DriverError& error) {
    if (error.status() > CL_INVALID_VALUE) throw;
    fail(
        ErrorCode::invalid_argument,
        "cannot pass {} bytes as argument {} of the kernel {}: {}; give it the parameter's own type, such as "
        "cl_int for an int, and Local, of 1 byte or more, for a local pointer",
        bytes, index, kernel_name(kernel), error.what());
  }
}

void enqueue_kernel(cl_kernel kernel, cl_command_queue queue, std::span<const std::size_t> items,
                    std::span<const std::size_t> group) {
  try {
    programs().enqueue(queue, kernel, static_cast<cl_uint>(items.size()), nullptr, items.data(),
                       group.empty() ? nullptr : group.data(), 0U, nullptr, nullptr);
  } catch (const DriverError& error) {
    const char* const advice = advice_on_launch(error.status());
    if (advice == nullptr) throw;
    fail(ErrorCode::invalid_argument, "cannot launch the kernel {}: {}; {}", kernel_name(kernel),
         error.what(), advice);
  }
}

}  // namespace forebay::detail::opencl
