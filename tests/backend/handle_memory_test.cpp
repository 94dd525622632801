#include "backend/handle_memory.hpp"

#include <map>
#include <set>
#include <vector>

#include "base/fail.hpp"
#include "support/checks.hpp"

namespace forebay::test {
namespace {

using detail::PageHandle;

void* slot(std::size_t index) {
  return offset(nullptr, (index + 1) * page);
}

/// A driver that has room for six handles, and fails a chosen run of calls.
class FakeDriver final : public detail::HandleMemory {
 public:
  void fail_calls(int first, int count, ErrorCode code = ErrorCode::driver) {
    until_failure_ = first;
    failures_ = count;
    code_ = code;
  }

  [[nodiscard]] bool failed() const { return until_failure_ <= 0; }
  [[nodiscard]] int failures_left() const { return failures_; }

  /// Expects exactly `pages` to be left, usable from `at` on.
  void expect_only(void* at, const std::vector<PageHandle>& pages) {
    std::map<void*, std::uint64_t> expected;
    std::set<std::uint64_t> ids;
    for (const PageHandle& each : pages) {
      expected.emplace(at, each.id);
      ids.insert(each.id);
      at = offset(at, each.bytes);
    }
    EXPECT_EQ(mapped_, expected);
    EXPECT_EQ(held_, ids);
    EXPECT_EQ(accessible_.size() * page, detail::bytes_of(pages));
  }

  [[nodiscard]] detail::MemoryAbilities abilities() const noexcept override { return {}; }
  [[nodiscard]] MemoryInfo info() override { return {}; }
  [[nodiscard]] void* allocate(std::size_t, std::size_t) override { return nullptr; }
  void release(void*, std::size_t) override {}

 private:
  void begin_call() {
    if (--until_failure_ <= 0 && failures_-- > 0) throw Error{code_, "injected"};
  }

  bool create_handle(PageHandle& handle) override {
    begin_call();
    return held_.size() < 6 && held_.insert(handle.id = ++last_id_).second;
  }

  void map_handle(void* at, const PageHandle& handle) override {
    begin_call();
    EXPECT_TRUE(held_.contains(handle.id));
    EXPECT_TRUE(mapped_.emplace(at, handle.id).second);
  }

  void grant_access(void* at, std::size_t bytes) override {
    begin_call();
    for (std::size_t done = 0; done < bytes; done += page) accessible_.insert(offset(at, done));
  }

  void unmap_handle(void* at, const PageHandle& handle) override {
    begin_call();
    EXPECT_EQ(mapped_[at], handle.id);
    mapped_.erase(at);
    for (std::size_t done = 0; done < handle.bytes; done += page) accessible_.erase(offset(at, done));
  }

  void release_handle(const PageHandle& handle) override {
    begin_call();
    EXPECT_EQ(held_.erase(handle.id), 1U);
  }

  void free_addresses(void*, std::size_t) override {
    begin_call();
    EXPECT_TRUE(mapped_.empty());
  }

  std::set<std::uint64_t> held_;
  std::map<void*, std::uint64_t> mapped_;
  std::set<void*> accessible_;
  std::uint64_t last_id_{};
  int until_failure_{};
  int failures_{};
  ErrorCode code_{};
};

/// Each case has runs of failures, up to the longest that the retry rule covers, start at each call of one
/// operation.
struct HandleMemoryFailing : testing::Test {
  void at_every_call(bool start_mapped, const std::function<void(FakeDriver&)>& check) {
    for (const int count : {1, 2, detail::max_driver_tries - 1}) {
      for (int first = 1; first <= 8; ++first) {
        SCOPED_TRACE(testing::Message() << count << " failures from call " << first);
        FakeDriver driver;
        ASSERT_TRUE(!start_mapped || driver.map(slot(0), pages));
        driver.fail_calls(first, count);
        check(driver);
      }
    }
  }

  static bool throws(const std::function<void()>& action) { return fails_with(ErrorCode::driver, action); }

  std::vector<PageHandle> pages{{2 * page}, {page}, {3 * page}};
};

TEST_F(HandleMemoryFailing, MappingGivesAllPagesOrNone) {
  at_every_call(false, [&](FakeDriver& driver) {
    const bool threw = throws([&] { EXPECT_TRUE(driver.map(slot(0), pages)); });
    EXPECT_EQ(threw, driver.failed());
    driver.expect_only(slot(0), threw ? std::vector<PageHandle>{} : pages);
  });
}

TEST_F(HandleMemoryFailing, MovingLeavesThePagesWhollyAtOneAddress) {
  at_every_call(true, [&](FakeDriver& driver) {
    const bool threw = throws([&] { driver.move(slot(0), slot(10), pages); });
    driver.expect_only(slot(threw ? 0 : 10), pages);
  });
}

TEST_F(HandleMemoryFailing, UnmappingLosesNoPage) {
  at_every_call(true, [&](FakeDriver& driver) {
    const bool threw = throws([&] { driver.unmap(slot(0), pages); });
    driver.expect_only(slot(0), threw ? pages : std::vector<PageHandle>{});
  });
}

TEST_F(HandleMemoryFailing, CleanUpIsGivenUpWhenTheDeviceIsLost) {
  FakeDriver driver;
  ASSERT_TRUE(driver.map(slot(0), pages));
  driver.fail_calls(2, 1000);
  driver.unmap(slot(0), pages);
  // Two mappings and three handles were left.
  EXPECT_EQ(driver.failures_left(), 1000 - 5 * detail::max_driver_tries);
}

TEST_F(HandleMemoryFailing, RunningOutAtAnyStepIsAResultAndKeepsNothing) {
  FakeDriver driver;
  for (int first = 1; first <= 7; ++first) {
    driver.fail_calls(first, 1, ErrorCode::out_of_memory);
    EXPECT_FALSE(driver.map(slot(0), pages));
    driver.expect_only(slot(0), {});
  }
  pages.resize(7);
  EXPECT_FALSE(driver.map(slot(0), pages));
  driver.expect_only(slot(0), {});
}

}  // namespace
}  // namespace forebay::test
