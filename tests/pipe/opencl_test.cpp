// Pipe<T> as the `pipe T` parameter of OpenCL kernels, with no layer loaded.
#include <forebay/opencl.h>
#include <array>
#include <memory>

#include "opencl/kernel.hpp"
#include "support/packets.hpp"

namespace forebay::test {
namespace {

constexpr unsigned items = 1024;
constexpr unsigned group_items = Kernel::group_size;

constexpr const char* pipe_source = R"(
  kernel void write_each(write_only pipe uint out, uint first, global uint* written) {
    uint number = first + get_global_id(0);
    written[number] = write_pipe(out, &number) == 0;
  }
  kernel void relay(read_only pipe uint in, write_only pipe uint out) {
    uint number;
    if (read_pipe(in, &number) == 0) write_pipe(out, &number);
  }
  kernel void write_runs_backwards(write_only pipe uint out) {
    reserve_id_t ids[2] = {work_group_reserve_write_pipe(out, GROUP), work_group_reserve_write_pipe(out, GROUP)};
    for (uint run = 0; run < 2; ++run) {
      uint number = (2 * get_group_id(0) + run) * GROUP + get_local_id(0);
      write_pipe(out, ids[run], get_local_id(0), &number);
    }
    work_group_commit_write_pipe(out, ids[1]);
    work_group_commit_write_pipe(out, ids[0]);
  }
  typedef struct { char tag; double value; } Tagged;
  kernel void ask(read_only pipe Tagged in, write_only pipe Tagged out) {
    Tagged packet;
    if (get_global_id(0) != 0 || read_pipe(in, &packet) != 0) return;
    packet.value += 100 * get_pipe_max_packets(in) + get_pipe_num_packets(in);
    write_pipe(out, &packet);
  })";

struct Tagged {
  char tag;
  double value;
};

class OpenClPipes : public testing::Test {
 protected:
  using OwnedKernel = std::unique_ptr<_cl_kernel, decltype(&clReleaseKernel)>;

  void TearDown() override { EXPECT_TRUE(lost_nothing(pool)); }

  [[nodiscard]] OwnedKernel kernel_named(const char* name) const {
    static cl_program program = opencl::build_program(device, pipe_source, "-cl-std=CL2.0 -DGROUP=64");
    return {make(clCreateKernel, program, name), clReleaseKernel};
  }

  void run(const char* name, std::initializer_list<AnyPipe> pipes, const Stream& on) const {
    const OwnedKernel kernel = kernel_named(name);
    for (cl_uint index = 0; const AnyPipe& pipe : pipes) opencl::set_pipe(kernel.get(), index++, pipe);
    enqueue(kernel, on);
  }

  void write_each(const AnyPipe& pipe, cl_uint first, const Buffer& written) const {
    const OwnedKernel kernel = kernel_named("write_each");
    check(forebay_opencl_set_pipe(kernel.get(), 0, pipe.c_handle()));
    check(clSetKernelArg(kernel.get(), 1, sizeof first, &first));
    opencl::set_argument(kernel.get(), 2, written.data());
    enqueue(kernel, stream);
  }

  /// The numbers whose word is 1.
  [[nodiscard]] Numbers marked(const Buffer& written) const {
    Numbers words(written.bytes() / sizeof(unsigned));
    copy(words.data(), written.data(), written.bytes(), stream);
    stream.synchronize();
    Numbers found;
    for (unsigned number = 0; number < words.size(); ++number) {
      if (words[number] == 1) found.push_back(number);
    }
    return found;
  }

  static void enqueue(const OwnedKernel& kernel, const Stream& on) {
    const std::size_t count = items;
    check(clEnqueueNDRangeKernel(opencl::queue(on), kernel.get(), 1, nullptr, &count, &Kernel::group_size, 0,
                                 nullptr, nullptr));
    check(clFlush(opencl::queue(on)));
  }

