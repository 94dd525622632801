#include "managed/allocation.hpp"

#include <forebay/size.hpp>

#include "base/fail.hpp"
#include "device/deferred.hpp"
#include "managed/registry.hpp"

namespace forebay::detail::paging {

Allocation::Allocation(DeviceState& home, const Layout& layout, managed::Attach attach)
    : AddressOwner{home, MemoryKind::device, this},
      layout_{layout},
      attach_{attach},
      attributes_{align_up(layout.bytes, managed::page_bytes)} {}

void* Allocation::publish(std::unique_ptr<Allocation> allocation) {
  // Lookups must have ended before the first destructor starts.
  const auto withdraw = [](Allocation* gone) {
    disclaim_addresses(gone->layout_.base, gone->layout_.addresses);
    rcu_synchronize();
    delete gone;
  };
  const std::shared_ptr<Allocation> shared{allocation.release(), withdraw};
  shared->weak_ = shared;
  claim_addresses(shared->layout_.base, shared->layout_.addresses, *shared);
  register_allocation({shared->layout_.base, shared->layout_.bytes, shared->label_.id(), &shared->device});
  const std::lock_guard guard{shared->mutex_};
  shared->self_ = shared;
  return pointer_to(shared->layout_.base);
}

std::shared_ptr<Allocation> Allocation::at(Address address) noexcept {
  const RcuReadLock rcu{this_thread()};
  const auto* allocation = dynamic_cast<const Allocation*>(owner_of(address));
  return allocation != nullptr ? allocation->weak_.lock() : nullptr;
}

bool Allocation::free() {
  if (freed_.exchange(true)) return false;
  unregister_allocation(layout_.base);
  std::vector<Mark> pending;
  add_marks_of_uses(layout_.base, pending);
  std::erase_if(pending, [](const Mark& each) { return each.done(); });
  if (pending.empty()) {
    let_go();
  } else {
    // The action holds no reference, so if it is lost the memory leaks instead of being freed under that
    // work.
    run_after(device, std::move(pending), [this] { let_go(); });
  }
  return true;
}

void Allocation::let_go() noexcept {
  if (lost_in_fork()) return;
  std::unique_lock guard{mutex_};
  const std::shared_ptr<Allocation> perhaps_last = std::move(self_);
  guard.unlock();
}

bool Allocation::can_use(const DeviceState& other) const noexcept {
  return other.backend().family() == "host" || other.backend().family() == device.backend().family();
}

std::string Allocation::describe() const {
  const std::string_view label = peek_label(label_.id());
  return text("the managed allocation {}at {:#x} ({} on {})", label.empty() ? "" : text("\"{}\" ", label),
              layout_.base, format_size(layout_.bytes), device.name());
}

FoundBlock Allocation::find(Address address) const noexcept {
  if (freed_ || address - layout_.base >= layout_.bytes) return {};
  return {.base = layout_.base, .bytes = layout_.bytes, .label = label_.id(), .managed = true};
}

void Allocation::record_use(Address address, StreamState& stream) {
  if (find(address).base == 0) {
    fail(ErrorCode::invalid_argument, "cannot record a use of {:#x}: it is in no live managed allocation",
         address);
  }
  if (lost_in_fork() || stream.is_calling_thread()) return;
  CallCounter calls;
  const Position position = stream.position_after_work(calls);
  const std::lock_guard guard{mutex_};
  uses_.add(position.capturing() ? *position.graph_inputs : *position.timeline);
}

void Allocation::add_marks_of_uses(Address /*address*/, std::vector<Mark>& marks) {
  if (lost_in_fork()) return;
  const std::lock_guard guard{mutex_};
  uses_.add_marks(marks);
}

void Allocation::set_locked(Address /*address*/, bool locked) {
  if (!locked) return;
  fail(ErrorCode::unsupported, "cannot lock {}: only a pool's blocks have locks; free it later instead",
       describe());
}

void fail_to_allocate(std::size_t bytes, const DeviceState& device, std::string_view why) {
  throw OutOfMemory{
      {.requested_bytes = bytes},
      text("cannot allocate {} of managed memory on {}: {}", format_size(bytes), device.name(), why)};
}

}  // namespace forebay::detail::paging
