// What libforebay calls, to build programs with pipes where no layer is loaded.
#include <dlfcn.h>

#include "compiler.hpp"
#include "pipe_rewriter.hpp"

namespace forebay::pipes {
namespace {

Dispatch loader_functions() {
  void* const loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  Dispatch cl{};
  const auto find = [&]<class Function>(Function& slot, const char* name) {
    slot = reinterpret_cast<Function>(loader != nullptr ? dlsym(loader, name) : nullptr);
    if (slot == nullptr) throw std::runtime_error{std::string{"libOpenCL.so.1 does not give "} + name};
  };
  find(cl.clBuildProgram, "clBuildProgram");
  find(cl.clCreateBuffer, "clCreateBuffer");
  find(cl.clCreateCommandQueue, "clCreateCommandQueue");
  find(cl.clCreateKernel, "clCreateKernel");
  find(cl.clCreateProgramWithSource, "clCreateProgramWithSource");
  find(cl.clEnqueueNDRangeKernel, "clEnqueueNDRangeKernel");
  find(cl.clEnqueueReadBuffer, "clEnqueueReadBuffer");
  find(cl.clGetDeviceInfo, "clGetDeviceInfo");
  find(cl.clGetKernelWorkGroupInfo, "clGetKernelWorkGroupInfo");
  find(cl.clGetProgramBuildInfo, "clGetProgramBuildInfo");
  find(cl.clReleaseCommandQueue, "clReleaseCommandQueue");
  find(cl.clReleaseKernel, "clReleaseKernel");
  find(cl.clReleaseMemObject, "clReleaseMemObject");
  find(cl.clReleaseProgram, "clReleaseProgram");
  find(cl.clSetKernelArg, "clSetKernelArg");
  return cl;
}

/// Only the device's compiler knows the size of a user's type. It tells without running anything, as the
/// work-group size that an empty kernel requires.
void measure_packets(const Dispatch& cl, cl_context context, cl_device_id device, const std::string& options,
                     Translation& translation) {
  const auto kernel_name = [](std::size_t number) { return "forebay_packet_" + std::to_string(number); };
  std::vector<PipeParameter*> unknown;
  std::string source = translation.source;
  for (PipeKernel& kernel : translation.kernels) {
    for (PipeParameter& pipe : kernel.pipes) {
      if (pipe.packet_size != 0) continue;
      source += "__kernel __attribute__((reqd_work_group_size(sizeof(" + pipe.spelling + "), 1, 1))) void " +
                kernel_name(unknown.size()) + "(void) {}\n";
      unknown.push_back(&pipe);
    }
  }
  if (unknown.empty()) return;
  const Owned<cl_program> program = program_of(cl, context, source);
  if (cl.clBuildProgram(program.get(), 1, &device, options.c_str(), nullptr, nullptr) != CL_SUCCESS) return;
  for (std::size_t i = 0; i < unknown.size(); ++i) {
    const Owned<cl_kernel> kernel{create(cl.clCreateKernel, program.get(), kernel_name(i).c_str()),
                                  cl.clReleaseKernel};
    const auto sizes = query<std::vector<std::size_t>>(cl.clGetKernelWorkGroupInfo, kernel.get(), device,
                                                       CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
    unknown[i]->packet_size = static_cast<std::uint32_t>(sizes.at(0));
  }
}

void rewrite_for(cl_context context, cl_device_id device, const char* source, const char* options,
                 auto deliver) {
  static const Dispatch cl = loader_functions();
  const BuildOptions parsed{options};
  Translation translation = translate_for(cl, context, {device}, source, {}, parsed);
  if (translation.outcome == Translation::Outcome::untouched)
    return deliver({source, options, "", nullptr, 0});
  if (translation.outcome == Translation::Outcome::refused) {
    return deliver({nullptr, options, translation.log.c_str(), nullptr, 0});
  }
  const std::string flags = compiler_options(cl, {device}, parsed);
  measure_packets(cl, context, device, flags, translation);
  std::vector<forebay_pipe_parameter> parameters;
  for (const PipeKernel& kernel : translation.kernels) {
    for (const PipeParameter& pipe : kernel.pipes) {
      parameters.push_back({kernel.name.c_str(), pipe.index, pipe.name.c_str(), pipe.packet_type.c_str(),
                            pipe.packet_size, pipe.writes});
    }
  }
  deliver({translation.source.c_str(), flags.c_str(), translation.log.c_str(), parameters.data(),
           parameters.size()});
}

}  // namespace
}  // namespace forebay::pipes

void forebay_pipes_rewrite(void* context, void* device, const char* source, const char* options,
                           void (*receive)(void* user, const forebay_rewritten_program* result), void* user) {
  const auto deliver = [&](const forebay_rewritten_program& result) { receive(user, &result); };
  try {
    forebay::pipes::rewrite_for(static_cast<cl_context>(context), static_cast<cl_device_id>(device), source,
                                options != nullptr ? options : "", deliver);
  } catch (const forebay::pipes::Failure& failure) {
    const std::string log =
        "error: asking the device's compiler failed with OpenCL status " + std::to_string(failure.status);
    deliver({nullptr, "", log.c_str(), nullptr, 0});
  } catch (const std::exception& error) {
    deliver({nullptr, "", error.what(), nullptr, 0});
  }
}
