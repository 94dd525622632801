#include <forebay/managed.hpp>

#include <forebay/buffer.hpp>
#include <forebay/label.hpp>

#include <bit>

#include "base/fail.hpp"
#include "base/options.hpp"
#include "managed/paged_allocation.hpp"
#include "managed/registry.hpp"

namespace forebay::managed {
namespace {

using detail::address_of;
using detail::DeviceState;
using detail::fail;
using detail::Span;
using detail::state_of;
using detail::paging::Allocation;
using detail::paging::host_device;

// No process has a larger virtual address space, and rounding a larger size could overflow.
constexpr std::size_t largest_allocation = std::size_t{1} << 56;

// Each `action` completes "cannot ... 0x1234".

std::shared_ptr<Allocation> allocation_holding(const void* pointer, std::string_view action) {
  auto allocation = Allocation::at(address_of(pointer));
  if (!allocation || allocation->find(address_of(pointer)).base == 0) {
    fail(ErrorCode::invalid_argument,
         "cannot {} {}: it is in no live managed allocation; pass a pointer into what managed::allocate gave",
         action, pointer);
  }
  return allocation;
}

struct ManagedRange {
  std::shared_ptr<Allocation> allocation;
  Span bytes;
  Span pages;
};

ManagedRange checked_range(const void* pointer, std::size_t bytes, std::string_view action) {
  auto allocation = allocation_holding(pointer, action);
  if (allocation->lost_in_fork()) {
    fail(ErrorCode::invalid_state, "cannot {} {} in a forked child: managed memory stays with the parent",
         action, pointer);
  }
  const std::size_t offset = address_of(pointer) - allocation->layout().base;
  if (bytes == 0) fail(ErrorCode::invalid_argument, "cannot {} {}: the range has 0 bytes", action, pointer);
  if (bytes > allocation->layout().bytes - offset) {
    fail(ErrorCode::invalid_argument,
         "cannot {} {}: {} bytes from offset {} run past its allocation of {} bytes", action, pointer, bytes,
         offset, allocation->layout().bytes);
  }
  const Span span{offset, offset + bytes};
  return {std::move(allocation), span, detail::paging::pages_around(span)};
}

DeviceState& checked_place(const Allocation& allocation, const Device& device, std::string_view action) {
  if (!allocation.can_use(device.state())) {
    fail(
        ErrorCode::invalid_argument,
        "cannot {} {} for {}: its pages move only between the host and the devices of its own back end; copy "
        "them instead",
        action, allocation.describe(), device.name());
  }
  return device.state();
}

Trap choose_trap(std::optional<Trap> chosen) {
  if (!chosen) chosen = detail::process_options().managed_trap;
  if (chosen == Trap::protection || chosen == Trap::none) return *chosen;
  if (chosen && chosen != Trap::userfaultfd) {
    fail(ErrorCode::invalid_argument,
         "cannot allocate managed memory: the trap is not userfaultfd, protection or none");
  }
  const std::string_view refusal = detail::paging::userfault::refusal();
  if (refusal.empty()) return Trap::userfaultfd;
  if (!chosen) return Trap::protection;
  fail(ErrorCode::unsupported,
       "cannot trap managed memory with userfaultfd: {}; choose protection, or leave the trap open", refusal);
}

/// Throws `Error` for an advice that does not exist.
bool names_a_device(Advice advice) {
  switch (advice) {
    case Advice::set_preferred_location:
    case Advice::set_accessed_by:
    case Advice::unset_accessed_by:
      return true;
    case Advice::set_read_mostly:
    case Advice::unset_read_mostly:
    case Advice::unset_preferred_location:
    case Advice::set_coarse_grain:
    case Advice::unset_coarse_grain:
      return false;
  }
  fail(ErrorCode::invalid_argument, "unknown advice {}; the known ones are 1 to 6, 100 and 101",
       static_cast<int>(advice));
}

void end_allocation(Allocation& allocation) {
  if (!allocation.lost_in_fork()) detail::paging::wait_for_fault_threads();
  if (!allocation.free()) {
    fail(ErrorCode::invalid_argument, "cannot free {:#x}: it was freed already", allocation.layout().base);
  }
}

/// Ends with a buffer's last handle, so that memory which only waits for queued work is no leak.
class Listing {
 public:
  explicit Listing(detail::Address base) noexcept : base_{base} {}
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;
  ~Listing() { detail::paging::unregister_allocation(base_); }

