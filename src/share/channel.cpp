#include "share/channel.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/fail.hpp"

namespace forebay::detail {
namespace {

class SocketName {
 public:
  explicit SocketName(const ExporterId& id) {
    std::string name = "forebay-";
    for (const std::uint8_t byte : id) name += text("{:02x}", byte);
    // The zero byte before it makes it abstract.
    length_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                     name.copy(address_.sun_path + 1, name.size()));
  }

  [[nodiscard]] bool apply(int (*call)(int, const sockaddr*, socklen_t),
                           const Descriptor& socket) const noexcept {
    return socket && call(socket.number(), reinterpret_cast<const sockaddr*>(&address_), length_) == 0;
  }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t length_;
};

/// A message with room for one descriptor.
struct Envelope {
  explicit Envelope(Message& message) noexcept : body{&message, sizeof message} {
    header.msg_iov = &body;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

// No fork may happen between opening a descriptor and registering it.
template <class Open>
Descriptor open_unforked(const Open& open) {
  int error = 0;
  Descriptor opened = [&] {
    const ForkInhibitor whole;
    const int number = open();
    error = errno;
    return Descriptor{number};
  }();
  errno = error;
  return opened;
}

Descriptor new_socket() {
  return open_unforked([] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); });
}

Delivery delivery_of(ssize_t result) noexcept {
  if (std::cmp_equal(result, sizeof(Message))) return Delivery::done;
  return result < 0 && (errno == EAGAIN || errno == EINTR) ? Delivery::not_yet : Delivery::closed;
}

}  // namespace

Descriptor listen_as(const ExporterId& id) {
  const SocketName name{id};
  Descriptor listener = new_socket();
  if (!name.apply(bind, listener) || listen(listener.number(), SOMAXCONN) != 0) {
    fail(ErrorCode::unavailable, "cannot export: the system refused a Unix socket for importers: {}",
         describe_system_error(errno));
  }
  return listener;
}

Descriptor connect_to(const ExporterId& id) {
  const SocketName name{id};
  Descriptor socket = new_socket();
  if (name.apply(connect, socket)) return socket;
  const int error = errno;
  socket = {};
  errno = error;
  return socket;
}

Descriptor accept_from(const Descriptor& listener) {
  return open_unforked(
      [&] { return accept4(listener.number(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK); });
}

bool peer_is_this_user(const Descriptor& socket) noexcept {
  ucred peer{};
  socklen_t length = sizeof peer;
  return getsockopt(socket.number(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid();
}

Delivery send_message(const Descriptor& socket, const Message& message, const Descriptor& attached) noexcept {
  Message copy = message;
  Envelope envelope{copy};
  if (const int number = attached.number(); number >= 0) {
    cmsghdr* const rights = CMSG_FIRSTHDR(&envelope.header);
    rights->cmsg_len = CMSG_LEN(sizeof number);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  } else {
    envelope.header.msg_controllen = 0;
  }
  return delivery_of(sendmsg(socket.number(), &envelope.header, MSG_NOSIGNAL));
}

Delivery receive_message(const Descriptor& socket, Message& message, Descriptor& attached) {
  Envelope envelope{message};
  Delivery delivery{};
  attached = open_unforked([&] {
    const ssize_t result = recvmsg(socket.number(), &envelope.header, MSG_CMSG_CLOEXEC);
    delivery = delivery_of(result);
    int number = -1;
    const cmsghdr* const rights = result >= 0 ? CMSG_FIRSTHDR(&envelope.header) : nullptr;
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof number))
      std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    return number;
  });
  message.reason.back() = '\0';
  return delivery;
}

}  // namespace forebay::detail
