// Clang's preprocessor recurses and allocates without bound on hostile source, and drivers bring LLVMs of
// their own into the program. So it runs in a process of its own, under limits.
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <new>

#include "preprocessor/process.hpp"
#include "wire.hpp"

namespace forebay::pipes {
namespace {

/// For what takes no processor time, such as a file system that does not answer.
constexpr unsigned max_wall_seconds = 300;

void lower_limit(decltype(RLIMIT_AS) resource, rlim_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min(limit.rlim_cur, most);
  setrlimit(resource, &limit);
}

void on_limit(int signal) {
  exit_for(signal == SIGSEGV ? Exhausted::stack : Exhausted::time);
}

void set_limits() {
  static std::array<char, 1 << 16> spare_stack;
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_flags = 0, .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = on_limit;
  action.sa_flags = SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGXCPU, SIGALRM}) sigaction(signal, &action, nullptr);
  std::set_new_handler([] { exit_for(Exhausted::memory); });

  lower_limit(RLIMIT_CORE, 0);
  lower_limit(RLIMIT_AS, max_memory_bytes);
  lower_limit(RLIMIT_CPU, max_cpu_seconds);
  alarm(max_wall_seconds);
}

Request read_request() {
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), stdin)) {
    bytes.append(chunk.data(), count);
  }
  std::string_view rest = bytes;
  Request request;
  wire::take(rest, request);
  return request;
}

}  // namespace

void exit_for(Exhausted what) {
  _exit(static_cast<int>(what));
}

void answer(const Reply& reply) {
  std::string bytes;
  wire::put(bytes, reply);
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), stdout) == bytes.size();
  _exit(written && std::fflush(stdout) == 0 ? 0 : 1);
}

}  // namespace forebay::pipes

int main(int count, char** /*words*/) {
  using namespace forebay::pipes;
  try {
    if (count == 1 && isatty(STDIN_FILENO) == 0) {
      set_limits();
      preprocess_with_clang(read_request());
    }
  } catch (const wire::Malformed&) {  // NOLINT(bugprone-empty-catch): reported below
  }
  std::fputs("forebay-preprocess is a part of libforebay_pipes.so, and has no use alone.\n", stderr);
  return 2;
}
