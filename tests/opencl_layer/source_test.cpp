#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>

#include "source/translate.hpp"

namespace forebay::pipes {
namespace {

using testing::HasSubstr;
using Outcome = Translation::Outcome;

const std::string kernel = "kernel void k(read_only pipe int p) {}\n";

Target device_with(Macros macros) {
  return {false, [macros](const std::vector<std::string>& names) {
            Macros found;
            for (const std::string& name : names) {
              if (macros.contains(name)) found.insert(*macros.find(name));
            }
            return found;
          }};
}

Translation translated(const std::string& source, const std::string& options = "-cl-std=CL2.0",
                       const std::vector<Header>& headers = {},
                       const std::vector<Target>& targets = {device_with({})}) {
  return translate(FOREBAY_PREPROCESSOR, source, headers, BuildOptions{options}, targets);
}

std::string refusal(const std::string& source, const std::vector<Header>& headers = {}) {
  const Translation translation = translated(source, "-cl-std=CL2.0", headers);
  EXPECT_EQ(translation.outcome, Outcome::refused);
  return translation.log;
}

std::string repeated(const std::string& text, std::size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST(Source, WithoutPipesIsUntouchedAndAsksTheDeviceNothing) {
  const Target silent{false, [](const auto&) -> Macros { throw std::logic_error{"the device was asked"}; }};
  for (const char* source :
       {"kernel void k() {}", "/* read_only pipe int p */ char* s = \"pipe int p\";",
        "void f(int pipe) { pipe = read_pipe(pipe); }", "typedef int pipe; void f(pipe p) {}",
        "struct pipe { int n; }; void f(struct pipe const p);", "#include <missing.h>\n",
        "#ifdef cl_khr_fp64\nint pipeline;\n#endif\n"}) {
    EXPECT_EQ(translated(source, "", {}, {silent}).outcome, Outcome::untouched) << source;
  }
  EXPECT_EQ(translated(kernel, "-cl-std=CL1.2").outcome, Outcome::untouched);
  EXPECT_EQ(translated("#if 0\n" + kernel + "#endif\n").outcome, Outcome::untouched);
  EXPECT_EQ(translated(translated(kernel).source).outcome, Outcome::untouched);
}

TEST(Source, PipesAreFoundHoweverTheyAreSpelt) {
  for (const char* source :
       {"kernel void k(pi\\\npe uint3 p) {}", "kernel void k(pipe const uint3 read_only p) <% %>",
        "#define J(a, b) a##b\nkernel void k(J(pi, pe) uint3 p) {}",
        "typedef pipe uint3 A, B; typedef B C; kernel void k(C p) {}",
        "void __kernel __attribute__((x(1))) k(pipe uint3 p __attribute__((depth(4)))) {}"}) {
    const Translation translation = translated(source);
    ASSERT_EQ(translation.kernels.size(), 1U) << source << translation.log;
    const PipeParameter& pipe = translation.kernels[0].pipes.at(0);
    EXPECT_EQ(std::tie(pipe.name, pipe.packet_type, pipe.packet_size, pipe.writes),
              std::tuple("p", "uint3", 16U, false));
  }
  EXPECT_EQ(translated("kernel void k(int n, write_only pipe unsigned int p) {}")
                .kernels.at(0)
                .pipes.at(0)
                .packet_type,
            "uint");
}

TEST(Source, MisuseIsRefusedAtItsLine) {
  for (const auto& [line, why] : std::initializer_list<std::pair<const char*, const char*>>{
           {"void f(pipe int p) { commit_write_pipe(p, id); }", "needs a write_only pipe"},
           {"void g(write_only pipe int); void f(pipe int p) { g(p); }", "g needs a write_only pipe"},
           {"void f(global int* p) { read_pipe(p, p); }", "must be a pipe"},
           {"void f(global int* p) { k(p); }", "must be a pipe"},
           {"void f(pipe int p) { read_pipe(p, a, b); }", "2 or 4"},
           {"void f(pipe int p) { { global int* p; read_pipe(p, &n); } }", "must be a pipe"},
           {"void f(pipe int p) { for (global int* p;;) if (n) {} else k(p); }", "must be a pipe"},
           {"void f(pipe int p) { b = ^(int n, global int* p) { k(p); }; }", "must be a pipe"},
           {"void f(global int* p) { if (n) {} else k(p); }", "must be a pipe"},
           {"void g(pipe int, global int*); void f(pipe int p) { g(p, p); }", "no declaration of g"},
           {"void g(pipe int); void g(int); void f(write_only pipe int p) { g(p); }", "no declaration of g"},
           {"void f(pipe int p) { sub_group_reserve_read_pipe(p, 1); }", "needs sub-groups"},
           {"void f(pipe int p) { enqueue_kernel(q, 0, r, ^{}); }", "enqueue_kernel is not supported"},
           {"void f(read_write pipe int p) {}", "cannot be read_write"},
           {"void f(read_only write_only pipe int p) {}", "only one access"},
           {"void f(pipe int* p) {}", "pointer"},
           {"void f(pipe int p[2]) {}", "arrays"},
           {"void f() { pipe int p; }", "can only be a parameter"},
           {"struct S { pipe int p; };", "can only be a parameter"},
           {"typedef pipe int P; P f();", "can only be a parameter"},
           {"kernel void f(reserve_id_t id) {}", "cannot be a reserve_id_t"},
           {"typedef reserve_id_t A; typedef A B; kernel void f(B id) {}", "cannot be a reserve_id_t"},
           {"constant reserve_id_t id = 2 * 3;", "program scope"},
           {"typedef reserve_id_t A; global A id;", "program scope"},
           {"void f() { (] }", "no matching"},
           {"#error stop", "stop"},
           {"#include \"missing.h\"", "not found"}}) {
    const std::string log = refusal("#include \"mine.h\"\n", {{"mine.h", kernel + "\n" + line + "\n"}});
    EXPECT_THAT(log, testing::StartsWith("mine.h:3:")) << line;
    EXPECT_THAT(log, HasSubstr(why)) << line;
  }
  EXPECT_THAT(translated(kernel, "-cl-std=CLC++2021").log, HasSubstr("C++ for OpenCL"));
}

TEST(Source, ANameThatHidesAPipeIsNoMisuse) {
  const Translation translation = translated(R"(typedef pipe int P; int twice(int P) { return P * 2; }
    void f(P a, P b, P c) { void g(P); g(a); (void)b; s.a = 1; { int a = 1, c[2]; float* b; b[0] = twice(a) + c[1]; } })");
  EXPECT_EQ(translation.outcome, Outcome::rewritten) << translation.log;
}

TEST(Source, WhatOnlyLooksLikeMisuseIsTaken) {
  for (const char* source :
       {"void f(pipe int p, pipe int q) { (void)p, (void)(q); n = sizeof(p) + sizeof p; f((p), ((q))); }",
        "void f(pipe int p) { { int (*p)[2], **q; (*p)[0] = 1; } }",
        "void f(pipe int p) { { int n, *(p); *p = 1; } }",
        "typedef reserve_id_t A; A f(A id); kernel void g(global A* ids, int A) {}",
        "struct S { reserve_id_t id; }; constant int n = sizeof(reserve_id_t);",
        "bool f() { return is_valid_reserve_id(CLK_NULL_RESERVE_ID); }"}) {
    const Translation translation = translated(source);
    EXPECT_EQ(translation.outcome, Outcome::rewritten) << source << translation.log;
  }
}

TEST(Source, OnlyAKernelThatCannotWaitMayBeExclusive) {
  const auto may_watch = [](const std::string& before, const std::string& body) {
    return translated(before + "kernel void k(pipe int p) {" + body + "}").kernels.at(0).may_watch;
  };
  EXPECT_FALSE(may_watch("void unused() { for (;;); }", "do { read_pipe(p, &n); } while (0);"));
  EXPECT_TRUE(may_watch("", "while (read_pipe(p, &n));"));
  EXPECT_TRUE(may_watch("", "again: if (read_pipe(p, &n)) goto again;"));
  EXPECT_TRUE(may_watch("void g() { for (;;); } void f() { g(); }", "f();"));
  EXPECT_TRUE(may_watch("void elsewhere();", "elsewhere();"));
}

TEST(Source, EachDevicesMacrosDecideItsConditionalsAndIncludes) {
  const std::string source = "#if WIDTH > 4\n#include \"wide.h\"\n#else\n" + kernel + "#endif\n";
  const std::vector<Header> headers{
      {"wide.h", "#ifndef cl_khr_fp64\n#error no\n#endif\nkernel void wide(pipe double p) {}\n"}};
  const Target wide = device_with({{"WIDTH", "8"}, {"cl_khr_fp64", "1"}});
  EXPECT_EQ(translated(source, "-cl-std=CL3.0", headers, {wide}).kernels.at(0).name, "wide");
  const Translation both =
      translated(source, "-cl-std=CL3.0", headers, {wide, device_with({{"WIDTH", "2"}})});
  EXPECT_EQ(both.kernels.size(), 2U);
  EXPECT_THAT(both.source, HasSubstr("WIDTH + 0 == 2 && !defined cl_khr_fp64"));
}

TEST(Source, PragmasAndWarningsPassOn) {
  const std::string source =
      "#define cl_khr_fp64 1\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#warning look\n"
      "#define N 4\n" +
      kernel + "_Pragma(\"unroll N\")\n";
  const Translation translation = translated(source);
  EXPECT_THAT(translation.source, HasSubstr("OPENCL EXTENSION cl_khr_fp64 : enable\n"));
  EXPECT_THAT(translation.source, HasSubstr("unroll 4\n"));
  EXPECT_THAT(translation.log, HasSubstr("<source>:3:2: warning: look"));
  EXPECT_EQ(translated(source, "-w").log, "");
  EXPECT_EQ(translated(source, "-Werror").outcome, Outcome::refused);
}

TEST(Limits, SizeIsLimitedOnlyForSourceWithPipes) {
  const std::string padding = "// read_pipe" + std::string(max_source_bytes, ' ') + "\nint n;\n";
  EXPECT_THAT(refusal(kernel + padding), HasSubstr("larger than 16 MiB"));
  EXPECT_EQ(translated(padding).outcome, Outcome::untouched);
}

TEST(Limits, IncludesNest64Deep) {
  const auto chain = [](std::size_t depth) {
    std::vector<Header> headers;
    for (std::size_t i = 1; i <= depth; ++i) {
      headers.push_back(
          {std::to_string(i), i < depth ? "#include <" + std::to_string(i + 1) + ">\n" : kernel});
    }
    return headers;
  };
  EXPECT_EQ(translated("#include <1>\n", "", chain(64)).outcome, Outcome::rewritten);
  EXPECT_THAT(refusal("#include <1>\n", chain(65)), HasSubstr("nested more than 64 deep"));
  EXPECT_THAT(refusal(kernel + "#include <self>\n", {{"self", "#include <self>\n#include <self>\n"}}),
              HasSubstr("64 deep"));
}

TEST(Limits, MacroBombsAndDeepNestingAreBuildErrors) {
  std::string bomb = "#define M0\n";
  for (int i = 1; i < 40; ++i)
    bomb += "#define M" + std::to_string(i) + repeated(" M" + std::to_string(i - 1), 2) + "\n";
  EXPECT_THAT(refusal(kernel + bomb + "M39"), HasSubstr("expanded more than"));
  EXPECT_THAT(refusal(kernel + "#if " + repeated("(", 4'000'000) + "\n#endif\n"),
              HasSubstr("nested too deeply"));
  EXPECT_THAT(refusal(kernel + "#define J(a) a##a\n#define D(a) J(a)\n" + repeated("D(", 40) + "x" +
                      repeated(")", 40)),
              HasSubstr("a token longer than"));
  EXPECT_EQ(translated(kernel + repeated("{(", 50'000) + repeated(")}", 50'000)).outcome, Outcome::rewritten);
  EXPECT_EQ(translated("void f(pipe int p) {" + repeated("for (T p;;)", 20'000) + ";}").outcome,
            Outcome::rewritten);
}

TEST(Limits, IncludingAFifoDoesNotBlock) {
  const std::string fifo = testing::TempDir() + "forebay-fifo-" + std::to_string(getpid());
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  EXPECT_THAT(refusal(kernel + "#include \"" + fifo + "\"\n"), HasSubstr(fifo));
  std::remove(fifo.c_str());
}

TEST(Preprocessor, RunsInAProgramThatIgnoresItsChildren) {
  std::signal(SIGCHLD, SIG_IGN);
  EXPECT_EQ(translated(kernel).outcome, Outcome::rewritten);
  std::signal(SIGCHLD, SIG_DFL);
}

TEST(Preprocessor, ThatIsMissingIsNamed) {
  EXPECT_THAT(translate("/no/such/program", kernel, {}, BuildOptions{""}, {device_with({})}).log,
              HasSubstr("cannot run /no/such/program"));
}

}  // namespace
}  // namespace forebay::pipes
