#include <atomic>

#include "fixture.hpp"

namespace forebay::test::cl {
namespace {

class Api : public Layered {
 protected:
  cl_int creation(cl_mem_flags flags, cl_uint size, cl_uint packets,
                  const cl_pipe_properties* properties = nullptr) {
    cl_int status = 1;
    cl_mem made = clCreatePipe(machine.context, flags, size, packets, properties, &status);
    EXPECT_EQ(made != nullptr, status == CL_SUCCESS);
    if (made != nullptr) clReleaseMemObject(made);
    return status;
  }
};

TEST_F(Api, TheDeviceReportsPipes) {
  EXPECT_EQ(info<cl_bool>(clGetDeviceInfo, machine.device, CL_DEVICE_PIPE_SUPPORT), CL_TRUE);
  EXPECT_GE(info<cl_uint>(clGetDeviceInfo, machine.device, CL_DEVICE_MAX_PIPE_ARGS), 16U);
  EXPECT_GE(info<cl_uint>(clGetDeviceInfo, machine.device, CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS), 1U);
  EXPECT_EQ(info<cl_uint>(clGetDeviceInfo, machine.device, CL_DEVICE_PIPE_MAX_PACKET_SIZE), 1024U);
  std::vector<cl_name_version> features(64);
  check(clGetDeviceInfo(machine.device, CL_DEVICE_OPENCL_C_FEATURES, 64 * sizeof features[0], features.data(),
                        nullptr));
  EXPECT_EQ(std::count_if(features.begin(), features.end(),
                          [](auto& one) { return one.name == std::string{"__opencl_c_pipes"}; }),
            1);
  cl_uint size = 0;
  EXPECT_EQ(clGetDeviceInfo(nullptr, CL_DEVICE_MAX_PIPE_ARGS, sizeof size, &size, nullptr),
            CL_INVALID_DEVICE);
}

TEST_F(Api, WrappersDefaultsCreateAPipe) {
  const cl_pipe_properties only_terminator[] = {0};
  EXPECT_EQ(creation(0, 4, 16, only_terminator), CL_SUCCESS);
  EXPECT_EQ(creation(CL_MEM_READ_WRITE | CL_MEM_HOST_NO_ACCESS, 4, 16), CL_SUCCESS);
  EXPECT_EQ(creation(CL_MEM_HOST_NO_ACCESS, 1024, 1), CL_SUCCESS);
  EXPECT_EQ(creation(CL_MEM_READ_WRITE, 3, 1 << 20), CL_SUCCESS);
}

TEST_F(Api, BadCreationsGiveTheSpecifiedErrors) {
  const cl_pipe_properties unknown[] = {1, 1, 0};
  EXPECT_EQ(creation(0, 4, 16, unknown), CL_INVALID_VALUE);
  for (unsigned bit = 0; bit < 64; ++bit) {
    const cl_mem_flags flag = cl_mem_flags{1} << bit;
    if (flag == CL_MEM_READ_WRITE || flag == CL_MEM_HOST_NO_ACCESS) continue;
    EXPECT_EQ(creation(flag, 4, 16), CL_INVALID_VALUE) << bit;
  }
  EXPECT_EQ(creation(0, 0, 16), CL_INVALID_PIPE_SIZE);
  EXPECT_EQ(creation(0, 4, 0), CL_INVALID_PIPE_SIZE);
  EXPECT_EQ(creation(0, 1025, 1), CL_INVALID_PIPE_SIZE);
  EXPECT_EQ(creation(0, 1024, 1 << 30), CL_MEM_OBJECT_ALLOCATION_FAILURE);
  EXPECT_EQ(creation(0, 1, ~0U), CL_MEM_OBJECT_ALLOCATION_FAILURE);
  cl_int status = 0;
  EXPECT_EQ(clCreatePipe(nullptr, 0, 4, 16, nullptr, &status), nullptr);
  EXPECT_EQ(status, CL_INVALID_CONTEXT);
  EXPECT_EQ(clCreatePipe(machine.context, 0, 0, 0, nullptr, nullptr), nullptr);
}

TEST_F(Api, APipeDescribesItself) {
  const Memory pipe = machine.pipe(1000, 12);
  EXPECT_EQ(info<cl_uint>(clGetPipeInfo, pipe, CL_PIPE_PACKET_SIZE), 12U);
  EXPECT_EQ(info<cl_uint>(clGetPipeInfo, pipe, CL_PIPE_MAX_PACKETS), 1000U);
  EXPECT_EQ(info<cl_mem_object_type>(clGetMemObjectInfo, pipe, CL_MEM_TYPE), CL_MEM_OBJECT_PIPE);
  EXPECT_EQ(info<cl_mem_flags>(clGetMemObjectInfo, pipe, CL_MEM_FLAGS),
            CL_MEM_READ_WRITE | CL_MEM_HOST_NO_ACCESS);
  EXPECT_EQ(info<cl_uint>(clGetMemObjectInfo, pipe, CL_MEM_REFERENCE_COUNT), 1U);
  EXPECT_EQ(info<void*>(clGetMemObjectInfo, pipe, CL_MEM_HOST_PTR), nullptr);
  std::size_t size = 1;
  EXPECT_EQ(clGetPipeInfo(pipe, CL_PIPE_PROPERTIES, 0, nullptr, &size), CL_SUCCESS);
  EXPECT_EQ(size, 0U);
  EXPECT_EQ(clGetPipeInfo(pipe, CL_PIPE_MAX_PACKETS, 0, nullptr, nullptr), CL_SUCCESS);
  EXPECT_EQ(clGetPipeInfo(pipe, CL_PIPE_MAX_PACKETS, 3, &size, nullptr), CL_INVALID_VALUE);
  EXPECT_EQ(clGetPipeInfo(pipe, CL_MEM_SIZE, sizeof size, &size, nullptr), CL_INVALID_VALUE);
  EXPECT_EQ(clGetPipeInfo(machine.buffer(1), CL_PIPE_MAX_PACKETS, 0, nullptr, &size), CL_INVALID_MEM_OBJECT);
  EXPECT_EQ(clGetPipeInfo(nullptr, CL_PIPE_MAX_PACKETS, 0, nullptr, &size), CL_INVALID_MEM_OBJECT);
}

TEST_F(Api, APipeLivesUntilItsLastRelease) {
  static std::atomic<bool> destroyed;
  destroyed = false;
  Memory pipe = machine.pipe(group);
  check(clSetMemObjectDestructorCallback(pipe, [](cl_mem, void*) { destroyed = true; }, nullptr));
  check(clRetainMemObject(pipe));
  check(clReleaseMemObject(pipe));
  const Kernel kernel = kernel_of(program, "put_group", pipe, 1);
  enqueue(queue, kernel, group, group);
  check(clFinish(queue));
  EXPECT_FALSE(destroyed);
  pipe = {};
  while (!destroyed) std::this_thread::yield();
  EXPECT_EQ(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &group, &group, 0, nullptr, nullptr),
            CL_INVALID_KERNEL_ARGS);
}

TEST_F(Api, APipeIsRefusedWhereABufferIsWanted) {
  const Memory pipe = machine.pipe(64);
  const Memory buffer = machine.buffer(64);
  int word = 0;
  const std::size_t origin[3] = {};
  const std::size_t region[3] = {4, 1, 1};
  const cl_buffer_region part{0, 4};
  std::vector<cl_int> statuses{
      clEnqueueReadBuffer(queue, pipe, CL_TRUE, 0, 4, &word, 0, nullptr, nullptr),
      clEnqueueWriteBuffer(queue, pipe, CL_TRUE, 0, 4, &word, 0, nullptr, nullptr),
      clEnqueueReadBufferRect(queue, pipe, CL_TRUE, origin, origin, region, 0, 0, 0, 0, &word, 0, nullptr,
                              nullptr),
      clEnqueueWriteBufferRect(queue, pipe, CL_TRUE, origin, origin, region, 0, 0, 0, 0, &word, 0, nullptr,
                               nullptr),
      clEnqueueCopyBuffer(queue, pipe, buffer, 0, 0, 4, 0, nullptr, nullptr),
      clEnqueueCopyBuffer(queue, buffer, pipe, 0, 0, 4, 0, nullptr, nullptr),
      clEnqueueCopyBufferRect(queue, buffer, pipe, origin, origin, region, 0, 0, 0, 0, 0, nullptr, nullptr),
      clEnqueueFillBuffer(queue, pipe, &word, 4, 0, 4, 0, nullptr, nullptr),
      clEnqueueUnmapMemObject(queue, pipe, &word, 0, nullptr, nullptr),
      set_argument(kernel_of(program, "takes_buffer"), 0, pipe),
      set_argument(kernel_of(program, "get_one"), 1, pipe)};
  EXPECT_EQ(clEnqueueMapBuffer(queue, pipe, CL_TRUE, CL_MAP_READ, 0, 4, 0, nullptr, nullptr,
                               &statuses.emplace_back()),
            nullptr);
  EXPECT_EQ(clCreateSubBuffer(pipe, 0, CL_BUFFER_CREATE_TYPE_REGION, &part, &statuses.emplace_back()),
            nullptr);
  EXPECT_THAT(statuses, testing::Each(CL_INVALID_MEM_OBJECT));

  const cl_image_format format{CL_RGBA, CL_UNSIGNED_INT8};
  cl_image_desc image{};
  image.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
  image.image_width = 4;
  image.buffer = pipe;
  EXPECT_EQ(clCreateImage(machine.context, 0, &format, &image, nullptr, &word), nullptr);
  EXPECT_EQ(word, CL_INVALID_IMAGE_DESCRIPTOR);
}

TEST_F(Api, APipeParameterTakesOnlyAPipeThatFits) {
  const Kernel kernel = kernel_of(program, "skip_read");
  EXPECT_EQ(set_argument(kernel, 0, machine.buffer(1024)), CL_INVALID_MEM_OBJECT);
  EXPECT_EQ(set_argument(kernel, 0, cl_mem{}), CL_INVALID_MEM_OBJECT);
  EXPECT_EQ(set_argument(kernel, 0, Machine{}.pipe(4)), CL_INVALID_MEM_OBJECT) << "of another context";
  EXPECT_EQ(set_argument(kernel, 0, machine.pipe(4, 2)), CL_INVALID_ARG_VALUE);
  EXPECT_EQ(set_argument(kernel, 0, 5), CL_INVALID_ARG_SIZE);
  EXPECT_EQ(set_argument(kernel, 2, machine.pipe(4)), CL_INVALID_ARG_INDEX);
  EXPECT_EQ(clSetKernelArg(kernel, 0, sizeof(cl_mem), nullptr), CL_INVALID_ARG_VALUE);
  EXPECT_EQ(clSetKernelArgSVMPointer(kernel, 0, nullptr), CL_INVALID_ARG_VALUE);
  check(set_argument(kernel, 1, 1));
  EXPECT_EQ(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &group, &group, 0, nullptr, nullptr),
            CL_INVALID_KERNEL_ARGS);
}

