#include "kernel_calls.hpp"

#include <algorithm>
#include <map>

#include "pipes.hpp"
#include "programs.hpp"

namespace forebay::pipes {
namespace {

/// A kernel of a program that uses pipes. It keeps the application's handle to that program alive.
class KernelRecord {
 public:
  /// OpenCL does not let an argument keep its object alive.
  struct Argument {
    cl_mem handle = nullptr;
    std::weak_ptr<PipeRecord> pipe;
  };

  KernelRecord(cl_program handle, std::shared_ptr<ProgramRecord> record, const std::string& name)
      : program{handle}, record_{std::move(record)} {
    for (const PipeKernel& kernel : record_->kernels) {
      if (kernel.name == name) described = &kernel;
    }
    attach();
  }
  KernelRecord(const KernelRecord& other)
      : program{other.program},
        described{other.described},
        arguments{other.arguments},
        record_{other.record_} {
    attach();
  }
  KernelRecord& operator=(const KernelRecord&) = delete;
  ~KernelRecord() {
    --record_->attached_kernels;
    release_program(program);
  }

  [[nodiscard]] const PipeParameter* pipe_parameter(cl_uint index) const {
    if (described == nullptr) return nullptr;
    const auto found = std::find_if(described->pipes.begin(), described->pipes.end(),
                                    [&](const PipeParameter& pipe) { return pipe.index == index; });
    return found != described->pipes.end() ? &*found : nullptr;
  }

  cl_program program;
  const PipeKernel* described = nullptr;  ///< null if it takes no pipe
  std::map<cl_uint, Argument> arguments;

 private:
  void attach() {
    retain_program(program);
    ++record_->attached_kernels;
  }

