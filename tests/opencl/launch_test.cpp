// Building and queueing a kernel through Forebay. It runs with the pipe layer's library, and without.
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "opencl/kernel.hpp"
#include "support/checks.hpp"

namespace forebay::test {
namespace {

constexpr const char* reverse_source = R"(
// No pipe here, but for the word.
FOREBAY_TEXTURE_TYPE(int)
kernel void reverse_groups(FOREBAY_ARRAY(int, out), FOREBAY_TEXTURE(int, in), local int* tile, int factor) {
  const size_t at = get_global_id(1) * get_global_size(0) + get_global_id(0);
  tile[get_local_id(0)] = FOREBAY_FETCH(int, in, at);
  barrier(CLK_LOCAL_MEM_FENCE);
  FOREBAY_DATA(int, out)[at] = factor * tile[get_local_size(0) - 1 - get_local_id(0)];
})";

class OpenClLaunch : public testing::Test {
 public:
  using OwnedKernel = std::unique_ptr<_cl_kernel, decltype(&clReleaseKernel)>;

  OpenClLaunch() { copy(in, numbers, stream); }
  void TearDown() override { stream.synchronize(); }

  [[nodiscard]] OwnedKernel build(const std::string& text, const char* name, const char* options = "") const {
    cl_program program = opencl::build_program(device, text, options);
    OwnedKernel made{make(clCreateKernel, program, name), clReleaseKernel};
    clReleaseProgram(program);
    return made;
  }

  void reverse(const std::vector<std::size_t>& items, const std::vector<std::size_t>& group, int factor = 1,
               opencl::Local tile = {4 * sizeof(int)}) const {
    opencl::launch(kernel.get(), stream, items, group, out.write_device(), Texture<int>{in}, tile, factor);
  }

  [[nodiscard]] std::vector<int> result() const {
    const ArrayView<const int> view = out.read_host();
    return {view.begin(), view.end()};
  }

  Device device{"opencl:0"};
  Stream stream{device};
  Pool pool{device};
  std::vector<int> numbers{1, 2, 3, 4, 5, 6, 7, 8};
  Buffer in = pool.buffer(8 * sizeof(int), "in", stream);
  Array<int> out{{8}, {pool, stream}};
  OwnedKernel kernel = build(reverse_source, "reverse_groups");
};

TEST_F(OpenClLaunch, AKernelGetsItsDimensionsGroupsAndLocalMemory) {
  reverse({4, 2}, {4, 1}, 10);
  EXPECT_EQ(result(), (std::vector{40, 30, 20, 10, 80, 70, 60, 50}));
  reverse({1}, {}, -1);
  EXPECT_EQ(result(), (std::vector{-1, 30, 20, 10, 80, 70, 60, 50}));
}

TEST_F(OpenClLaunch, NoWorkItemsOrWrongSizesQueueNothing) {
  EXPECT_ERROR(invalid_argument, opencl::launch(kernel.get(), stream, {4}), "reverse_groups", "arguments");
  reverse({4, 0}, {4, 1});
  EXPECT_ERROR(invalid_argument, reverse({}, {}), "0 dimensions");
  EXPECT_ERROR(invalid_argument, reverse({1, 1, 1, 1}, {}), "4 dimensions");
  EXPECT_ERROR(invalid_argument, reverse({4, 2}, {4}), "groups in 1");
  EXPECT_ERROR(invalid_argument, reverse({4}, {0}), "groups of 0");
  EXPECT_ERROR(invalid_argument, reverse({7}, {4}), "CL_INVALID_WORK_GROUP_SIZE", "round");
  EXPECT_ERROR(invalid_argument, reverse({4}, {4}, 1, {0}), "argument 5", "Local");
  EXPECT_EQ(result(), std::vector<int>(8));
}

TEST_F(OpenClLaunch, TheKernelAndTheStreamMustBeOfOneOpenClDevice) {
  EXPECT_ERROR(invalid_argument, opencl::launch(nullptr, stream, {1}), "null");
  EXPECT_ERROR(invalid_argument, opencl::launch(kernel.get(), Stream{Device{"sim:0"}}, {1}), "not an OpenCL");
  EXPECT_ERROR(invalid_argument, opencl::launch(kernel.get(), Stream{Device{"opencl:1"}}, {1}), "context");
  stream.call([&] { EXPECT_ERROR(invalid_state, opencl::launch(kernel.get(), stream, {1}), "callback"); });
  stream.synchronize();
}

TEST_F(OpenClLaunch, TheMacrosComeOnceWhereverTheyAreNamedAndKeepTheLineNumbers) {
  const std::string joined = std::string{opencl::array_source()} + opencl::texture_source() + reverse_source;
  EXPECT_NE(build(joined, "reverse_groups"), nullptr);
  EXPECT_NE(build("\xEF\xBB\xBFkernel void k(FOREBAY_SHAPE(x)) {}", "k"), nullptr);
  EXPECT_NE(build("kernel void k(SHAPE(x)) { (void)x_shape_offset; }", "k", "-DSHAPE=FOREBAY_SHAPE"),
            nullptr);
  EXPECT_ERROR(invalid_argument, build("\nkernel void k(FOREBAY_SHAPE(x)) { nonsense; }", "k"),
               ":2:", "nonsense");
}

TEST_F(OpenClLaunch, OnlyPipesNeedTheirLibrary) {
  if (std::getenv("FOREBAY_TEST_WITHOUT_PIPES") == nullptr) GTEST_SKIP() << "opencl.without_pipes runs it";
  EXPECT_ERROR(unavailable, build("kernel void k(write_only pipe int p) {}", "k"), "libforebay_pipes.so");
  EXPECT_ERROR(unavailable, opencl::set_pipe(kernel.get(), 0, Pipe<int>{pool, 1, stream}), "FOREBAY_PIPES");
}

}  // namespace
}  // namespace forebay::test
