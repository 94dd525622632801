#include <dlfcn.h>

#include <forebay/pipe_layout.h>

#include <cstring>

#include "fixture.hpp"
#include "pipe_rewriter.hpp"

namespace forebay::test::cl {
namespace {

class Programs : public Layered {
 protected:
  static constexpr const char* writer =
      "kernel void put(write_only pipe int out) { int n = 7; write_pipe(out, &n); }";

  void expect_put_writes(cl_program built, int packet) {
    const Memory pipe = machine.pipe(group);
    const Kernel kernel = kernel_of(built, "put", pipe);
    EXPECT_EQ(set_argument(kernel, 0, machine.buffer(1024)), CL_INVALID_MEM_OBJECT);
    enqueue(queue, kernel, group, group);
    EXPECT_EQ(get(pipe, group), std::vector<int>(group, packet));
  }

  std::string refusal(const std::string& source) {
    const Program bad = machine.program(source);
    EXPECT_EQ(clBuildProgram(bad, 0, nullptr, "-cl-std=CL2.0", nullptr, nullptr), CL_BUILD_PROGRAM_FAILURE);
    EXPECT_EQ(info<cl_build_status>(clGetProgramBuildInfo, bad, machine.device, CL_PROGRAM_BUILD_STATUS),
              CL_BUILD_ERROR);
    cl_int status = 0;
    EXPECT_EQ(clCreateKernel(bad, "k", &status), nullptr);
    EXPECT_EQ(status, CL_INVALID_PROGRAM_EXECUTABLE);
    return machine.log(bad);
  }

  static std::string binary_of(cl_program built) {
    std::string binary(info<std::size_t>(clGetProgramInfo, built, CL_PROGRAM_BINARY_SIZES), '\0');
    char* place = binary.data();
    check(clGetProgramInfo(built, CL_PROGRAM_BINARIES, sizeof place, &place, nullptr));
    return binary;
  }

