// The exporting side: tickets, and the thread that answers for them.
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "backend/shared_pages.hpp"
#include "base/background.hpp"
#include "device/lookup.hpp"
#include "pool/pool_state.hpp"
#include "share/channel.hpp"
#include "share/per_process.hpp"

namespace forebay {
namespace detail {
namespace {

// While the process may open no more descriptors, or the host has no memory.
constexpr std::chrono::milliseconds pause_after_refusal{20};

std::shared_ptr<PoolState> pool_holding(Address address) {
  std::shared_ptr<BlockKeeper> keeper;
  {
    const RcuReadLock rcu{this_thread()};
    if (const AddressOwner* owner = owner_of(address)) keeper = owner->keeper();
  }
  return std::dynamic_pointer_cast<PoolState>(keeper);
}

std::shared_ptr<PoolState> pool_to_share(Address address, std::string_view action) {
  if (auto pool = std::dynamic_pointer_cast<PoolState>(keeper_of(address, action))) return pool;
  fail(ErrorCode::invalid_argument,
       "cannot {} {:#x}: it is imported, adopted or managed memory, and no pool's; pass on the ticket that "
       "it came "
       "by, or copy it to a pool's block",
       action, address);
}

/// One import of a block, which keeps the block and its pool.
class OpenExport {
 public:
  explicit OpenExport(const Message& request) : address_{request.span.begin} {
    const std::shared_ptr<PoolState> pool = pool_holding(address_);
    if (pool && pool->references.try_retain()) {
      pool_.emplace(Counted<forebay_pool>{pool.get()});
      handles_ = pool->open_export(address_, request.secret);
    }
    if (handles_.bytes() == 0)
      fail(ErrorCode::invalid_argument,
           "the ticket is stale: its block was freed, or it was revoked; ask for a new one");
    end_ = align_up(address_ + look_up(address_).block.bytes, page_bytes);
  }
  OpenExport(const OpenExport&) = delete;
  OpenExport& operator=(const OpenExport&) = delete;
  ~OpenExport() {
    succeeds([&] { state_of(*pool_).close_export(address_); });
  }

  [[nodiscard]] Span handles() const noexcept { return handles_; }

  [[nodiscard]] SharedPages describe(Address page) const {
    if (page % page_bytes != 0 || page < align_down(address_, page_bytes) || page >= end_)
      fail(ErrorCode::invalid_argument, "{:#x} is no page of the block", page);
    return state_of(*pool_).describe_export({page, end_});
  }

 private:
  std::optional<Pool> pool_;
  Address address_;
  Address end_{};
  Span handles_;
};

/// A process that imports. All that it holds goes with its socket.
class Importer {
 public:
  explicit Importer(Descriptor socket) noexcept : socket_{std::move(socket)} {}

  [[nodiscard]] int number() const noexcept { return socket_.number(); }

  /// False once it has gone.
  [[nodiscard]] bool serve() {
    Message message;
    Descriptor attached;
    if (const Delivery delivery = receive_message(socket_, message, attached); delivery != Delivery::done)
      return delivery == Delivery::not_yet;
    attached = {};
    try {
      attached = answer(message);
    } catch (const std::exception& error) {
      const auto* const ours = dynamic_cast<const Error*>(&error);
      message.error = static_cast<std::int32_t>(ours != nullptr ? ours->code() : ErrorCode::out_of_memory);
      std::string_view{error.what()}.copy(message.reason.data(), message.reason.size() - 1);
    }
    // An importer that does not read its answers loses them. It stays connected, since it may still be using
    // its blocks.
    static_cast<void>(send_message(socket_, message, attached));
    return true;
  }

 private:
  Descriptor answer(Message& message) {
    if (message.kind == Message::Kind::open) {
      message.span = open_.try_emplace(message.import, message).first->second.handles();
      return {};
    }
    const auto found = open_.find(message.import);
    if (found == open_.end()) fail(ErrorCode::invalid_argument, "that import is not open");
    if (message.kind != Message::Kind::describe) {
      open_.erase(found);
      return {};
    }
    SharedPages pages = found->second.describe(message.span.begin);
    message.span = pages.span;
    message.offset = pages.offset;
    return std::move(pages.descriptor);
  }

  Descriptor socket_;
  std::map<std::uint64_t, OpenExport> open_;
};

class Exporter {
 public:
  /// Starts to listen, if it has not.
  [[nodiscard]] ExporterId id() {
    const std::lock_guard guard{mutex_};
    if (listening_) return id_;
    id_ = random_bytes();
    listener_ = listen_as(id_);
    try {
      start_background_thread([this] { serve_for_ever(); });
    } catch (const std::system_error& error) {
      listener_ = {};
      fail(ErrorCode::unavailable, "cannot export: the system refused a thread to answer importers: {}",
           error.what());
    }
    listening_ = true;
    return id_;
  }

 private:
  [[noreturn]] void serve_for_ever() noexcept {
    for (;;) {
      if (!succeeds([&] { serve(); })) std::this_thread::sleep_for(pause_after_refusal);
    }
  }

  void serve() {
    sockets_.assign(1, {listener_.number(), POLLIN, 0});
    for (const Importer& each : importers_) sockets_.push_back({each.number(), POLLIN, 0});
    if (poll(sockets_.data(), sockets_.size(), -1) < 0)
      return std::this_thread::sleep_for(pause_after_refusal);
    auto polled = sockets_.begin() + 1;
    for (auto each = importers_.begin(); each != importers_.end(); ++polled)
      each = polled->revents == 0 || each->serve() ? std::next(each) : importers_.erase(each);
    if (sockets_.front().revents == 0) return;
    Descriptor socket = accept_from(listener_);
    if (!socket && errno != EAGAIN) std::this_thread::sleep_for(pause_after_refusal);
    if (socket && peer_is_this_user(socket)) importers_.emplace_back(std::move(socket));
  }

  std::mutex mutex_;
  bool listening_{};
  ExporterId id_{};
  Descriptor listener_;
  // Only the exporter's thread uses it.
  std::list<Importer> importers_;
  std::vector<pollfd> sockets_;
};

}  // namespace
}  // namespace detail

Ticket export_block(const void* block) {
  using namespace detail;
  const Address address = address_of(block);
  const std::shared_ptr<PoolState> pool = pool_to_share(address, "export");
  const Secret fresh = random_bytes();
  // First, so that a refusal leaves nothing listening.
  const ExportedBlock exported = pool->export_block(address, fresh);
  TicketFields fields{.secret = exported.secret,
                      .address = address,
                      .bytes = exported.bytes,
                      .identity = pool->settings().source->identity(),
                      .process = static_cast<std::uint64_t>(getpid())};
  pool->device().name().copy(fields.device.data(), fields.device.size() - 1);
  try {
    fields.exporter = per_process<Exporter>().id();
  } catch (...) {
    succeeds([&] { pool->revoke_export(address); });
    throw;
  }
  return write_ticket(fields);
}

void revoke_ticket(const void* block) {
  const detail::Address address = detail::address_of(block);
  detail::pool_to_share(address, "revoke the ticket of")->revoke_export(address);
}

}  // namespace forebay
