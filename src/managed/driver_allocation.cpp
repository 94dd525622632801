#include <utility>

#include "base/fail.hpp"
#include "device/deferred.hpp"
#include "managed/allocation.hpp"

namespace forebay::detail::paging {
namespace {

ManagedSource* source_of(const DeviceState* device) noexcept {
  return device != nullptr ? device->backend().managed_source() : nullptr;
}

/// The driver migrates pages on demand, so the memory is used in place and only has to stay allocated.
class UseInPlace final : public Loan {
 public:
  UseInPlace(std::shared_ptr<Allocation> allocation, Address address, const Stream& stream)
      : allocation_{std::move(allocation)}, address_{address}, stream_{stream} {
    allocation_->record_use(address_, state_of(stream_));
  }
  UseInPlace(const UseInPlace&) = delete;
  UseInPlace& operator=(const UseInPlace&) = delete;
  // On a borrowed stream the first record covers only earlier work.
  ~UseInPlace() override {
    succeeds([&] { allocation_->record_use(address_, state_of(stream_)); });
  }

  [[nodiscard]] Operand operand() const noexcept override {
    return {pointer_to(address_), &allocation_->device.backend(), MemoryKind::device};
  }

 private:
  std::shared_ptr<Allocation> allocation_;
  Address address_;
  Stream stream_;
};

class DriverAllocation final : public Allocation {
 public:
  DriverAllocation(DeviceState& home, void* start, const Layout& layout, managed::Attach attach)
      : Allocation{home, layout, attach}, start_{start} {}
  DriverAllocation(const DriverAllocation&) = delete;
  DriverAllocation& operator=(const DriverAllocation&) = delete;
  ~DriverAllocation() override {
    const auto release = [source = source_of(&device), start = start_] {
      succeeds_with_retries([&] { source->release(start); });
    };
    if (!in_stream_callback()) {
      release();
      return;
    }
    succeeds([&] {
      // The driver's release waits for the device's work, which would stall the queue.
      std::vector<Mark> work = device.unfinished_work();
      std::erase_if(work,
                    [](const Mark& each) { return !each.timeline->waitable() || each.timeline->affine(); });
      run_after(device, std::move(work), release);
    });
  }

  [[nodiscard]] Trap trap() const noexcept override { return Trap::driver; }

  void advise(Span span, Advice advice, DeviceState* named) override {
    device.require_driver("advise on managed memory");
    source_of(&device)->advise(range_of(span), advice, source_of(named));
  }

  void prefetch(Span span, DeviceState& target, const Stream& stream) override {
    StreamState& state = state_of(stream);
    const UseInPlace use{shared_from_this(), layout().base, stream};
    if (ManagedSource* mover = source_of(&state.device())) {
      state.submit([&] { mover->prefetch(state.native(), range_of(span), source_of(&target)); });
      return;
    }
    const Stream detour{Device{device}};
    detour.wait(stream.record());
    prefetch(span, target, detour);
    stream.wait(detour.record());
  }

  [[nodiscard]] std::unique_ptr<Loan> acquire(Span bytes, Access /*access*/, const Stream& stream) override {
    return std::make_unique<UseInPlace>(shared_from_this(), layout().base + bytes.begin, stream);
  }

  [[nodiscard]] std::unique_ptr<Loan> lend(Range range, Purpose /*purpose*/, const Stream& stream) override {
    return acquire(bytes_of(range), Access::write, stream);
  }

  [[nodiscard]] std::vector<managed::Residence> residence(Span /*span*/) override {
    refuse("where pages are");
  }
  [[nodiscard]] managed::Stats stats() override { refuse("how pages have moved"); }

 private:
  [[nodiscard]] Range range_of(Span span) const noexcept {
    return {pointer_to(layout().base + span.begin), span.bytes()};
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail(
        ErrorCode::unsupported,
        "cannot tell {} for {}: its driver moves them and does not say; use the vendor's profiler, or run on "
        "sim",
        what, describe());
  }

  void* start_;
};

}  // namespace

std::unique_ptr<Allocation> allocate_from_driver(DeviceState& device, std::size_t bytes,
                                                 managed::Attach attach) {
  device.require_driver("allocate managed memory");
  ManagedSource& source = *source_of(&device);
  const std::size_t whole = align_up(bytes, managed::page_bytes);
  // A driver packs small allocations into one page, where they would share their advice.
  void* start = source.allocate(whole + managed::page_bytes, attach);
  if (start == nullptr) fail_to_allocate(bytes, device, "the driver has no more; ask for less");
  try {
    const Allocation::Layout layout{align_up(address_of(start), managed::page_bytes), bytes, whole};
    return std::make_unique<DriverAllocation>(device, start, layout, attach);
  } catch (...) {
    succeeds_with_retries([&] { source.release(start); });
    throw;
  }
}

}  // namespace forebay::detail::paging
