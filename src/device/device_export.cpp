// Memory that another library's kernels use. DLPack says when a consumer lets go, not when its work ends.
#include <atomic>
#include <utility>

#include "base/background.hpp"
#include "device/deferred.hpp"
#include "device/ordered_memory.hpp"
#include "device/pending_work.hpp"

namespace forebay::detail {
namespace {

/// A barrier over a device that is polled. It is put off during a capture, which it would invalidate.
class PolledBarrier : public std::enable_shared_from_this<PolledBarrier> {
 public:
  explicit PolledBarrier(DeviceState& device) noexcept : device_{device} {}

  [[nodiscard]] bool passed() {
    if (passed_ || device_.backend().has_failed()) return true;
    if (!event_ && !blocking_ && !device_.capture_under_way()) take();
    return event_ && event_->done();
  }

 private:
  void take() {
    if (device_.backend().stream_abilities().barrier_events) {
      event_ = device_.barriers().record(calls_);
      return;
    }
    // An older driver can only block, which the deferred queue must not.
    blocking_ = true;
    const auto block = [self = shared_from_this()] {
      succeeds([&] { self->passed_ = self->device_.barriers().block(self->calls_); });
      self->blocking_ = false;
    };
    if (!succeeds([&] { start_background_thread(block); })) blocking_ = false;
  }

  DeviceState& device_;
  CallCounter calls_;
  std::shared_ptr<BackendEvent> event_;
  std::atomic<bool> blocking_;
  std::atomic<bool> passed_;
};

class DeviceExport {
 public:
  /// `consumer` is empty for a stream that is unknown, or that may be destroyed before the export is.
  DeviceExport(OrderedRange range, DeviceState& device, std::optional<Stream> consumer,
               std::shared_ptr<void> owner)
      : range_{std::move(range)},
        device_{device},
        consumer_{std::move(consumer)},
        owner_{std::make_unique<std::shared_ptr<void>>(std::move(owner))} {}
  DeviceExport(const DeviceExport&) = delete;
  DeviceExport& operator=(const DeviceExport&) = delete;

  ~DeviceExport() {
    if (device_.lost_in_fork() || order_reuse_after_consumer()) return;
    // If this fails, a leak is the safe outcome.
    succeeds([&, owner = owner_.release()] {
      const auto barrier = std::make_shared<PolledBarrier>(device_);
      run_when(device_, [barrier] { return barrier->passed(); }, [owner] { delete owner; });
    });
  }

 private:
  // A callback must not call the driver, and a wait for a captured stream would join its graph.
  bool order_reuse_after_consumer() noexcept {
    bool ordered = false;
    succeeds([&] {
      if (!consumer_ || in_stream_callback() || device_.capture_under_way()) return;
      range_.memory.keep_for(range_.data, *consumer_);
      ordered = true;
    });
    return ordered;
  }

  const OrderedRange range_;
  DeviceState& device_;
  const std::optional<Stream> consumer_;
  std::unique_ptr<std::shared_ptr<void>> owner_;
};

}  // namespace

std::shared_ptr<void> export_to_device(const OrderedRange& range, const Device& device,
                                       std::optional<void*> native_stream, std::shared_ptr<void> owner) {
  std::optional<Stream> consumer;
  if (native_stream) {
    consumer = known_stream(device.state(), *native_stream);
    range.memory.order_before(consumer ? *consumer : Stream::borrow(device, *native_stream));
  }
  return std::make_shared<DeviceExport>(range, device.state(), std::move(consumer), std::move(owner));
}

}  // namespace forebay::detail
