#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "replay/script.hpp"

namespace forebay::cli {

/// A peer in a child process: its heap starts empty for each trace, and its crash is not the command's. The
/// child runs only when asked, so its rounds interleave with the pool's.
/// Members throw `PeerMissing`, or `WorkFailed` if the child fails.
class PeerProcess {
 public:
  PeerProcess(std::string_view name, const std::string& folder);
  PeerProcess(const PeerProcess&) = delete;
  PeerProcess& operator=(const PeerProcess&) = delete;
  ~PeerProcess();

  /// Hands the script over and has it run once, untimed. Returns the most bytes that the peer held.
  [[nodiscard]] std::size_t first_run(const Script& script, std::size_t alignment) const;
  /// Returns the nanoseconds for each allocation with its free.
  [[nodiscard]] double run() const;

 private:
  int socket_ = -1;
  pid_t child_ = -1;
};

/// The hidden subcommand that a `PeerProcess` starts.
inline constexpr const char* peer_subcommand = "serve-peer";
/// The child's side. It talks through standard input until the parent closes that.
void serve_peer(const std::string& name, const std::string& folder);

}  // namespace forebay::cli
