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
};

const ProgramApi& programs() {
  void* const library = cl().library;
  static const ProgramApi found{library};
  return found;
}

template <class Function, class... Subject>
std::string text_query(const Entry<Function>& info, Subject... subject) {
  std::size_t bytes = 0;
  info(subject..., std::size_t{}, nullptr, &bytes);
  std::string answer(bytes, '\0');
  if (bytes != 0) info(subject..., bytes, answer.data(), nullptr);
  answer.resize(std::char_traits<char>::length(answer.c_str()));
  return answer;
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
  return {text_query(cl().kernel_info, kernel, cl_uint{CL_KERNEL_FUNCTION_NAME}),
          text_query(programs().info, program, cl_uint{CL_PROGRAM_SOURCE})};
}

}  // namespace forebay::detail::opencl
