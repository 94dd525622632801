// The importing side: another process's pages, at addresses of this one.
#include <forebay/size.hpp>

#include <cstring>

#include "backend/shared_pages.hpp"
#include "base/locked.hpp"
#include "device/deferred.hpp"
#include "device/embedder.hpp"
#include "device/lookup.hpp"
#include "device/registry.hpp"
#include "device/uses.hpp"
#include "share/connection.hpp"

namespace forebay {
namespace detail {
namespace {

/// Processes may number their GPUs differently, and need not have added the same simulated devices.
DeviceState& device_for(const TicketFields& ticket) {
  const std::string_view name{ticket.device.data(), strnlen(ticket.device.data(), ticket.device.size())};
  const std::string_view family = name.substr(0, name.find(':'));
  static_cast<void>(Device{family});
  DeviceState* found = nullptr;
  for (DeviceState* each : opened_devices()) {
    const MemorySource& memory = each->backend().memory(MemoryKind::device);
    if (each->backend().family() != family || memory.identity() != ticket.identity) continue;
    if (found == nullptr || each->name() == name) found = each;
  }
  if (found == nullptr) {
    fail(ErrorCode::unavailable,
         "cannot import a block of the GPU that its exporter calls {}: this process does not see that GPU; "
         "check "
         "CUDA_VISIBLE_DEVICES",
         name);
  }
  found->require_driver("import a block");
  MemorySource& memory = found->backend().memory(MemoryKind::device);
  memory.probe();
  const std::string obstacle = memory.abilities().virtual_memory
                                   ? memory.lacks(PageKind::shareable)
                                   : "that needs virtual memory, which the device lacks";
  if (!obstacle.empty())
    fail(ErrorCode::unsupported, "cannot import a block on {}: {}", found->name(), obstacle);
  return *found;
}

/// It owns itself from `open` until its pages are unmapped.
class Import final : public AddressOwner, public BlockKeeper, public std::enable_shared_from_this<Import> {
 public:
  explicit Import(const TicketFields& ticket)
      : AddressOwner{device_for(ticket), MemoryKind::device, this},
        source_{device.backend().memory(MemoryKind::device)},
        connection_{Connection::to(ticket)},
        number_{connection_->new_import()},
        bytes_{ticket.bytes} {}
  Import(const Import&) = delete;
  Import& operator=(const Import&) = delete;
  ~Import() = default;

  [[nodiscard]] ImportedBlock open(const TicketFields& ticket) {
    try {
      map(ticket);
      claim_addresses(reserved_.begin, reserved_.bytes(), *this);
    } catch (...) {
      unmap();
      throw;
    }
    self_ = shared_from_this();
    return {pointer_to(base_), bytes_};
  }

  /// False unless it is open, and starts there.
  [[nodiscard]] bool close(Address address, bool waits) {
    if (address != base_ || closed_.exchange(true)) return false;
    try {
      bool over = device.lost_in_fork();
      const auto look = [&] { over = over || try_to_end(waits); };
      // A deleter could not try again, so the task does.
      waits ? look() : static_cast<void>(succeeds(look));
      if (over) {
        end();
        return true;
      }
      defer_until([this] {
        bool done = false;
        // A driver that goes on failing has lost its device, and the work with it.
        if (succeeds_with_retries([&] { done = device.lost_in_fork() || try_to_end(false); }) && !done)
          return false;
        end();
        return true;
      });
    } catch (...) {
      barrier_.reset();
      closed_ = false;
      throw;
    }
    return true;
  }

  [[nodiscard]] FoundBlock find(Address address) const noexcept override {
    return !closed_ && address - base_ < bytes_ ? FoundBlock{base_, bytes_, label_.id()} : FoundBlock{};
  }
  [[nodiscard]] std::shared_ptr<BlockKeeper> keeper() const noexcept override {
    return std::const_pointer_cast<Import>(weak_from_this().lock());
  }

  void record_use(Address address, StreamState& stream) override {
    if (find(address).base == 0) fail_not_in_block(address, "record a use of");
    if (stream.device().lost_in_fork()) return;
    CallCounter calls;
    const Position position = stream.position_after_work(calls);
    const Locked guard{lock_};
    uses_.add(position.capturing() ? *position.graph_inputs : *position.timeline);
  }

  void set_locked(Address address, bool locked) override {
    if (locked)
      fail(ErrorCode::invalid_argument, "cannot lock {:#x}: it is imported, and stays until it is closed",
           address);
  }