TEST_F(Api, APipeParameterDescribesItself) {
  const Kernel kernel = kernel_of(program, "put_types");
  EXPECT_EQ(info<cl_uint>(clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS), 2U);
  EXPECT_EQ(info<cl_kernel_arg_type_qualifier>(clGetKernelArgInfo, kernel, 0U, CL_KERNEL_ARG_TYPE_QUALIFIER),
            CL_KERNEL_ARG_TYPE_PIPE);
  EXPECT_EQ(info<cl_uint>(clGetKernelArgInfo, kernel, 0U, CL_KERNEL_ARG_ACCESS_QUALIFIER),
            CL_KERNEL_ARG_ACCESS_WRITE_ONLY);
  EXPECT_EQ(info<std::string>(clGetKernelArgInfo, kernel, 0U, CL_KERNEL_ARG_TYPE_NAME), "Large");
  EXPECT_EQ(info<std::string>(clGetKernelArgInfo, kernel, 1U, CL_KERNEL_ARG_NAME), "small");
  EXPECT_EQ(
      info<cl_uint>(clGetKernelArgInfo, kernel_of(program, "get_one"), 0U, CL_KERNEL_ARG_ACCESS_QUALIFIER),
      CL_KERNEL_ARG_ACCESS_READ_ONLY);
}

TEST_F(Api, ACloneKeepsItsPipeArguments) {
  const Memory pipe = machine.pipe(group);
  const Kernel clone = make(clReleaseKernel, clCloneKernel, kernel_of(program, "put_group", pipe, 1));
  EXPECT_EQ(set_argument(clone, 0, machine.buffer(1024)), CL_INVALID_MEM_OBJECT);
  enqueue(queue, clone, group, group);
  EXPECT_EQ(get(pipe, group, "get_group"), numbers(1, group));
}

}  // namespace
}  // namespace forebay::test::cl
