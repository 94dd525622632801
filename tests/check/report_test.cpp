// How findings reach the user: their text, standard error, the exit status, and forks.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string>

#include "check/fixture.hpp"
#include "process/child.hpp"

extern "C" int find_an_overrun_from_c();

namespace forebay::test {
namespace {

Pool host_pool() {
  return Device{"host"}.default_pool();
}

constexpr int line_of_allocation = __LINE__ + 2;
char* allocate_the_halo(std::size_t bytes = 100) {
  return (LabelScope{"halo"}, static_cast<char*>(host_pool().allocate(bytes)));
}

constexpr int line_of_free = __LINE__ + 2;
void free_the_halo(void* halo) {
  host_pool().free(halo);
}

void overrun_the_halo() {
  free_the_halo(std::memset(allocate_the_halo(), 0, 101));
}

void write_after_the_free() {
  char* const halo = allocate_the_halo();
  free_the_halo(halo);
  halo[3] = 0;
}

[[noreturn]] void run_and_exit_with(int status, const char* options, const std::function<void()>& program) {
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  setenv("FOREBAY_OPTIONS", options, 1);
  program();
  std::exit(status);
}

void expect_exit(const char* options, const std::function<void()>& program, int status, const char* printed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run_and_exit_with(0, options, program), testing::ExitedWithCode(status), printed) << options;
}

TEST(Report, NamesTheFunctionFileAndLineOfTheAllocationAndTheFree) {
  if (HAS_BACKTRACE == 0) GTEST_SKIP() << "the library was built without libbacktrace";
  overrun_the_halo();
  const std::vector<Finding> findings = take_findings();
  ASSERT_EQ(findings.size(), 1U);
  const std::string& report = findings[0].report;
  const std::size_t freed = report.find("freed at:");
  EXPECT_TRUE(mentions(report.substr(0, freed),
                       {"allocate_the_halo", "report_test.cpp:" + std::to_string(line_of_allocation) + ")"}));
  EXPECT_TRUE(mentions(report.substr(freed),
                       {"free_the_halo", "report_test.cpp:" + std::to_string(line_of_free) + ")"}));
  EXPECT_EQ(report.find("PoolState"), std::string::npos) << "the library's own frames are left out";
}

TEST(Report, IsThereForC) {
  EXPECT_EQ(find_an_overrun_from_c(), 0);
}

TEST(Report, AFindingFailsAProgramThatWouldHaveSucceeded) {
  expect_exit("check=on", overrun_the_halo, 66,
              "overrun: 1 byte was written past the end of \"halo\".*1 fault");
  expect_exit("check=on,check.status=3", overrun_the_halo, 3, "overrun");
  expect_exit("check=on,check.status=0", overrun_the_halo, 0, "overrun");
  EXPECT_EXIT(run_and_exit_with(5, "check=on", overrun_the_halo), testing::ExitedWithCode(5), "overrun");
  EXPECT_EXIT(run_and_exit_with(256, "check=on", overrun_the_halo), testing::ExitedWithCode(66), "overrun");
  EXPECT_EXIT(run_and_exit_with(0, "check=on,check.abort=on", overrun_the_halo),
              testing::KilledBySignal(SIGABRT), "overrun");
}

TEST(Report, ASoundProgramIsSilentAndOneWhoseFindingsWereTakenSucceeds) {
  expect_exit("check=on", [] { free_the_halo(allocate_the_halo()); }, 0, "^$");
  expect_exit("check=on", [] { overrun_the_halo(), static_cast<void>(take_findings()); }, 0, "overrun");
  in_new_process("", [] {
    EXPECT_FALSE(checking());
    EXPECT_TRUE(take_findings().empty());
  });
}

TEST(Report, RepeatsAreCountedAndNotPrinted) {
  const auto repeat = [] {
    for (int round = 0; round < 3; ++round) overrun_the_halo();
  };
  expect_exit("check=on", repeat, 66,
              "^forebay: overrun[^\n]*\n( [^\n]*\n)+forebay: checked mode found 3 faults");
}

TEST(Report, WhatIsStillDelayedAtExitIsInspected) {
  expect_exit("check=on", write_after_the_free, 66, "use after free.*offset 3");
}

TEST(Report, LeaksAreListedWithTheirStacksAndFailTheProgramOnlyOnRequest) {
  const auto leak = [] { static_cast<void>(allocate_the_halo()); };
  expect_exit("check=on", leak, 0,
              "1 block is live at exit:\n.*\"halo\" 100 B in 1 block.*100 B allocated at:");
  expect_exit("check=on,leaks=on", leak, 66, "\"halo\"");
}

TEST(Report, TheOptionsBoundTheDelayAndThePoison) {
  const auto write_in_the_middle = [] {
    char* const halo = allocate_the_halo(6 * mib);
    free_the_halo(halo);
    halo[3 * mib] = 0;
  };
  expect_exit("check=on", write_in_the_middle, 0, "^$");
  expect_exit("check=on,check.poison=6MiB", write_in_the_middle, 66, "use after free");
  in_new_process("check=on,check.delay=0", [] {
    for (int round = 0; round < 20; ++round) free_the_halo(allocate_the_halo(mib));
    EXPECT_LE(host_pool().stats().peak_reserved_bytes, 4 * mib);
  });
}

TEST(Report, AForkedChildChecksItsOwnWorkAndNotItsParents) {
  if (sanitized()) GTEST_SKIP() << "a sanitizer's runtime does not survive a fork of a process with threads";
  in_new_process("check=on", [] {
    const Stream stream{Device{"host"}};
    const Pool on_sim{Device{"sim:0"}};
    on_sim.free(on_sim.allocate(100));
    overrun_the_halo();
    Stall stall{stream};
    // Its poison is queued, and never comes in the child.
    host_pool().free(host_pool().allocate(100, stream), stream);
    in_fork([] {
      EXPECT_TRUE(found_nothing());
      write_after_the_free();
      EXPECT_TRUE(found(Kind::use_after_free));
      EXPECT_TRUE(lost_nothing(host_pool()));
    });
    stall.release();
    EXPECT_TRUE(found(Kind::overrun));
  });
}

TEST(Report, AForkedChildRacesWithItsOwnWorkAndNotItsParents) {
  if (sanitized()) GTEST_SKIP() << "a sanitizer's runtime does not survive a fork of a process with threads";
  in_new_process("check=on", [] {
    const Stream stream{Device{"host"}};
    char* const halo = allocate_the_halo();
    fill(halo, 1, 100, stream);
    in_fork([&] {
      fill(halo, 2, 100, stream.device().default_stream());
      EXPECT_TRUE(found_nothing());
      const Stream own{Device{"host"}};
      fill(halo, 3, 100, own);
      fill(halo, 4, 1, stream.device().default_stream());
      own.synchronize();
      free_the_halo(halo);
      EXPECT_TRUE(found(Kind::race));
    });
    stream.synchronize();
    free_the_halo(halo);
    EXPECT_TRUE(found_nothing());
  });
}

TEST(Report, AFailingDriverCausesNoFindingAndLosesNothing) {
  const Device device = sim::add_device({.strict = true});
  const Stream stream{device};
  const Pool pool{device};
  for (std::uint64_t call = 1; call < 30; ++call) {
    sim::fail_call(device, call);
    void* block = nullptr;
    for (const std::function<void()>& step : std::initializer_list<std::function<void()>>{
             [&] { block = pool.allocate(1000, stream); }, [&] { pool.free(block, stream); },
             [&] { pool.collect(); }}) {
      if (fails_with(ErrorCode::driver, step)) step();
    }
    sim::fail_call(device, 0);
    EXPECT_TRUE(lost_nothing(pool)) << call;
    EXPECT_TRUE(found_nothing()) << call;
  }
}

}  // namespace
}  // namespace forebay::test
