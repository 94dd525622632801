#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>

namespace {

// The cases share a process, so one that hangs ends it, with its name as the last line of output.
class TimeLimit final : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    constexpr unsigned seconds = 180;
    std::fflush(stdout);
    alarm(seconds);
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new TimeLimit);
  const int status = RUN_ALL_TESTS();
  const bool nothing_ran =
      !GTEST_FLAG_GET(list_tests) && testing::UnitTest::GetInstance()->test_to_run_count() == 0;
  return nothing_ran ? 1 : status;
}