 private:
  // A descriptor at a time, each closed before the next is asked for.
  void map(const TicketFields& ticket) {
    Message message{.kind = Message::Kind::open,
                    .import = number_,
                    .secret = ticket.secret,
                    .span = {ticket.address, ticket.address}};
    static_cast<void>(connection_->ask(message));
    const Span theirs = message.span;
    const Address start = address_of(source_.reserve(theirs.bytes()));
    if (start == 0) {
      fail(
          ErrorCode::out_of_memory,
          "cannot import a block of {} on {}: the system refuses more virtual address space; raise ulimit -v",
          format_size(bytes_), device.name());
    }
    reserved_ = {start, start + theirs.bytes()};
    base_ = start + (ticket.address - theirs.begin);
    for (Address next = align_down(ticket.address, page_bytes); next < ticket.address + bytes_;) {
      message = {.kind = Message::Kind::describe, .import = number_, .span = {next, next}};
      Descriptor descriptor = connection_->ask(message);
      if (!descriptor)
        fail(ErrorCode::unavailable, "cannot import: this process may open no more files; raise ulimit -n");
      const SharedPages pages{std::move(descriptor), message.span, message.offset};
      const Address at = start + (pages.span.begin - theirs.begin);
      if (handles_.size() == handles_.capacity()) handles_.reserve(2 * handles_.size() + 1);
      handles_.emplace_back(at, source_.import_pages(pointer_to(at), pages));
      next = pages.span.end;
    }
  }

  /// Whether the work that may use the block is done.
  [[nodiscard]] bool try_to_end(bool waits) {
    if (in_stream_callback() || device.capturing()) return false;
    CallCounter calls;
    std::vector<Mark> marks;
    {
      const Locked guard{lock_};
      uses_.add_marks(marks);
    }
    for (const Mark& each : marks) {
      if (waits) each.timeline->wait(each.sequence, calls);
      if (!each.timeline->poll(each.sequence, calls)) return false;
    }
    if (!barrier_) barrier_ = device.barriers().record(calls);
    if (!barrier_) return device.barriers().block(calls);
    if (waits) await_event(*barrier_);
    return barrier_->done();
  }

  void end() noexcept {
    const std::shared_ptr<Import> self = std::move(self_);
    disclaim_addresses(reserved_.begin, reserved_.bytes());
    rcu_synchronize();
    if (!device.lost_in_fork()) unmap();
  }

  void unmap() noexcept {
    for (const auto& each : handles_)
      succeeds_with_retries([&] { source_.unmap(pointer_to(each.first), {&each.second, 1}); });
    if (reserved_.bytes() != 0)
      succeeds_with_retries([&] { source_.unreserve(pointer_to(reserved_.begin), reserved_.bytes()); });
    connection_->close(number_);
  }

  MemorySource& source_;
  const std::shared_ptr<Connection> connection_;
  const std::uint64_t number_;
  const std::size_t bytes_;
  const HeldLabel label_{this_thread_or_throw().label};
  Span reserved_;
  Address base_{};
  std::vector<std::pair<Address, PageHandle>> handles_;
  std::shared_ptr<Import> self_;
  std::atomic<bool> closed_{};
  std::shared_ptr<BackendEvent> barrier_;
  SpinLock lock_;
  Uses uses_ FOREBAY_GUARDED_BY(lock_);
};

void close_import_at(Address address, bool waits) {
  std::shared_ptr<BlockKeeper> keeper;
  {
    const RcuReadLock rcu{this_thread()};
    if (const AddressOwner* owner = owner_of(address)) keeper = owner->keeper();
  }
  if (const auto import = std::dynamic_pointer_cast<Import>(keeper); import && import->close(address, waits))
    return;
  fail(ErrorCode::invalid_argument,
       "cannot close {:#x}: no open import starts there, so it was closed already or is not what an import "
       "gave",
       address);
}

}  // namespace
}  // namespace detail

ImportedBlock import_block(const Ticket& ticket) {
  const detail::TicketFields fields = detail::read_ticket(ticket);
  return std::make_shared<detail::Import>(fields)->open(fields);
}

void close_import(void* block) {
  if (block != nullptr) detail::close_import_at(detail::address_of(block), true);
}

Buffer import_buffer(const Ticket& ticket) {
  const ImportedBlock block = import_block(ticket);
  const auto close = [](void* data) { detail::close_import_at(detail::address_of(data), false); };
  try {
    const Device device{*detail::look_up(detail::address_of(block.data)).device};
    return Buffer::adopt(block.data, block.bytes, {}, device.default_stream(), close);
  } catch (...) {
    detail::succeeds_with_retries([&] { close(block.data); });
    throw;
  }
}

}  // namespace forebay
