// What the manual's C++ samples take for granted.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <forebay/opencl.hpp>

#include <iostream>

#include "common.hpp"

namespace manual {

extern const void* input;
extern void* output;
extern std::vector<double> values;
extern forebay::Shape shape;
extern forebay::Workspace scratch;
extern forebay::Texture<float> texture;
extern forebay::Buffer index;
extern forebay::Pipe<int> pipe;

extern cl_kernel kernel;
extern cl_command_queue my_queue;
extern cl_event my_event;

struct Cache {
  bool drop_oldest();
};
extern Cache my_cache;

struct Reading {};
extern Reading reading;
Reading measure();
void use(Reading);

// In place of GoogleTest, whose header takes longer than all the samples.
#define ADD_FAILURE() std::cerr
struct Fixture {
  virtual void TearDown();
};

namespace pipes_page {
extern std::vector<int> input, output;
}

}  // namespace manual