  std::shared_ptr<ProgramRecord> record_;
};

Table<cl_kernel, KernelRecord>& kernel_table() {
  return immortal<Table<cl_kernel, KernelRecord>>();
}

cl_int retain_kernel(cl_kernel kernel) {
  check(next.clRetainKernel(kernel));
  kernel_table().retain(kernel);
  return CL_SUCCESS;
}

cl_int release_kernel(cl_kernel kernel) {
  kernel_table().release(kernel);
  return next.clReleaseKernel(kernel);
}

cl_kernel create_kernel(cl_program program, const char* name, cl_int* status) {
  const auto record = program_table().find(program);
  if (!record) return next.clCreateKernel(program, name, status);
  require(!record->refused, CL_INVALID_PROGRAM_EXECUTABLE);
  Owned<cl_kernel> kernel{next.clCreateKernel(record->built(program), name, status), next.clReleaseKernel};
  if (kernel) kernel_table().put(kernel.get(), std::make_shared<KernelRecord>(program, record, name));
  return kernel.release();
}

cl_int create_all_kernels(cl_program program, cl_uint capacity, cl_kernel* kernels, cl_uint* count) {
  const auto record = program_table().find(program);
  if (!record) return next.clCreateKernelsInProgram(program, capacity, kernels, count);
  require(!record->refused, CL_INVALID_PROGRAM_EXECUTABLE);
  cl_uint made = 0;
  check(next.clCreateKernelsInProgram(record->built(program), capacity, kernels, &made));
  try {
    for (cl_uint i = 0; kernels != nullptr && i < made; ++i) {
      const auto name = query<std::string>(next.clGetKernelInfo, kernels[i], CL_KERNEL_FUNCTION_NAME);
      kernel_table().put(kernels[i], std::make_shared<KernelRecord>(program, record, name));
    }
  } catch (...) {
    std::for_each(kernels, kernels + made, release_kernel);
    throw;
  }
  if (count != nullptr) *count = made;
  return CL_SUCCESS;
}

cl_kernel clone_kernel(cl_kernel original, cl_int* status) {
  Owned<cl_kernel> clone{next.clCloneKernel(original, status), next.clReleaseKernel};
  if (const auto record = kernel_table().find(original); record && clone) {
    kernel_table().put(clone.get(), std::make_shared<KernelRecord>(*record));
  }
  return clone.release();
}

cl_int get_kernel_info(cl_kernel kernel, cl_kernel_info name, std::size_t capacity, void* value,
                       std::size_t* size) {
  const auto record = name == CL_KERNEL_PROGRAM ? kernel_table().find(kernel) : nullptr;
  if (record) return Answer{capacity, value, size}.value<cl_program>(record->program);
  return next.clGetKernelInfo(kernel, name, capacity, value, size);
}

cl_int get_argument_info(cl_kernel kernel, cl_uint index, cl_kernel_arg_info name, std::size_t capacity,
                         void* value, std::size_t* size) {
  const auto record = kernel_table().find(kernel);
  const PipeParameter* const pipe = record ? record->pipe_parameter(index) : nullptr;
  if (pipe == nullptr) return next.clGetKernelArgInfo(kernel, index, name, capacity, value, size);
  const Answer answer{capacity, value, size};
  switch (name) {
    case CL_KERNEL_ARG_ADDRESS_QUALIFIER:
      return answer.value<cl_kernel_arg_address_qualifier>(CL_KERNEL_ARG_ADDRESS_GLOBAL);
    case CL_KERNEL_ARG_ACCESS_QUALIFIER:
      return answer.value<cl_kernel_arg_access_qualifier>(pipe->writes ? CL_KERNEL_ARG_ACCESS_WRITE_ONLY
                                                                       : CL_KERNEL_ARG_ACCESS_READ_ONLY);
    case CL_KERNEL_ARG_TYPE_QUALIFIER:
      return answer.value<cl_kernel_arg_type_qualifier>(CL_KERNEL_ARG_TYPE_PIPE);
    case CL_KERNEL_ARG_TYPE_NAME:
      return answer.text(pipe->packet_type);
    case CL_KERNEL_ARG_NAME:
      return answer.text(pipe->name);
    default:
      return CL_INVALID_VALUE;
  }
}

cl_int set_argument(cl_kernel kernel, cl_uint index, std::size_t size, const void* value) {
  cl_mem memory = nullptr;
  if (size == sizeof(cl_mem) && value != nullptr) std::memcpy(&memory, value, size);
  const auto pipe = pipe_table().find(memory);
  const auto record = kernel_table().find(kernel);
  const PipeParameter* const parameter = record ? record->pipe_parameter(index) : nullptr;
  if (parameter == nullptr) {
    // The driver checks the kernel and the index.
    if (pipe && index < query<cl_uint>(next.clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS))
      return CL_INVALID_MEM_OBJECT;
    return next.clSetKernelArg(kernel, index, size, value);
  }
  require(size == sizeof(cl_mem), CL_INVALID_ARG_SIZE);
  require(value != nullptr, CL_INVALID_ARG_VALUE);
  require(pipe && pipe->context == query<cl_context>(next.clGetKernelInfo, kernel, CL_KERNEL_CONTEXT),
          CL_INVALID_MEM_OBJECT);
  require(parameter->packet_size <= pipe->packet_size, CL_INVALID_ARG_VALUE);
  KernelRecord::Argument& argument = record->arguments[index];
  check(next.clSetKernelArg(kernel, index, size, value));
  argument = {memory, pipe};
  return CL_SUCCESS;
}

cl_int set_svm_argument(cl_kernel kernel, cl_uint index, const void* value) {
  const auto record = kernel_table().find(kernel);
  require(!record || record->pipe_parameter(index) == nullptr, CL_INVALID_ARG_VALUE);
  return next.clSetKernelArgSVMPointer(kernel, index, value);
}

/// The pipes that are set as a kernel's arguments, each once.
std::map<cl_mem, std::shared_ptr<PipeRecord>> bound_pipes(const KernelRecord& kernel,
                                                          cl_command_queue queue) {
  auto* const context = query<cl_context>(next.clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT);
  std::map<cl_mem, std::shared_ptr<PipeRecord>> pipes;
  for (const PipeParameter& parameter : kernel.described->pipes) {
    const auto argument = kernel.arguments.find(parameter.index);
    require(argument != kernel.arguments.end(), CL_INVALID_KERNEL_ARGS);
    const auto& pipe = pipes[argument->second.handle] = argument->second.pipe.lock();
    require(pipe != nullptr, CL_INVALID_KERNEL_ARGS);
    require(pipe->context == context, CL_INVALID_CONTEXT);
  }
  return pipes;
}

/// `enqueue` is the driver's call, and takes the last three arguments before it.
cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint event_count, const cl_event* event_list,
              cl_event* done, auto enqueue) {
  const auto record = kernel_table().find(kernel);
  if (!record || record->described == nullptr || (event_count == 0) != (event_list == nullptr)) {
    return enqueue(event_count, event_list, done);
  }
  const auto pipes = bound_pipes(*record, queue);
  // A kernel that has both ends of one pipe overlaps with itself.
  const bool may_be_exclusive =
      !record->described->may_watch && pipes.size() == record->described->pipes.size();

  std::vector<cl_event> events{event_list, event_list + event_count};
  std::vector<Sharing*> exclusive;
  auto lock = Sharing::lock();
  for (const auto& [handle, pipe] : pipes) {
    if (pipe->sharing.prepare(handle, queue, may_be_exclusive, events)) exclusive.push_back(&pipe->sharing);
  }
  const auto run = [&](cl_event* event) {
    return enqueue(static_cast<cl_uint>(events.size()), events.empty() ? nullptr : events.data(), event);
  };
  if (exclusive.empty()) {
    lock.unlock();
    return run(done);
  }
  cl_event event = nullptr;
  check(run(&event));
  for (Sharing* const sharing : exclusive) sharing->launched(event);
  if (done == nullptr) return next.clReleaseEvent(event);
  *done = event;
  return CL_SUCCESS;
}

cl_int enqueue_range(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const std::size_t* offset,
                     const std::size_t* global, const std::size_t* local, cl_uint event_count,
                     const cl_event* event_list, cl_event* done) {
  return launch(queue, kernel, event_count, event_list, done, [&](auto... events) {
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, events...);
  });
}

cl_int enqueue_task(cl_command_queue queue, cl_kernel kernel, cl_uint event_count, const cl_event* event_list,
                    cl_event* done) {
  return launch(queue, kernel, event_count, event_list, done,
                [&](auto... events) { return next.clEnqueueTask(queue, kernel, events...); });
}

cl_event create_user_event(cl_context context, cl_int* status) {
  Sharing::forbid_exclusive();
  return next.clCreateUserEvent(context, status);
}

}  // namespace

void override_kernel_calls(Dispatch& layer) {
  layer.clCreateKernel = entry<create_kernel>;
  layer.clCreateKernelsInProgram = entry<create_all_kernels>;
  layer.clCloneKernel = entry<clone_kernel>;
  layer.clRetainKernel = entry<retain_kernel>;
  layer.clReleaseKernel = entry<release_kernel>;
  layer.clGetKernelInfo = entry<get_kernel_info>;
  layer.clGetKernelArgInfo = entry<get_argument_info>;
  layer.clSetKernelArg = entry<set_argument>;
  layer.clSetKernelArgSVMPointer = entry<set_svm_argument>;
  layer.clEnqueueNDRangeKernel = entry<enqueue_range>;
  layer.clEnqueueTask = entry<enqueue_task>;
  layer.clCreateUserEvent = create_user_event;
}

}  // namespace forebay::pipes
