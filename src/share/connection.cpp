#include "share/connection.hpp"

#include <poll.h>

#include <cerrno>
#include <map>
#include <thread>

#include "base/fail.hpp"
#include "device/embedder.hpp"
#include "share/per_process.hpp"

namespace forebay::detail {
namespace {

// An exporter's death is noticed at once. These time-outs are for one that is stopped, as by a debugger.
constexpr std::chrono::seconds import_timeout{30};
constexpr std::chrono::seconds close_timeout{2};
constexpr std::chrono::milliseconds signal_interval{20};

struct Connections {
  std::mutex mutex;
  std::map<ExporterId, std::weak_ptr<Connection>> by_exporter;
};

}  // namespace

std::shared_ptr<Connection> Connection::to(const TicketFields& ticket) {
  auto& all = per_process<Connections>();
  std::unique_lock lock{all.mutex};
  if (auto known = all.by_exporter[ticket.exporter].lock()) return known;
  std::erase_if(all.by_exporter, [](const auto& entry) { return entry.second.expired(); });
  lock.unlock();
  auto fresh = std::make_shared<Connection>(ticket);
  lock.lock();
  all.by_exporter[ticket.exporter] = fresh;
  return fresh;
}

Connection::Connection(const TicketFields& ticket) : process_{ticket.process} {
  const auto deadline = Clock::now() + import_timeout;
  while (!(socket_ = connect_to(ticket.exporter))) {
    if (errno == ECONNREFUSED) fail_for(Delivery::closed);
    if (errno != EAGAIN)
      fail(ErrorCode::unavailable, "cannot import: the system refused a Unix socket: {}",
           describe_system_error(errno));
    if (Clock::now() > deadline) fail_for(Delivery::not_yet);
    std::this_thread::sleep_for(signal_interval);
    embedder().check_signals();
  }
  // Before the secret is sent: anyone can take the name of an exporter that has gone.
  if (!peer_is_this_user(socket_)) {
    fail(ErrorCode::invalid_argument,
         "cannot import: the ticket is from process {}, which is another user's; run both as one user",
         process_);
  }
}

void Connection::fail_for(Delivery delivery) const {
  if (delivery == Delivery::not_yet) {
    fail(ErrorCode::unavailable,
         "cannot import: process {}, which exported the block, has not answered for {} s; see if it is "
         "stopped",
         process_, import_timeout.count());
  }
  fail(ErrorCode::invalid_argument,
       "cannot import: the ticket is stale, since process {}, which exported the block, has exited, or is on "
       "another "
       "machine or in another network namespace; keep it running until its blocks are imported",
       process_);
}

Delivery Connection::exchange(Message& message, Descriptor& attached, Clock::duration timeout) {
  const std::lock_guard guard{mutex_};
  const std::uint64_t serial = message.serial = ++last_serial_;
  // A close from a signal handler must not consume the answer that the interrupted call awaits. That call
  // skips the close's answer.
  if (waiting_ && message.kind == Message::Kind::close) return send_message(socket_, message);
  if (waiting_) {
    fail(ErrorCode::invalid_state,
         "cannot import in the handler of a signal that interrupted another import from process {}; import "
         "once the handler has returned",
         process_);
  }
  struct Wait {
    bool& waiting;
    ~Wait() { waiting = false; }
  } const wait{waiting_ = true};
  bool sent = false;
  for (const auto deadline = Clock::now() + timeout; Clock::now() < deadline; embedder().check_signals()) {
    const Delivery delivery =
        sent ? receive_message(socket_, message, attached) : send_message(socket_, message);
    if (delivery == Delivery::closed) return delivery;
    if (delivery == Delivery::not_yet) {
      pollfd awaited{socket_.number(), static_cast<short>(sent ? POLLIN : POLLOUT), 0};
      poll(&awaited, 1, static_cast<int>(signal_interval.count()));
    } else if (std::exchange(sent, true) && message.serial == serial) {
      return delivery;
    }
  }
  return Delivery::not_yet;
}

Descriptor Connection::ask(Message& message) {
  Descriptor attached;
  if (const Delivery delivery = exchange(message, attached, import_timeout); delivery != Delivery::done)
    fail_for(delivery);
  if (message.error != 0)
    fail(static_cast<ErrorCode>(message.error), "cannot import from process {}: {}", process_,
         message.reason.data());
  return attached;
}

void Connection::close(std::uint64_t import) noexcept {
  // A forked child has closed the socket, and the import is its parent's.
  if (!socket_) return;
  succeeds([&] {
    Message message{.kind = Message::Kind::close, .import = import, .span = {}};
    Descriptor none;
    static_cast<void>(exchange(message, none, close_timeout));
  });
}

}  // namespace forebay::detail