 private:
  detail::Address base_;
};

void free_after(void* pointer, const Stream* stream) {
  if (pointer == nullptr) return;
  const auto allocation = allocation_holding(pointer, "free");
  if (allocation->layout().base != address_of(pointer)) {
    fail(ErrorCode::invalid_argument, "cannot free {}: it is not the start of {}", pointer,
         allocation->describe());
  }
  if (allocation->in_buffer()) {
    fail(ErrorCode::invalid_argument,
         "cannot free {}: it belongs to a buffer, which frees it; drop that buffer's handles instead",
         allocation->describe());
  }
  if (stream != nullptr && !allocation->lost_in_fork()) {
    if (detail::in_stream_callback()) {
      allocation->record_use(address_of(pointer), state_of(*stream));
    } else {
      state_of(*stream).call([allocation] {});
    }
  }
  end_allocation(*allocation);
}

}  // namespace

Support support(const Device& device) {
  if (detail::ManagedSource* source = device.state().backend().managed_source()) return source->support();
  if (&device.state() == &host_device()) {
    return {.available = true, .concurrent_access = true, .observable = true, .trap = Trap::none};
  }
  const Trap trap = choose_trap({});
  return {true, detail::paging::serves_system_calls(trap), trap != Trap::none, true, trap};
}

void* allocate(std::size_t bytes, const Device& device, const Options& options) {
  DeviceState& home = device.state();
  home.require_present("allocate managed memory");
  if (bytes == 0)
    fail(ErrorCode::invalid_argument, "cannot allocate 0 bytes of managed memory; ask for 1 or more");
  if (options.attach != Attach::global && options.attach != Attach::host) {
    fail(ErrorCode::invalid_argument,
         "cannot allocate managed memory: attach is {}, and must be 1 (global) or 2 (host)",
         static_cast<int>(options.attach));
  }
  if (!std::has_single_bit(options.largest_fault) || options.largest_fault < page_bytes) {
    fail(ErrorCode::invalid_argument,
         "cannot allocate managed memory: largest_fault is {}, and must be a power of two from {} up",
         options.largest_fault, page_bytes);
  }
  if (bytes > largest_allocation)
    detail::paging::fail_to_allocate(bytes, home, "no process has so many addresses");
  if (home.backend().managed_source() != nullptr) {
    return Allocation::publish(detail::paging::allocate_from_driver(home, bytes, options.attach));
  }
  const Trap trap = &home == &host_device() ? Trap::none : choose_trap(options.trap);
  return Allocation::publish(detail::paging::PagedAllocation::create(home, bytes, trap, options));
}

void free(void* pointer) {
  free_after(pointer, nullptr);
}

void free(void* pointer, const Stream& stream) {
  free_after(pointer, &stream);
}

Buffer buffer(std::size_t bytes, std::string_view label, const Stream& stream, const Options& options) {
  const LabelScope labelled{label.empty() ? detail::peek_label(detail::this_thread_or_throw().label) : label};
  void* const data = allocate(bytes, stream.device(), options);
  const std::shared_ptr<Allocation> allocation = Allocation::at(address_of(data));
  allocation->give_to_buffer();
  Buffer made;
  try {
    made = Buffer::adopt(data, bytes, label, stream, [allocation](void*) { end_allocation(*allocation); });
  } catch (...) {
    end_allocation(*allocation);
    throw;
  }
  made.emplace_attribute<Listing>(address_of(data));
  return made;
}

std::optional<AllocationInfo> find(const void* pointer) {
  const auto allocation = Allocation::at(address_of(pointer));
  if (!allocation || allocation->find(address_of(pointer)).base == 0) return std::nullopt;
  return AllocationInfo{detail::pointer_to(allocation->layout().base), allocation->layout().bytes,
                        Device{allocation->device}, allocation->attach(), allocation->trap()};
}

void advise(const void* pointer, std::size_t bytes, Advice advice, const std::optional<Device>& device) {
  const ManagedRange range = checked_range(pointer, bytes, "advise on");
  DeviceState* named = nullptr;
  if (names_a_device(advice)) {
    if (!device)
      fail(ErrorCode::invalid_argument, "cannot advise on {}: this advice needs a device", pointer);
    named = &checked_place(*range.allocation, *device, "advise on");
  }
  range.allocation->advise(range.pages, advice, named);
  range.allocation->attributes().advise(range.pages, advice, named);
}

void prefetch(const void* pointer, std::size_t bytes, const Device& target, const Stream& stream) {
  const ManagedRange range = checked_range(pointer, bytes, "prefetch");
  DeviceState& place = checked_place(*range.allocation, target, "prefetch");
  state_of(stream).device().require_driver("prefetch");
  range.allocation->prefetch(range.pages, place, stream);
  range.allocation->attributes().note_prefetch(range.pages, place);
}

void prefetch(const void* pointer, std::size_t bytes, const Device& target) {
  const bool to_host = &target.state() == &host_device();
  const Device mover = to_host ? Device{allocation_holding(pointer, "prefetch")->device} : target;
  prefetch(pointer, bytes, target, mover.default_stream());
}

Attributes attributes(const void* pointer, std::size_t bytes) {
  const ManagedRange range = checked_range(pointer, bytes, "query");
  return range.allocation->attributes().common_to(range.pages);
}

Scope::Scope(const void* pointer, std::size_t bytes, Access access, const Stream& stream) : bytes_{bytes} {
  const ManagedRange range = checked_range(pointer, bytes, "acquire");
  if (access > Access::overwrite) {
    fail(ErrorCode::invalid_argument, "cannot acquire {}: {} is no access; give read, write or overwrite",
         pointer, static_cast<int>(access));
  }
  checked_place(*range.allocation, stream.device(), "acquire").require_driver("acquire managed memory");
  loan_ =
      range.allocation->acquire(range.bytes, access == Access::read ? Access::read : Access::write, stream);
  data_ = loan_->operand().address;
}

Scope::~Scope() = default;

void set_limit(const Device& device, std::optional<std::size_t> bytes) {
  DeviceState& state = device.state();
  if (&state == &host_device() || state.backend().managed_source() != nullptr) {
    fail(ErrorCode::unsupported, "cannot limit managed memory on {}, where Forebay does not move the pages",
         device.name());
  }
  state.require_driver("limit managed memory");
  const auto held = detail::paging::Pager::lock();
  detail::paging::DeviceSpace::of(state).set_limit(bytes);
}

std::vector<Residence> residence(const void* pointer, std::size_t bytes) {
  const ManagedRange range = checked_range(pointer, bytes, "locate");
  return range.allocation->residence(range.pages);
}

Stats stats(const void* pointer) {
  return checked_range(pointer, 1, "count the moves of").allocation->stats();
}

}  // namespace forebay::managed
