#include "programs.hpp"

#include <algorithm>

#include "binaries.hpp"
#include "compiler.hpp"
#include "devices.hpp"

namespace forebay::pipes {
namespace {

using Notify = void (*)(cl_program, void*);

/// The arguments that `clBuildProgram` and `clCompileProgram` share.
struct BuildCall {
  cl_program program;
  cl_uint device_count;
  const cl_device_id* device_list;
  const char* options;
  Notify notify;
  void* user_data;

  [[nodiscard]] std::string options_text() const { return options != nullptr ? options : ""; }

  [[nodiscard]] std::vector<cl_device_id> devices() const {
    require((device_count == 0) == (device_list == nullptr) && (notify != nullptr || user_data == nullptr),
            CL_INVALID_VALUE);
    auto all = query<std::vector<cl_device_id>>(next.clGetProgramInfo, program, CL_PROGRAM_DEVICES);
    if (device_list == nullptr) return all;
    std::vector<cl_device_id> chosen{device_list, device_list + device_count};
    for (cl_device_id device : chosen)
      require(std::count(all.begin(), all.end(), device) > 0, CL_INVALID_DEVICE);
    return chosen;
  }
};

std::string source_of(cl_program program) {
  return query<std::string>(next.clGetProgramInfo, program, CL_PROGRAM_SOURCE);
}

/// Null for a program that uses no pipes, which goes straight to the driver.
std::shared_ptr<ProgramRecord> translated(const BuildCall& call, const std::vector<Header>& headers,
                                          const ProgramRecord* before) {
  auto* const context = query<cl_context>(next.clGetProgramInfo, call.program, CL_PROGRAM_CONTEXT);
  if (!emulates(context)) return nullptr;
  Translation translation = translate_for(next, context, call.devices(), source_of(call.program), headers,
                                          BuildOptions{call.options_text()});
  if (translation.outcome == Translation::Outcome::untouched) return nullptr;

  auto record = std::make_shared<ProgramRecord>();
  record->from_source = true;
  record->refused = translation.outcome == Translation::Outcome::refused;
  record->log = std::move(translation.log);
  record->kernels = std::move(translation.kernels);
  // A program may be built for its devices one at a time.
  if (before != nullptr && before->rewritten && source_of(before->rewritten.get()) == translation.source) {
    record->rewritten = before->rewritten;
  } else if (!record->refused) {
    record->rewritten = program_of(next, context, translation.source);
  }
  return record;
}

/// Of a program that was built without pipes, each kernel holds a reference that the layer never sees
/// released.
bool may_have_unseen_kernels(cl_program program) {
  std::size_t kernels = 0;
  return query<cl_uint>(next.clGetProgramInfo, program, CL_PROGRAM_REFERENCE_COUNT) > 1 &&
         next.clGetProgramInfo(program, CL_PROGRAM_NUM_KERNELS, sizeof kernels, &kernels, nullptr) ==
             CL_SUCCESS;
}

/// `run(program, options, notify, user_data)` is the driver's call, and `failure` its status for bad source.
cl_int build(const BuildCall& call, const std::vector<Header>& headers, cl_int failure, auto run) {
  const auto before = program_table().find(call.program);
  require(!before || before->attached_kernels == 0, CL_INVALID_OPERATION);
  std::shared_ptr<ProgramRecord> record;
  if (before && !before->from_source) {
    record = std::make_shared<ProgramRecord>();
    record->kernels = before->kernels;
  } else {
    record = translated(call, headers, before.get());
  }
  if (!record) {
    program_table().erase(call.program);
    return run(call.program, call.options, call.notify, call.user_data);
  }

  // Only the driver knows whether kernels are attached, and it shows that by refusing a build. Any other
  // result is ignored.
  if (!before && may_have_unseen_kernels(call.program)) {
    require(run(call.program, call.options, nullptr, nullptr) != CL_INVALID_OPERATION, CL_INVALID_OPERATION);
  }
  record->options = call.options_text();
  const std::string options = compiler_options(next, call.devices(), BuildOptions{record->options});
  program_table().put(call.program, record,
                      query<cl_uint>(next.clGetProgramInfo, call.program, CL_PROGRAM_REFERENCE_COUNT));
  // The driver would give a callback the wrong program, so the build is made to finish here.
  const cl_int status =
      record->refused ? failure : run(record->built(call.program), options.c_str(), nullptr, nullptr);
  if (call.notify != nullptr && (status == CL_SUCCESS || status == failure))
    call.notify(call.program, call.user_data);
  return status;
}

cl_int build_program(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                     Notify notify, void* user_data) {
  return build({program, count, devices, options, notify, user_data}, {}, CL_BUILD_PROGRAM_FAILURE,
               [&](cl_program built, const char* flags, Notify callback, void* data) {
                 return next.clBuildProgram(built, count, devices, flags, callback, data);
               });
}

cl_int compile_program(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                       cl_uint header_count, const cl_program* header_programs, const char** header_names,
                       Notify notify, void* user_data) {
  const auto run = [&](cl_program built, const char* flags, Notify callback, void* data) {
    return next.clCompileProgram(built, count, devices, flags, header_count, header_programs, header_names,
                                 callback, data);
  };
  if (header_count != 0 && (header_programs == nullptr || header_names == nullptr)) {
    return run(program, options, notify, user_data);
  }
  std::vector<Header> headers;
  for (cl_uint i = 0; i < header_count; ++i) {
    require(header_names[i] != nullptr, CL_INVALID_VALUE);
    headers.push_back({header_names[i], source_of(header_programs[i])});
  }
  try {
    return build({program, count, devices, options, notify, user_data}, headers, CL_COMPILE_PROGRAM_FAILURE,
                 run);
  } catch (const Failure& failure) {
    // The probe for macros is built, not compiled.
    return failure.status == CL_INVALID_BUILD_OPTIONS ? CL_INVALID_COMPILER_OPTIONS : failure.status;
  }
}

cl_program link_program(cl_context context, cl_uint count, const cl_device_id* devices, const char* options,
                        cl_uint input_count, const cl_program* inputs, Notify notify, void* user_data,
                        cl_int* status) {
  std::shared_ptr<ProgramRecord> record;
  std::vector<cl_program> built;
  for (cl_uint i = 0; inputs != nullptr && i < input_count; ++i) {
    const auto input = program_table().find(inputs[i]);
    built.push_back(input ? input->built(inputs[i]) : inputs[i]);
    if (!input) continue;
    require(!input->refused, CL_INVALID_OPERATION);
    if (!record) record = std::make_shared<ProgramRecord>();
    record->kernels.insert(record->kernels.end(), input->kernels.begin(), input->kernels.end());
  }
  if (!record)
    return next.clLinkProgram(context, count, devices, options, input_count, inputs, notify, user_data,
                              status);

  require(notify != nullptr || user_data == nullptr, CL_INVALID_VALUE);
  record->options = options != nullptr ? options : "";
  Owned<cl_program> linked{next.clLinkProgram(context, count, devices, options, input_count, built.data(),
                                              nullptr, nullptr, status),
                           next.clReleaseProgram};
  if (!linked) return nullptr;
  program_table().put(linked.get(), record);
  if (notify != nullptr) notify(linked.get(), user_data);
  return linked.release();
}

cl_int get_program_info(cl_program program, cl_program_info name, std::size_t capacity, void* value,
                        std::size_t* size) {
  if (const auto record = program_table().find(program)) {
    if (name == CL_PROGRAM_BINARY_SIZES || name == CL_PROGRAM_BINARIES) {
      return get_binaries(record->built(program), record->kernels, name, {capacity, value, size});
    }
    if (name == CL_PROGRAM_NUM_KERNELS || name == CL_PROGRAM_KERNEL_NAMES ||
        name == CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT || name == CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT) {
      require(!record->refused, CL_INVALID_PROGRAM_EXECUTABLE);
      program = record->built(program);
    }
  }
  return next.clGetProgramInfo(program, name, capacity, value, size);
}

cl_int get_build_info(cl_program program, cl_device_id device, cl_program_build_info name,
                      std::size_t capacity, void* value, std::size_t* size) {
  const auto record = program_table().find(program);
  if (!record) return next.clGetProgramBuildInfo(program, device, name, capacity, value, size);
  cl_program built = record->built(program);
  // This checks the device too.
  const auto status =
      query<cl_build_status>(next.clGetProgramBuildInfo, built, device, CL_PROGRAM_BUILD_STATUS);
  const Answer answer{capacity, value, size};
  if (name == CL_PROGRAM_BUILD_STATUS)
    return answer.value<cl_build_status>(record->refused ? CL_BUILD_ERROR : status);
  if (name == CL_PROGRAM_BUILD_OPTIONS) return answer.text(record->options);
  if (name != CL_PROGRAM_BUILD_LOG)
    return next.clGetProgramBuildInfo(built, device, name, capacity, value, size);
  if (record->refused) return answer.text(record->log);
  return answer.text(record->log + query<std::string>(next.clGetProgramBuildInfo, built, device, name));
}

}  // namespace

cl_int retain_program(cl_program program) {
  const cl_int status = next.clRetainProgram(program);
  if (status == CL_SUCCESS) program_table().retain(program);
  return status;
}

cl_int release_program(cl_program program) {
  program_table().release(program);
  return next.clReleaseProgram(program);
}

void override_program_calls(Dispatch& layer) {
  layer.clBuildProgram = entry<build_program>;
  layer.clCompileProgram = entry<compile_program>;
  layer.clLinkProgram = entry<link_program>;
  layer.clGetProgramInfo = entry<get_program_info>;
  layer.clGetProgramBuildInfo = entry<get_build_info>;
  layer.clRetainProgram = entry<retain_program>;
  layer.clReleaseProgram = entry<release_program>;
}

}  // namespace forebay::pipes