  Device device{"opencl:0"};
  Stream stream{device};
  Pool pool{device};
};

Numbers in_order(Numbers list) {
  std::sort(list.begin(), list.end());
  return list;
}

TEST_F(OpenClPipes, TheHostFillsAndDrainsBetweenKernelsAcrossTheWrap) {
  const Pipe<unsigned> in{pool, items - 24, stream};
  const Pipe<unsigned> out{pool, items, stream};
  move_near_wrap(in, 1500, stream);
  move_near_wrap(out, 500, stream);
  for (unsigned lap = 0; lap < 3; ++lap) {
    EXPECT_EQ(in.fill(numbers(lap, items), stream), items - 24);
    run("relay", {in, out}, stream);
    EXPECT_EQ(out.size(), items - 24);
    EXPECT_EQ(in_order(drained(out, stream)), numbers(lap, items - 24));
  }
}

TEST_F(OpenClPipes, SetArgumentsTakesTypedAndUntypedPipes) {
  const Pipe<unsigned> in{pool, items, stream};
  const Pipe<unsigned> out{pool, items, stream};
  EXPECT_EQ(in.fill(numbers(0, 10), stream), 10U);
  const OwnedKernel kernel = kernel_named("relay");
  opencl::set_arguments(kernel.get(), device, in, AnyPipe{out});
  enqueue(kernel, stream);
  EXPECT_EQ(in_order(drained(out, stream)), numbers(0, 10));
}

TEST_F(OpenClPipes, AFullPipeRefusesExactlyTheRest) {
  const Pipe<unsigned> pipe{pool, 100, stream};
  const Buffer written = pool.buffer(items * sizeof(unsigned), "written", stream);
  write_each(pipe, 0, written);
  const Numbers seen = in_order(drained(pipe, stream));
  EXPECT_EQ(seen.size(), 100U);
  EXPECT_EQ(seen, marked(written));
}

TEST_F(OpenClPipes, AGroupsRunsStayWholeWhenCommittedOutOfOrder) {
  const Pipe<unsigned> pipe{pool, 2 * items, stream};
  move_near_wrap(pipe, 100, stream);
  run("write_runs_backwards", {pipe}, stream);
  const Numbers seen = drained(pipe, stream);
  EXPECT_TRUE(each_once({&seen, 1}, 2 * items));
  EXPECT_TRUE(in_runs(seen, group_items));
}

TEST_F(OpenClPipes, AWriterAndAReaderMayOverlap) {
  constexpr unsigned rounds = 50;
  const Stream other{device};
  const Pipe<unsigned> middle{pool, 300, stream};
  const Pipe<unsigned> out{pool, rounds * items, other};
  const Buffer written = pool.buffer(rounds * items * sizeof(unsigned), "written", stream);
  for (unsigned round = 0; round < rounds; ++round) {
    write_each(middle, round * items, written);
    run("relay", {middle, out}, other);
  }
  other.wait(stream.record());
  run("relay", {middle, out}, other);
  const Numbers seen = in_order(drained(out, other));
  EXPECT_GE(seen.size(), 300U);
  EXPECT_EQ(seen, marked(written));
}

TEST_F(OpenClPipes, StructsPassAndKernelsSeeBothQueries) {
  const Pipe<Tagged> in{pool, 7, stream};
  const Pipe<Tagged> out{pool, 1, stream};
  std::array<Tagged, 3> packets{{{'a', 0.5}, {'b', 0}, {'c', 0}}};
  in.fill(packets, stream);
  run("ask", {in, out}, stream);
  ASSERT_EQ(out.drain(packets, stream), 1U);
  EXPECT_TRUE(packets[0].tag == 'a' && packets[0].value == 702.5);
}

TEST_F(OpenClPipes, AWrongPipeOrParameterIsRefusedByName) {
  const OwnedKernel kernel = kernel_named("write_each");
  const Pipe<unsigned> right{pool, 4, stream};
  EXPECT_ERROR(invalid_argument, opencl::set_pipe(kernel.get(), 0, Pipe<double>{pool, 4, stream}), "8-byte",
               "write_each", "uint", "4 bytes");
  EXPECT_ERROR(invalid_argument, opencl::set_pipe(kernel.get(), 2, right), "argument 2", "no pipe parameter");
  EXPECT_ERROR(invalid_argument, opencl::set_pipe(kernel.get(), 0, Pipe<unsigned>{4}), "host");
  EXPECT_ERROR(invalid_argument, opencl::set_pipe(nullptr, 0, right), "null");
  const Kernel plain{device, "kernel void plain(global uint* data) {}", "plain"};
  EXPECT_ERROR(invalid_argument, opencl::set_pipe(plain.get(), 0, right), "build_program");
}

TEST_F(OpenClPipes, ABuildErrorHasTheUsersOwnLine) {
  const char* const reads_a_write_end =
      "kernel void k(write_only pipe int p) {\n int x;\n read_pipe(p, &x);\n}";
  EXPECT_ERROR(invalid_argument, opencl::build_program(device, reads_a_write_end, "-cl-std=CL2.0"), ":3:");
  EXPECT_ERROR(invalid_argument,
               opencl::build_program(device, std::string{"/* FOREBAY_ARRAY */"} + reads_a_write_end), ":3:");
  EXPECT_ERROR(invalid_argument, opencl::build_program(device, "\nkernel void k() { nonsense; }"),
               ":2:", "nonsense");
  EXPECT_ERROR(invalid_argument, opencl::build_program(device, {"\x03\x02#\x07\0", 5}), "SPIR-V");
  EXPECT_ERROR(invalid_argument, opencl::build_program(Device{"host"}, "kernel void k() {}"),
               "not an OpenCL");
}

TEST_F(OpenClPipes, AProgramNeedsNoOptionsAndNoPipes) {
  for (const char* source : {"kernel void k() {}", "kernel void k(pipe int p) {}"}) {
    cl_program program = nullptr;
    ASSERT_EQ(forebay_opencl_build_program("opencl:0", source, nullptr, &program), FOREBAY_OK)
        << forebay_last_error();
    check(clReleaseKernel(make(clCreateKernel, program, "k")));
    check(clReleaseProgram(program));
  }
}

}  // namespace
}  // namespace forebay::test
