#include <csignal>
#include <thread>

#include "base/fail.hpp"
#include "managed/faults.hpp"

namespace forebay::detail::paging {

void start_fault_thread(void (*serve)()) {
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int own : {SIGSEGV, SIGBUS, SIGABRT}) sigdelset(&blocked, own);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const bool started = succeeds([&] { std::thread{serve}.detach(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!started)
    fail(ErrorCode::driver, "cannot trap managed memory: no thread could be started; raise ulimit -u");
}

}  // namespace forebay::detail::paging
