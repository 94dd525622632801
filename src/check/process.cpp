// Checked mode in the whole process: its start, what a program asks of it, and the report at exit.
#include <unistd.h>
#include <forebay/buffer.hpp>
#include <forebay/check.hpp>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"
#include "check/block_checker.hpp"
#include "check/leaks.hpp"
#include "pool/registry.hpp"

namespace forebay {
namespace detail {
namespace {

// A stream that is held must not hang a test, or the exit.
constexpr std::chrono::seconds longest_wait_to_inspect{1};

std::atomic<int> programs_exit_status;

template <class Action>
void for_each_checker(const Action& action) noexcept {
  succeeds([&] {
    for (const auto& pool : all_pools()) action(static_cast<BlockChecker&>(pool->checking()->checker()));
  });
}

void inspect_every_pool() noexcept {
  const auto deadline = std::chrono::steady_clock::now() + longest_wait_to_inspect;
  for_each_checker([&](BlockChecker& checker) { checker.inspect(deadline); });
}

class CheckedProcess final : SynchronizationObserver {
 public:
  CheckedProcess() {
    observe_work(immortal<Ledger>());
    observe_synchronization(*this);
  }

  /// Exit handlers run last first, so this one, which needs the driver, runs before the driver's own.
  void inspect_at_exit(const DeviceState& device) {
    std::unique_lock guard{lock_};
    if (!families_.insert(device.backend().family()).second) return;
    guard.unlock();
    const auto handler = [](int status, void* /*argument*/) {
      programs_exit_status = static_cast<std::uint8_t>(status);  // All that its parent sees.
      inspect_every_pool();
    };
    static_cast<void>(on_exit(handler, nullptr));
  }

 private:
  void on_synchronization() noexcept override {
    for_each_checker([](BlockChecker& checker) { checker.catch_up(); });
  }

  InnermostLock lock_;
  std::set<std::string_view> families_;
};

void list_leaks_at_exit() {
  const std::vector<BlockInfo> blocks = live_blocks();
  list_leaks(blocks, "at exit");
  if (blocks.empty() && process_options().leaks) warn("no memory is live at exit");
}

void fail_if_anything_was_found() {
  const std::size_t failures = count_failures();
  if (failures == 0) return;
  warn(text("checked mode found {} fault{}", failures, failures == 1 ? "" : "s, repeats included"));
  const auto status = static_cast<int>(process_options().check_status);
  if (status == 0 || programs_exit_status != 0) return;
  static_cast<void>(std::fflush(nullptr));
  _exit(status);
}

// A library's destructors run after those of the program's statics, whose memory is therefore no leak. A
// forked child would list its parent's. This one is the library's last, since it may end the process.
[[gnu::destructor(101)]] void report_at_exit() noexcept {
  succeeds([] {
    const Options& options = process_options();
    if ((options.leaks || options.check) && fork_depth() == 0) list_leaks_at_exit();
    if (options.check) fail_if_anything_was_found();
  });
}

// Ahead of other initialisers, which may create pools.
[[gnu::constructor(101)]] void offer_checkers() {
  set_checker_factory([](PoolState& pool) -> std::unique_ptr<PoolChecker> {
    immortal<CheckedProcess>().inspect_at_exit(pool.device());
    return std::make_unique<BlockChecker>(pool);
  });
}

}  // namespace
}  // namespace detail

bool checking() {
  return detail::process_options().check;
}

std::vector<Finding> take_findings() {
  if (!checking()) return {};
  detail::inspect_every_pool();
  return detail::take_reported();
}

}  // namespace forebay
