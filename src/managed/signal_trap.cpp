#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/fail.hpp"
#include "base/fork.hpp"
#include "base/immortal.hpp"
#include "device/address_map.hpp"
#include "device/embedder.hpp"
#include "managed/allocation.hpp"
#include "managed/faults.hpp"

namespace forebay::detail::paging {
namespace {

using SignalAction = struct sigaction;

enum class Answer : int { awaited, delayed, resumed, not_managed };

// What `move_to_signal_trap` sends: a code among the users' that nothing else has, and a page with this bit.
constexpr int moved_fault_code = -0x4642;
constexpr Address moved_write_bit = 1;

/// On the stack of the thread that faulted.
struct Request {
  Address address{};
  bool write{};
  pid_t thread{};
  std::atomic<Answer> answer{};
};

std::array<int, 2> requests{-1, -1};  // A pipe: the one queue that a handler may write to.
std::atomic<std::uint32_t> installed_at_depth{UINT32_MAX};
// Handlers that were displaced, newest last. An entry is never changed, since a handler may be reading it.
std::array<SignalAction, 64> displaced;
std::atomic<std::size_t> displaced_count;
std::atomic<std::size_t> newest_displaced;
// A displaced handler may itself chain to ours, which must then go on to the one before.
std::atomic<pid_t> chaining_thread;
std::atomic<const void*> chaining_context;
std::atomic<Address> chaining_frame;
std::atomic<std::size_t> chaining_to;

bool is_write([[maybe_unused]] const void* context) noexcept {
#ifdef __x86_64__
  constexpr greg_t write_bit = 2;
  return (static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & write_bit) != 0;
#else
  return true;
#endif
}

void answer(Request* request, Answer value) noexcept {
  // The request may be gone by the second line, where only its address is used.
  request->answer.store(value);
  syscall(SYS_futex, &request->answer, FUTEX_WAKE_PRIVATE, 1);
}

void serve() {
  for (;;) {
    void* sent = nullptr;
    if (read(requests[0], &sent, sizeof sent) != sizeof sent) {
      if (errno == EINTR) continue;
      return;
    }
    auto* request = static_cast<Request*>(sent);
    static_cast<void>(request->answer.load());  // Acquires the other fields.
    const auto resume = [request] { answer(request, Answer::resumed); };
    const auto release_lock = [request] { answer(request, Answer::delayed); };
    if (!serve_fault({request->address, request->write, request->thread, resume, UINT64_MAX, release_lock})) {
      answer(request, Answer::not_managed);
    }
  }
}

void wait_while(Request& request, Answer state) noexcept {
  while (request.answer.load() == state)
    syscall(SYS_futex, &request.answer, FUTEX_WAIT_PRIVATE, state, nullptr);
}

bool ask_pager(Address address, bool writes) noexcept {
  if (fork_depth() != installed_at_depth || owner_of_whole_page(address) == nullptr) return false;
  Request request{address, writes, gettid()};
  request.answer.store(Answer::awaited);
  void* sent = &request;
  while (write(requests[1], &sent, sizeof sent) < 0) {
    if (errno != EINTR) return false;
  }
  wait_while(request, Answer::awaited);
  if (request.answer.load() == Answer::delayed) {
    // The thread is at its own access to managed memory, so it is inside neither that lock nor malloc.
    embedder().unlocked(false, [&]() -> void* {
      wait_while(request, Answer::delayed);
      return nullptr;
    });
  }
  return request.answer.load() == Answer::resumed;
}

bool serve_signal(const siginfo_t& info, const void* context) noexcept {
  if (info.si_code != moved_fault_code) {
    return info.si_code == SEGV_ACCERR && ask_pager(address_of(info.si_addr), is_write(context));
  }
  const Address sent = address_of(info.si_value.sival_ptr);
  // Whatever the answer, the access is made again.
  ask_pager(sent & ~moved_write_bit, (sent & moved_write_bit) != 0);
  return true;
}

// The parent's allocations are never destroyed in a child.
void explain_if_lost_in_fork(const siginfo_t& info) noexcept {
  if (info.si_code != SEGV_ACCERR || fork_depth() == 0) return;
  const auto* allocation = dynamic_cast<const Allocation*>(owner_of_whole_page(address_of(info.si_addr)));
  if (allocation == nullptr || !allocation->lost_in_fork()) return;
  constexpr std::string_view why =
      "forebay: a forked child touched managed memory, which stays with the parent; copy what the child "
      "needs "
      "to ordinary memory before the fork, or start the child with exec or spawn\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, why.data(), why.size());
}

void end_by_default(int signal) noexcept {
  SignalAction fatal{};
  sigaction(signal, &fatal, nullptr);
  static_cast<void>(raise(signal));
}

void chain(int signal, siginfo_t* info, void* context) {
  const Address frame = address_of(__builtin_frame_address(0));
  // Python's faulthandler chains by `raise`, which makes a new context.
  const bool same_fault = chaining_context == context || (info != nullptr && info->si_code == SI_TKILL);
  const bool nested = chaining_thread == gettid() && same_fault && frame < chaining_frame;
  const std::size_t index = nested ? chaining_to - 1 : newest_displaced.load();
  if (index >= displaced.size()) {
    end_by_default(signal);
    return;
  }
  const SignalAction& next = displaced[index];
  if (next.sa_handler == SIG_DFL || next.sa_handler == SIG_IGN) {
    end_by_default(signal);
    return;
  }
  chaining_thread = gettid();
  chaining_context = context;
  chaining_frame = frame;
  chaining_to = index;
  if ((static_cast<unsigned>(next.sa_flags) & SA_RESETHAND) != 0) newest_displaced = displaced.size();
  if ((next.sa_flags & SA_SIGINFO) != 0) {
    next.sa_sigaction(signal, info, context);
  } else {
    next.sa_handler(signal);
  }
  chaining_thread = 0;
}

void on_signal(int signal, siginfo_t* info, void* context) {
  const int saved = errno;
  const bool served = info != nullptr && context != nullptr && serve_signal(*info, context);
  if (!served && info != nullptr) explain_if_lost_in_fork(*info);
  errno = saved;
  if (!served) chain(signal, info, context);
}

struct Service {
  Service() {
    if (requests[0] < 0 && pipe2(requests.data(), O_CLOEXEC) != 0) {
      fail(ErrorCode::driver, "cannot trap managed memory: no file descriptors are left; raise ulimit -n");
    }
    installed_at_depth = fork_depth();
    start_fault_thread(serve);
  }
};

void remember(const SignalAction& action) noexcept {
  std::size_t index = 0;
  while (index < displaced_count && displaced[index].sa_handler != action.sa_handler) ++index;
  if (index == displaced.size()) return;
  if (index == displaced_count) displaced[displaced_count++] = action;
  newest_displaced = index;
}

void install_handler() noexcept {
  SignalAction present{};
  sigaction(SIGSEGV, nullptr, &present);
  if (present.sa_sigaction != on_signal) {
    remember(present);
  } else if ((present.sa_flags & SA_SIGINFO) != 0) {  // A program that restores it by `signal` drops this.
    return;
  }
  SignalAction ours{};
  ours.sa_sigaction = on_signal;
  // Not deferred, since another signal's handler may touch managed memory while this one waits.
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  sigaction(SIGSEGV, &ours, nullptr);
}

}  // namespace

void install_signal_trap() {
  static_cast<void>(immortal<Service>());
  install_handler();
}

void move_to_signal_trap(pid_t thread, Address page, bool write) noexcept {
  if (!succeeds(install_signal_trap)) return;
  // The thread runs no instruction of its own before this is delivered, so the handler finds it at the
  // access.
  siginfo_t info{};
  info.si_signo = SIGSEGV;
  info.si_code = moved_fault_code;
  info.si_value.sival_ptr = pointer_to(write ? page | moved_write_bit : page);
  syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, SIGSEGV, &info);
}

void fence_off_in_child(Address base, std::size_t bytes) noexcept {
  // This fails where there is no hole: a driver's mapping was inherited, or a grandparent's fence.
  constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  if (mmap(pointer_to(base), bytes, PROT_NONE, flags, -1, 0) != MAP_FAILED) install_handler();
}

}  // namespace forebay::detail::paging