  Program load(const std::string& binary, cl_int& status) {
    const std::size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    return {clCreateProgramWithBinary(machine.context, 1, &machine.device, &size, &bytes, nullptr, &status),
            clReleaseProgram};
  }
};

TEST_F(Programs, SourceAsPeopleWriteItRuns) {
  const Program built = machine.build(kernel_file("as_written.cl"),
                                      "-cl-std=CL2.0 -Werror -I \"" FOREBAY_KERNELS
                                      "\" -DPACKET=int -D LAST_PARAMETER=\"write_only pipe int out\"");
  constexpr std::size_t items = 2048 * group;
  const Memory first = machine.pipe(items);
  const Memory second = machine.pipe(items);
  enqueue(queue, kernel_of(built, "outer", first), items, group);
  const Memory facts = machine.buffer(4);
  enqueue(queue, kernel_of(built, "relay_200", first, second, facts), items / 2, group);
  EXPECT_TRUE(packets_in(get(second, items)) == numbers(1001, items));
  EXPECT_EQ(info<std::size_t>(clGetProgramInfo, built, CL_PROGRAM_NUM_KERNELS), 3U);
}

TEST_F(Programs, KeepTheirSourceOptionsAndIdentity) {
  Program built = machine.program(writer);
  const char* const options = "-cl-std=CL2.0 -DUNUSED";
  cl_program notified = nullptr;
  const auto notify = [](cl_program which, void* place) { *static_cast<cl_program*>(place) = which; };
  check(clBuildProgram(built, 1, &machine.device, options, notify, &notified));
  EXPECT_EQ(notified, built);
  EXPECT_EQ(info<std::string>(clGetProgramBuildInfo, built, machine.device, CL_PROGRAM_BUILD_OPTIONS),
            options);
  EXPECT_EQ(info<std::string>(clGetProgramInfo, built, CL_PROGRAM_KERNEL_NAMES), "put");

  cl_kernel made = nullptr;
  check(clCreateKernelsInProgram(built, 1, &made, nullptr));
  const Kernel kernel{made, clReleaseKernel};
  EXPECT_EQ(clBuildProgram(built, 0, nullptr, options, nullptr, nullptr), CL_INVALID_OPERATION);
  built = {};
  auto* const owner = info<cl_program>(clGetKernelInfo, kernel, CL_KERNEL_PROGRAM);
  EXPECT_EQ(owner, notified);
  EXPECT_EQ(info<std::string>(clGetProgramInfo, owner, CL_PROGRAM_SOURCE), writer);
  expect_put_writes(owner, 7);
}

TEST_F(Programs, ABinaryLoadsAgainAndADamagedOneIsRefused) {
  const std::string binary = binary_of(machine.build(writer));
  cl_int status = 0;
  const Program loaded = load(binary, status);
  check(status);
  check(clBuildProgram(loaded, 0, nullptr, "-cl-std=CL2.0", nullptr, nullptr));
  expect_put_writes(loaded, 7);
  for (const std::size_t size : {15, 16, 21, 40}) {
    load(binary.substr(0, size), status);
    EXPECT_EQ(status, CL_INVALID_BINARY) << size;
  }
}

TEST_F(Programs, UnitsCompileApartAndLink) {
  const Program header = machine.program("void send(write_only pipe int out, int packet);");
  const auto compile = [&](const std::string& source) {
    Program unit = machine.program("#include <lib/send.h>\n" + source);
    cl_program headers = header;
    const char* name = "lib/send.h";
    EXPECT_EQ(clCompileProgram(unit, 0, nullptr, "-cl-std=CL3.0", 1, &headers, &name, nullptr, nullptr),
              CL_SUCCESS)
        << machine.log(unit);
    return unit;
  };
  const Program caller = compile("kernel void put(write_only pipe int out) { send(out, 9); }");
  const Program callee = compile(R"(void send(write_only pipe int out, int packet) {
    reserve_id_t id = work_group_reserve_write_pipe(out, get_local_size(0));
    write_pipe(out, id, get_local_id(0), &packet);
    work_group_commit_write_pipe(out, id);
  })");
  const cl_program units[] = {caller, callee};
  expect_put_writes(
      make(clReleaseProgram, clLinkProgram, machine.context, 0U, nullptr, "", 2U, units, nullptr, nullptr),
      9);
}

TEST_F(Programs, ARebuildCanAddPipesOrDropThem) {
  const Program built = machine.program("kernel void put(END) { int n = 5; PUT; }");
  const char* const plain = "-DEND=\"global int* out\" -DPUT=*out=n";
  const char* const piped = "-DEND=\"write_only pipe int out\" -DPUT=write_pipe(out,&n)";
  check(clBuildProgram(built, 0, nullptr, plain, nullptr, nullptr));
  Kernel attached = kernel_of(built, "put");
  EXPECT_EQ(clBuildProgram(built, 0, nullptr, piped, nullptr, nullptr), CL_INVALID_OPERATION);
  attached = {};
  check(clRetainProgram(built));
  const Program second_reference{built, clReleaseProgram};
  check(clBuildProgram(built, 0, nullptr, piped, nullptr, nullptr));
  expect_put_writes(built, 5);
  check(clBuildProgram(built, 0, nullptr, plain, nullptr, nullptr));
  EXPECT_EQ(set_argument(kernel_of(built, "put"), 0, machine.buffer(1)), CL_SUCCESS);
}

TEST_F(Programs, RunOnTheAtomicsThatOtherDevicesGet) {
  // The rewritten source is taken as libforebay takes it, and built as for a device that is no CPU.
  std::string source;
  const auto rewrite = reinterpret_cast<decltype(&forebay_pipes_rewrite)>(
      dlsym(dlopen(std::getenv("OPENCL_LAYERS"), RTLD_NOW), "forebay_pipes_rewrite"));
  rewrite(
      machine.context, machine.device, writer, "",
      [](void* text, const forebay_rewritten_program* result) {
        *static_cast<std::string*>(text) = result->source;
      },
      &source);
  source.replace(source.find("#define __forebay_on_cpu"), 1, "//");
  for (const char* version : {"-cl-std=CL1.2", "-cl-std=CL3.0"}) {
    std::vector<int> words(sizeof(forebay_pipe_header) / sizeof(int) + group);
    forebay_pipe_header empty{};
    empty.capacity = empty.slot_mask = group - 1;
    empty.packet_size = sizeof(int);
    std::memcpy(words.data(), &empty, sizeof empty);
    const Memory ring = make(clReleaseMemObject, clCreateBuffer, machine.context,
                             cl_mem_flags{CL_MEM_COPY_HOST_PTR}, words.size() * sizeof(int), words.data());
    enqueue(queue, kernel_of(machine.build(source, version), "put", ring), 8 * group, group);
    words = read(queue, ring);
    forebay_pipe_header full{};
    std::memcpy(&full, words.data(), sizeof full);
    EXPECT_THAT((std::vector{full.write.reserved, full.write.done, full.write.published}),
                testing::Each(group - 1));
    EXPECT_THAT(std::vector(words.end() - group, words.end()), ElementsAre(7, 7, 7, 7, 7, 7, 7, 0))
        << version;
  }
}

TEST_F(Programs, WithoutPipesAreTheDriversOwn) {
  const Program built = machine.build("// write_only pipe int\nkernel void k(global int* pipeline) {}");
  EXPECT_EQ(set_argument(kernel_of(built, "k"), 0, machine.pipe(1)), CL_INVALID_MEM_OBJECT);
  const std::string binary = binary_of(built);
  EXPECT_FALSE(binary.starts_with("Forebay"));
  cl_int status = 0;
  EXPECT_EQ(clBuildProgram(load(binary, status), 0, nullptr, nullptr, nullptr, nullptr), CL_SUCCESS);
}

TEST_F(Programs, ErrorsNameTheUsersOwnLine) {
  EXPECT_THAT(refusal("kernel void k(write_only pipe int p) {\n\n  int n;\n  read_pipe(p, &n);\n}"),
              HasSubstr("<source>:4:13: error: read_pipe needs a read_only pipe, but 'p' is write_only"));
  const std::string log = refusal(R"(void helper(pipe float p) {}
    kernel void k(pipe int p, global uint* n) {
      read_pipe(p, n);
      helper(p);
#line 70 "mine.cl"
      undeclared = 1;
    })");
  EXPECT_THAT(log, testing::ContainsRegex("<source>:3:[^\n]*the packet's type is not the pipe's"));
  EXPECT_THAT(log, testing::ContainsRegex("<source>:4:[^\n]*takes a pipe of another packet type"));
  EXPECT_THAT(log, testing::ContainsRegex("mine.cl:70:7[^\n]*undeclared"));
}

TEST_F(Programs, AnOperatorOnAPipeIsABuildError) {
  const std::vector<std::string> statements{"*n = *n * p[0];",
                                            "*n * *p;",
                                            "twice(*p);",
                                            "*n = abs(*(p));",
                                            "*n = 1, *n = *p;",
                                            "n = (global int*)(*n ? p : 0);",
                                            "{ int p; } *n = *p;",
                                            "for (int p;;) {} *n = *p;",
                                            "struct S { int p; }; *n = *p;",
                                            "*n = sizeof p[0];",
                                            "__typeof__(p) q;",
                                            "plain(p);",
                                            "vload4(0, p);",
                                            "if (p) return;",
                                            "return *p;",
                                            "P * q;",
                                            "*n = (P)1;"};
  // A name at program scope must not take the place of the pipe either.
  std::string source =
      "typedef pipe int P; constant int p[1] = {0}; int twice(int); void plain(global int*);\n";
  for (std::size_t i = 0; i < statements.size(); ++i)
    source += "int f" + std::to_string(i) + "(pipe int p, global int* n) { " + statements[i] + " }\n";
  const std::string log = refusal(source);
  for (std::size_t i = 0; i < statements.size(); ++i) {
    EXPECT_THAT(log,
                testing::ContainsRegex("<source>:" + std::to_string(i + 2) + ":[^\n]*a pipe can only be"))
        << statements[i];
  }
}

TEST_F(Programs, ANameThatHidesAPipeKeepsItsOwnMeaning) {
  expect_put_writes(machine.build(kernel_file("hidden_names.cl")), 0);
}

TEST_F(Programs, SpirvWithPipesIsRefusedByName) {
  const std::uint32_t module[] = {0x07230203, 0x00010000, 0, 1, 0, 0x00020011, 6, 0x00020011, 17};
  cl_int status = 0;
  testing::internal::CaptureStderr();
  EXPECT_EQ(clCreateProgramWithIL(machine.context, module, sizeof module, &status), nullptr);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("SPIR-V that uses pipes is not supported"));
  EXPECT_EQ(status, CL_INVALID_VALUE);
}

}  // namespace
}  // namespace forebay::test::cl
