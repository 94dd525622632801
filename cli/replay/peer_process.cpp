#include "replay/peer_process.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "failure.hpp"
#include "install_paths.hpp"
#include "output/format.hpp"
#include "replay/peer.hpp"
#include "replay/timing.hpp"

namespace forebay::cli {
namespace {

struct Order {
  std::size_t calls;
  std::size_t slots;
  std::size_t uses;
  std::size_t alignment;
};

struct Reply {
  enum class Outcome : std::uint64_t { done, missing, failed };

  Outcome outcome{};
  double figure{};
  std::array<char, 512> reason{};
};

/// Repeats a `send` or `recv` until all has moved. Returns false if the other side has gone.
template <class Byte, class Move>
bool move_all(int socket, Byte* data, std::size_t bytes, Move move) {
  while (bytes > 0) {
    const ssize_t moved = move(socket, data, bytes, MSG_NOSIGNAL);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    data += moved;
    bytes -= static_cast<std::size_t>(moved);
  }
  return true;
}

template <class Item>
bool send_items(int socket, const Item* items, std::size_t count = 1) {
  return move_all(socket, reinterpret_cast<const char*>(items), count * sizeof(Item), send);
}

template <class Item>
bool receive_items(int socket, Item* items, std::size_t count = 1) {
  return move_all(socket, reinterpret_cast<char*>(items), count * sizeof(Item), recv);
}

double await_figure(int socket, bool asked) {
  Reply reply;
  if (!asked || !receive_items(socket, &reply)) throw WorkFailed{"its process ended unexpectedly"};
  if (reply.outcome == Reply::Outcome::missing) throw PeerMissing{reply.reason.data()};
  if (reply.outcome == Reply::Outcome::failed) throw WorkFailed{reply.reason.data()};
  return reply.figure;
}

void answer(Reply::Outcome outcome, double figure, std::string_view reason = {}) {
  Reply reply{outcome, figure};
  reason.copy(reply.reason.data(), reply.reason.size() - 1);
  send_items(STDIN_FILENO, &reply);
}

/// Asking an allocator what it holds is slow, so it is asked only before a free, and only once 64 KiB more
/// have been allocated.
std::size_t peak_held_bytes(const Peer& peer, std::span<const Call> calls, void** slots) {
  constexpr std::size_t sampling_bytes = 64 << 10;
  std::size_t peak = 0;
  std::size_t unseen = sampling_bytes;
  for (const Call& call : calls) {
    if (!call.frees) {
      unseen += call.bytes;
    } else if (unseen >= sampling_bytes) {
      peak = std::max(peak, peer.held_bytes());
      unseen = 0;
    }
    play_with_uses({&call, 1}, slots, peer.allocator);
  }
  return peak;
}

/// jemalloc's thread-local data is too large for `dlopen` unless the loader has set room aside at the start.
std::vector<std::string> child_environment() {
  constexpr std::string_view tunables = "GLIBC_TUNABLES=";
  std::vector<std::string> variables{text_of("{}glibc.rtld.optional_static_tls=16384", tunables)};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with(tunables)) {
      variables.front() += text_of(":{}", variable.substr(tunables.size()));
    } else {
      variables.emplace_back(variable);
    }
  }
  return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::transform(strings.begin(), strings.end(), pointers.begin(), [](auto& text) { return text.data(); });
  return pointers;
}

[[noreturn]] void fail_to_start(int error) {
  throw WorkFailed{text_of("its process could not start: {}", std::generic_category().message(error))};
}

}  // namespace

PeerProcess::PeerProcess(std::string_view name, const std::string& folder) {
  std::vector<std::string> arguments{own_executable(), peer_subcommand, std::string{name}};
  if (!folder.empty()) arguments.push_back(text_of("--peers={}", folder));
  std::vector<std::string> environment = child_environment();

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_to_start(errno);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  const int error = posix_spawn(&child_, arguments[0].c_str(), &actions, nullptr,
                                pointers_to(arguments).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  socket_ = ends[0];
  if (error != 0) {
    close(socket_);
    fail_to_start(error);
  }
}

PeerProcess::~PeerProcess() {
  close(socket_);
  waitpid(child_, nullptr, 0);
}

std::size_t PeerProcess::first_run(const Script& script, std::size_t alignment) const {
  const Order order{script.calls.size(), script.slots, script.uses, alignment};
  const bool asked = send_items(socket_, &order) && send_items(socket_, script.calls.data(), order.calls);
  return static_cast<std::size_t>(await_figure(socket_, asked));
}

double PeerProcess::run() const {
  const char go = 0;
  return await_figure(socket_, send_items(socket_, &go));
}

void serve_peer(const std::string& name, const std::string& folder) {
  Order order{};
  if (!receive_items(STDIN_FILENO, &order)) throw BadInput{"this subcommand serves 'replay --compare' alone"};
  Script script{std::vector<Call>(order.calls), order.slots, 1, order.uses};
  std::vector<void*> slots(order.slots);
  if (!receive_items(STDIN_FILENO, script.calls.data(), order.calls)) return;
  try {
    const Peer peer = load_peer(name, folder, order.alignment);
    answer(Reply::Outcome::done, static_cast<double>(peak_held_bytes(peer, script.calls, slots.data())));
    for (char go = 0; receive_items(STDIN_FILENO, &go);) {
      const double time = nanoseconds_of([&] { play(script, slots.data(), peer.allocator); });
      answer(Reply::Outcome::done, time / static_cast<double>(script.allocations()));
    }
  } catch (const PeerMissing& error) {
    answer(Reply::Outcome::missing, 0, error.what());
  } catch (const WorkFailed& error) {
    answer(Reply::Outcome::failed, 0, error.what());
  }
}

}  // namespace forebay::cli
