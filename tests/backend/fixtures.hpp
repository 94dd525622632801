#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <iterator>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "backend/backend.hpp"
#include "backend/sim/controls.hpp"
#include "base/immortal.hpp"
#include "base/sanitizers.hpp"
#include "support/checks.hpp"

namespace forebay::test {

using detail::Backend;
using detail::MemorySource;
using detail::NativeStream;
using detail::PageHandle;

[[nodiscard]] inline Backend& host_backend() {
  return *detail::discover_host().devices.at(0);
}

inline constexpr detail::SimSettings open_sim{.memory = 16 * gib, .virtual_memory = true};
inline constexpr detail::SimSettings strict_sim{.memory = 16 * gib, .strict = true, .virtual_memory = true};

/// It stays reachable, so that it is no leak.
[[nodiscard]] inline Backend& new_sim(const detail::SimSettings& settings = open_sim) {
  return *detail::immortal<std::vector<Backend*>>().emplace_back(&detail::make_sim_backend(settings));
}

/// Stops a stream until `open` or destruction.
class Gate {
 public:
  Gate() = default;
  Gate(Backend& backend, NativeStream stream) { backend.call(stream, barrier()); }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  [[nodiscard]] std::function<void()> barrier() const {
    return [state = state_] {
      state->reached = true;
      state->reached.notify_all();
      state->open.wait(false);
    };
  }

  void await_arrival() const { state_->reached.wait(false); }

  void open() const {
    state_->open = true;
    state_->open.notify_all();
  }

 private:
  struct State {
    std::atomic<bool> reached;
    std::atomic<bool> open;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// The addresses of a number of pages.
class Reservation {
 public:
  Reservation(MemorySource& memory, std::size_t pages)
      : memory_{memory}, bytes_{pages * page}, base_{memory.reserve(bytes_)} {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { EXPECT_NO_THROW(memory_.unreserve(base_, bytes_)); }

  [[nodiscard]] void* operator[](std::size_t index) const { return offset(base_, index * page); }

 private:
  MemorySource& memory_;
  std::size_t bytes_;
  void* base_;
};

/// Asks the kernel, which reports an error where the process would fault.
[[nodiscard]] inline bool readable(const void* at) {
  int ends[2];
  EXPECT_EQ(pipe(ends), 0);
  const bool read = write(ends[1], at, 1) == 1;
  for (const int end : ends) close(end);
  return read;
}

[[nodiscard]] inline std::size_t kernel_mappings() {
  std::ifstream maps{"/proc/self/maps"};
  return std::count(std::istreambuf_iterator<char>{maps}, {}, '\n');
}

[[nodiscard]] inline bool under_sanitizer() {
  return detail::under_address_sanitizer() || detail::under_thread_sanitizer();
}

/// Whether a forked child runs `body` with no failed check and then exits in the ordinary way.
[[nodiscard]] inline bool passes_in_child(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(50);
    EXPECT_NO_THROW(body());
    // The leak checker would blame the child for what the parent's other threads hold.
    (under_sanitizer() ? _exit : std::exit)(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace forebay::test
