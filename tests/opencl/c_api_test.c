/* Every function of <forebay/opencl.h>, from C, on a real driver. */
#include <CL/cl.h>
#include <forebay/opencl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) require(condition, #condition)
#define WORKS(call) require((call) == 0, #call)
#define REFUSED(call) require((call) == FOREBAY_ERROR_INVALID_ARGUMENT, #call)

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "failed: %s\nlast error: %s\n", what, forebay_last_error());
  _Exit(1);
}

static cl_kernel build_kernel(cl_context context) {
  const char* source = "kernel void square(global int* x) { x[get_global_id(0)] *= x[get_global_id(0)]; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  WORKS(clBuildProgram(program, 0, NULL, "", NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "square", NULL);
  WORKS(clReleaseProgram(program));
  return kernel;
}

static void check_events(forebay_stream* stream, cl_event native) {
  forebay_event* wrapped = NULL;
  cl_event seen = NULL;
  WORKS(forebay_opencl_wrap_event(native, &wrapped));
  WORKS(forebay_opencl_event(wrapped, &seen));
  REQUIRE(seen == native);
  WORKS(clReleaseEvent(native));
  WORKS(forebay_stream_wait(stream, wrapped));
  forebay_event_destroy(wrapped);
}

static void check_places(const int* block) {
  cl_mem buffer = NULL;
  cl_mem part = NULL;
  size_t start = 0;
  size_t inside = 0;
  size_t bytes = 0;
  WORKS(forebay_opencl_locate(block, &buffer, &start));
  WORKS(forebay_opencl_locate(block + 2, NULL, &inside));
  REQUIRE(buffer != NULL && inside == start + 2 * sizeof(int));
  WORKS(forebay_opencl_sub_buffer(block, 8, &part));
  WORKS(clGetMemObjectInfo(part, CL_MEM_SIZE, sizeof bytes, &bytes, NULL));
  REQUIRE(bytes == 8);
  REFUSED(forebay_opencl_sub_buffer(block + 1, 0, &part));
  REFUSED(forebay_opencl_sub_buffer(block, 0, NULL));
  REFUSED(forebay_opencl_locate(&bytes, &buffer, &start));
}

static void square_on(const char* device, forebay_stream* stream) {
  cl_context context = NULL;
  cl_command_queue queue = NULL;
  forebay_pool* pool = NULL;
  WORKS(forebay_opencl_context(device, &context, NULL));
  WORKS(forebay_opencl_queue(stream, &queue));
  WORKS(forebay_pool_create(device, NULL, &pool));
  cl_kernel kernel = build_kernel(context);

  int numbers[] = {1, 2, 3, 4};
  const size_t count = 4;
  void* block = NULL;
  cl_event ran = NULL;
  WORKS(forebay_allocate(pool, sizeof numbers, stream, &block));
  WORKS(forebay_copy(block, numbers, sizeof numbers, stream));
  WORKS(forebay_opencl_set_argument(kernel, 0, block, 0));
  WORKS(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, &count, 0, NULL, &ran));
  check_events(stream, ran);
  check_places(block);
  WORKS(forebay_copy(numbers, block, sizeof numbers, stream));
  WORKS(forebay_free(pool, block, stream));
  WORKS(forebay_stream_synchronize(stream));
  REQUIRE(numbers[0] == 1 && numbers[1] == 4 && numbers[2] == 9 && numbers[3] == 16);
  WORKS(clReleaseKernel(kernel));
  forebay_pool_destroy(pool);
  forebay_stream_destroy(stream);
}

int main(void) {
  forebay_stream* stream = NULL;
  WORKS(forebay_stream_create("opencl:0", &stream));
  square_on("opencl:0", stream);

  cl_device_id id = NULL;
  WORKS(forebay_opencl_context("opencl:0", NULL, &id));
  cl_context context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, id, 0, NULL);
  const char* device = NULL;
  const char* of_queue = NULL;
  WORKS(forebay_opencl_wrap_context(context, id, &device));
  WORKS(forebay_opencl_wrap_queue(queue, &stream, &of_queue));
  REQUIRE(strcmp(device, "opencl:0") != 0 && strcmp(device, of_queue) == 0);
  square_on(device, stream);

  REFUSED(forebay_opencl_context("host", &context, NULL));
  REFUSED(forebay_opencl_wrap_context(context, id, NULL));
  REFUSED(forebay_opencl_wrap_queue(NULL, &stream, NULL));
  REFUSED(forebay_opencl_wrap_queue(queue, NULL, NULL));
  REFUSED(forebay_opencl_queue(NULL, NULL));
  REFUSED(forebay_opencl_event(NULL, NULL));
  REFUSED(forebay_opencl_set_argument(NULL, 0, NULL, 0));
  WORKS(clReleaseCommandQueue(queue));
  WORKS(clReleaseContext(context));
  return 0;
}
