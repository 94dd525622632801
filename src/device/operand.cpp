#include "device/operand.hpp"

#include <limits>

#include "base/fail.hpp"
#include "device/lookup.hpp"
#include "device/work_observer.hpp"

namespace forebay::detail {

Place resolve(const void* pointer, std::size_t bytes, std::string_view action) {
  const Address address = address_of(pointer);
  if (pointer == nullptr)
    fail(ErrorCode::invalid_argument, "cannot {} a null pointer ({} bytes)", action, bytes);
  const auto [block, device, memory] = look_up(address);
  if (device == nullptr) {
    if (bytes > std::numeric_limits<std::ptrdiff_t>::max() || address + bytes < address) {
      fail(ErrorCode::invalid_argument, "cannot {} {:#x}: {} bytes run past the end of memory", action,
           address, bytes);
    }
    return {{pointer_to(address)}};
  }
  device->require_present("use a block");
  if (const std::size_t offset = address - block.base; block.base == 0 || bytes > block.bytes - offset) {
    if (WorkObserver* observer = work_observer()) observer->on_refusal({pointer, bytes}, action);
    if (block.base == 0) fail_not_in_block(address, action);
    fail(ErrorCode::invalid_argument,
         "cannot {} {:#x}: {} bytes from offset {} run past its block of {} bytes", action, address, bytes,
         offset, block.bytes);
  }
  if (const char* const group = sleeping_group_at(address)) {
    fail(ErrorCode::invalid_state, "cannot {} {:#x}: its group \"{}\" is asleep; wake it first", action,
         address, group);
  }
  return {{pointer_to(address), &device->backend(), memory}, device, block.managed};
}

std::unique_ptr<Loan> borrow_if_managed(Place& place, std::size_t bytes, Purpose purpose,
                                        const Stream& stream) {
  if (!place.managed) return nullptr;
  auto loan = keeper_of(address_of(place.operand.address), "use")
                  ->lend({place.operand.address, bytes}, purpose, stream);
  place.operand = loan->operand();
  if (place.operand.owner == nullptr) place.device = nullptr;
  return loan;
}

void keep_if_foreign(const Place& place, StreamState& stream) {
  if (place.device == nullptr || place.device == &stream.device() || stream.is_calling_thread()) return;
  const Address address = address_of(place.operand.address);
  try {
    keeper_of(address, "keep")->record_use(address, stream);
  } catch (const Error& error) {
    // The work may have run already, and freed the block.
    if (error.code() != ErrorCode::invalid_argument) throw;
  }
}

Stream default_stream_of(const void* first, const void* second) {
  for (const void* each : {first, second}) {
    DeviceState* const device = look_up(address_of(each)).device;
    // A block of `host` counts as any host memory does: the calling thread would overtake the other side's
    // work.
    if (device != nullptr && !device->backend().stream_abilities().default_is_calling_thread) {
      return Device{*device}.default_stream();
    }
  }
  return Device{"host"}.default_stream();
}

}  // namespace forebay::detail
