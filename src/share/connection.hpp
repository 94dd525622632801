#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>

#include "share/channel.hpp"

namespace forebay::detail {

/// An importer's one socket to an exporter, for all that it has of that process. Thread-safe.
class Connection {
 public:
  /// Throws `Error` if the process has gone, or is another user's.
  [[nodiscard]] static std::shared_ptr<Connection> to(const TicketFields& ticket);
  /// Use `to`.
  explicit Connection(const TicketFields& ticket);

  [[nodiscard]] std::uint64_t new_import() noexcept { return ++last_import_; }
  /// Turns the request into its answer. Throws `Error` for a refusal, and if none comes.
  [[nodiscard]] Descriptor ask(Message& message);
  /// It waits a little, so that the exporter has nearly always acted by then.
  void close(std::uint64_t import) noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] Delivery exchange(Message& message, Descriptor& attached, Clock::duration timeout);
  [[noreturn]] void fail_for(Delivery delivery) const;

  const std::uint64_t process_;
  Descriptor socket_;
  std::atomic<std::uint64_t> last_import_{};
  std::recursive_mutex mutex_;  // A signal's handler may come here during a wait.
  bool waiting_{};
  std::uint64_t last_serial_{};
};

}  // namespace forebay::detail
