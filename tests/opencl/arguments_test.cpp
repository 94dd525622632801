// All of a kernel's arguments in one call. Pipes are in pipe/opencl_test.cpp.
#include <numeric>
#include <string>
#include <vector>

#include "opencl/kernel.hpp"
#include "support/checks.hpp"
#include "support/managed.hpp"

namespace forebay::test {
namespace {

const std::string mix_source = std::string{opencl::array_source()} + opencl::texture_source() + R"(
FOREBAY_TEXTURE_TYPE(int)
kernel void mix_all(FOREBAY_ARRAY(int, out), FOREBAY_SHAPE(out), FOREBAY_TEXTURE(int, table),
                    FOREBAY_ARRAY(const int, in), global const int* plain, int2 factors) {
  const long at = get_global_id(0);
  if (at >= forebay_shape_size(FOREBAY_RECORD(out))) return;
  FOREBAY_DATA(int, out)[at] = factors.x * FOREBAY_FETCH(int, table, at) + factors.y * plain[at] +
                               (in_buffer ? FOREBAY_DATA(const int, in)[at] : 0);
})";

class OpenClArguments : public testing::Test {
 public:
  OpenClArguments() {
    const std::vector values{1, 2, 3, 4};
    copy(table.data(), values.data(), table.bytes(), stream);
    stream.synchronize();
  }

  template <class In, class Factors = cl_int2>
  void set(const In& in, Factors factors = {{100, 1000}}) const {
    opencl::set_arguments(kernel.get(), device, out.overwrite_device(), out.device_shape(),
                          Texture<int>{table.data<int>() + 2}, in, opencl::sub_buffer(table.data()), factors);
  }

  [[nodiscard]] std::vector<int> result() const {
    kernel.run(opencl::queue(stream), out.size());
    const ArrayView<const int> view = out.read_host();
    return {view.begin(), view.end()};
  }

  Device device{"opencl:0"};
  Stream stream{device};
  Pool pool{device};
  Kernel kernel{device, mix_source.c_str(), "mix_all"};
  Buffer table = pool.buffer(4 * sizeof(int), "table", stream);
  Array<int> out{{2}, {pool, stream}};
};

TEST_F(OpenClArguments, MemoryIsABufferAViewAnyPointerOrNull) {
  set(table);
  EXPECT_EQ(result(), (std::vector{1301, 2402}));
  set(table.view<int>());
  EXPECT_EQ(result(), (std::vector{1301, 2402}));
  set(table.data<int>() + 1);
  EXPECT_EQ(result(), (std::vector{1302, 2403}));
  set(nullptr);
  EXPECT_EQ(result(), (std::vector{1300, 2400}));
}

TEST_F(OpenClArguments, AManagedRangeNeedNotBeAligned) {
  for (const managed::Trap trap : {managed::support(device).trap, managed::Trap::none}) {
    const Managed data{2 * managed::page_bytes, device, {.trap = trap}};
    auto* const values = reinterpret_cast<int*>(data.data);
    std::iota(values, values + 2048, 0);
    const managed::Scope across_pages{values + 1023, 2 * sizeof(int), Access::read, stream};
    set(across_pages);
    EXPECT_EQ(result(), (std::vector{1300 + 1023, 2400 + 1024}));
  }
}

TEST_F(OpenClArguments, AWrongCountSetsNothing) {
  set(table);
  EXPECT_ERROR(invalid_argument, opencl::set_arguments(kernel.get(), device, table),
               "2 arguments of a kernel that takes 11");
  EXPECT_ERROR(invalid_argument, opencl::set_arguments(kernel.get(), device), "0 arguments");
  EXPECT_ERROR(invalid_argument, opencl::set_arguments(cl_kernel{}, device, table), "null");
  EXPECT_EQ(result(), (std::vector{1301, 2402}));
}

TEST_F(OpenClArguments, AWrongValueOrHostMemoryIsRefused) {
  EXPECT_ERROR(invalid_argument, set(table, cl_char{1}), "argument 10");
  EXPECT_ERROR(invalid_argument, set(std::vector{1, 2}), "cl_mem");
  EXPECT_ERROR(invalid_argument, opencl::set_array(kernel.get(), 10, table.data()), "FOREBAY_ARRAY");
  EXPECT_ERROR(invalid_argument, opencl::set_array(nullptr, 0, table.data()), "null");
}

}  // namespace
}  // namespace forebay::test
