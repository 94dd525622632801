// The SIGSEGV handler of strict and checked mode. It only speaks: every signal goes on to whatever it
// displaced.
#include "pool/bad_access.hpp"

#include <execinfo.h>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <deque>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/sanitizers.hpp"
#include "check/diagnosis.hpp"
#include "check/lock.hpp"

namespace forebay::detail {
namespace {

using Disposition = struct sigaction;

// Enough to read a large program's line tables. The report may also need a lock that the faulting thread
// holds.
constexpr std::time_t seconds_to_report = 20;

/// Where a thread faulted. Either address is 0 if it is not known.
struct FaultOrigin {
  Address data{};
  Address code{};
};

struct BadAccess {
  BlockFacts block;
  Address code{};
  std::array<void*, 32> frames{};
  int frame_count{};
};

std::atomic<const Disposition*> displaced_disposition;
std::atomic<Address> last_explained;

bool was_sent(const siginfo_t& info) noexcept {
  return info.si_code <= 0;
}

FaultOrigin origin_of(const siginfo_t& info, [[maybe_unused]] const void* context) noexcept {
  FaultOrigin origin{.data = was_sent(info) ? 0 : address_of(info.si_addr)};
#ifdef __x86_64__
  constexpr greg_t page_fault = 14;
  const auto& registers = static_cast<const ucontext_t*>(context)->uc_mcontext.gregs;
  if (!was_sent(info)) {
    origin.code = static_cast<Address>(registers[REG_RIP]);
  } else if (info.si_code == SI_TKILL && info.si_pid == getpid() && registers[REG_TRAPNO] == page_fault) {
    // A later handler, such as Python's faulthandler, passes a fault on by `raise`. That signal has no
    // address, but its context still has the thread's last.
    const auto last = static_cast<Address>(registers[REG_CR2]);
    if (last != last_explained.load()) origin.data = last;
  }
#endif
  return origin;
}

Stack stack_of(const BadAccess& access) {
  Stack stack;
  for (int index = 0; index < access.frame_count; ++index) stack.push_back(address_of(access.frames[index]));
  if (const auto faulted = std::ranges::find(stack, access.code); faulted != stack.end()) {
    ++*faulted;  // The others are return addresses, which lie after their instruction.
    stack.erase(stack.begin(), faulted);
  }
  return stack;
}

// Not `warn`: the faulting thread may hold the lock of `stderr`.
void say(std::string_view lines) noexcept {
  while (write(STDERR_FILENO, lines.data(), lines.size()) < 0 && errno == EINTR) {
  }
}

void* print_stacks(void* argument) noexcept {
  const BadAccess access = *static_cast<const BadAccess*>(argument);
  succeeds([&] {
    const Stack stack = stack_of(access);
    const std::string sites = describe(Site{"touched", &stack}) +
                              describe(Site{"allocated", access.block.allocated}) +
                              describe(Site{"freed", access.block.freed});
    say(sites.substr(1) + "\n");
  });
  return nullptr;
}

void explain(const FaultOrigin& origin) noexcept {
  const std::optional<Diagnosis> diagnosis = origin.data != 0 ? diagnose(origin.data) : std::nullopt;
  if (!diagnosis) return;
  last_explained = origin.data;
  say(Explanation{*diagnosis}.line());

  // Naming frames needs more stack than a handler may have, so another thread does it. Starting one is not
  // async-signal-safe, though a fault in a pool's memory interrupts neither `malloc` nor the thread library.
  // ThreadSanitizer objects all the same, and shows the stack itself.
  if (under_thread_sanitizer()) return;
  BadAccess access{diagnosis->block, origin.code};
  access.frame_count = backtrace(access.frames.data(), static_cast<int>(access.frames.size()));
  pthread_t printer{};
  if (pthread_create(&printer, nullptr, print_stacks, &access) != 0) return;
  timespec deadline{};
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += seconds_to_report;
  if (pthread_timedjoin_np(printer, nullptr, &deadline) != 0) pthread_detach(printer);
}

void pass_on(int signal, siginfo_t* info, void* context) {
  const Disposition& next = *displaced_disposition.load();
  if (next.sa_handler == SIG_IGN && was_sent(*info)) return;
  if (next.sa_handler == SIG_DFL || next.sa_handler == SIG_IGN) {
    const Disposition fatal{};
    sigaction(signal, &fatal, nullptr);
    // It stays pending until the handler returns, so a core file shows the instruction that faulted.
    static_cast<void>(raise(signal));
  } else if ((next.sa_flags & SA_SIGINFO) != 0) {
    next.sa_sigaction(signal, info, context);
  } else {
    next.sa_handler(signal);
  }
}

void on_bad_access(int signal, siginfo_t* info, void* context) {
  const int saved = errno;
  explain(origin_of(*info, context));
  errno = saved;
  pass_on(signal, info, context);
}

class BadAccessHandler {
 public:
  BadAccessHandler() {
    // Its first call loads the unwinder, which a handler must not.
    void* frame = nullptr;
    backtrace(&frame, 1);
  }

  void install() {
    const std::lock_guard guard{lock_};
    Disposition present{};
    sigaction(SIGSEGV, nullptr, &present);
    // A later handler may chain to this one, so displacing it could close a loop. The default action is back
    // when an earlier handler has removed itself, and this one with it.
    if (!displaced_.empty() && present.sa_handler != SIG_DFL) return;
    displaced_disposition = &displaced_.emplace_back(present);
    // With its mask and flags, the displaced handler runs as it would have alone.
    Disposition ours = present;
    ours.sa_sigaction = on_bad_access;
    ours.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &ours, nullptr);
  }

 private:
  InnermostLock lock_;
  std::deque<Disposition> displaced_;  // A handler may be reading any of them.
};

// Ahead of other initialisers, which may create pools.
[[gnu::constructor(101)]] void offer_explanations() {
  set_bad_access_installer([] { immortal<BadAccessHandler>().install(); });
}

}  // namespace
}  // namespace forebay::detail
