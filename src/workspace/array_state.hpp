#pragma once

#include <forebay/array.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "base/counted.hpp"
#include "device/work_observer.hpp"
#include "workspace/array_home.hpp"

struct forebay_array {
  forebay::detail::ReferenceCount references;
};

namespace forebay::detail {

/// Keeps an array's two sides coherent.
class ArrayState final : public forebay_array {
 public:
  ArrayState(ElementType type, const Shape& shape, const Workspace& workspace, bool with_host_data);
  ArrayState(ElementType type, const Shape& shape, const Pool& pool, const Stream& stream,
             const ArrayOptions& options);
  ArrayState(const ArrayState&) = delete;
  ArrayState& operator=(const ArrayState&) = delete;
  ~ArrayState();

  [[nodiscard]] ElementType type() const noexcept { return type_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }
  [[nodiscard]] const std::optional<Workspace>& workspace() const noexcept { return home_.workspace(); }
  [[nodiscard]] bool valid() const noexcept { return home_.valid(); }
  [[nodiscard]] ArrayStats stats() const noexcept { return stats_; }

  void* data(Side side, Access access);
  [[nodiscard]] const std::int64_t* device_shape();
  void read_range(std::size_t first, std::size_t count, void* out);
  void write_range(std::size_t first, std::size_t count, const void* values);
  void move_to(const Pool& pool, const ArrayOptions& options);
  void move_to(const WorkspaceScope& place);
  void move_to_outer_scope();

  void* lock();
  void unlock();
  [[nodiscard]] bool locked() const;

 private:
  using Part = ArrayHome::Part;

  /// Which sides hold the array's values, and what the stream may still be doing to the host's.
  struct Mirror {
    bool zeros = true;  // Never written, so a stale side is cleared rather than copied.
    bool host_current{};
    bool device_current{};
    bool record_uploaded{};
    Mark host_in_use;
    std::shared_ptr<const WorkPoint> upload_end;  // The same, for checked mode.
    // Where the sides share memory. The caller queues its work after the access, so no mark can follow it.
    bool kernel_may_read{};
    bool kernel_may_write{};

    [[nodiscard]] bool& current(Side side) noexcept {
      return side == Side::host ? host_current : device_current;
    }
  };

  [[nodiscard]] ArrayHome::Sizes sizes() const noexcept;
  /// `action` completes "cannot ... an array".
  void require_usable(std::string_view action) const;
  void* shared_data(Side side, Access access);
  void* mirrored_data(Side side, Access access);
  void refresh(Side side, void* memory);
  void zero_device(void* memory);
  void wait_to_write_host();
  /// Queues a copy that reads or writes host memory, and returns the mark that follows it.
  Mark transfer(void* to, const void* from, std::size_t bytes);
  [[nodiscard]] bool only_on_device() const noexcept { return !mirror_.host_current && !mirror_.zeros; }
  /// Copies part of the device side from or to the caller's memory, and waits.
  void transfer_range(void* to, const void* from, std::size_t bytes);
  [[nodiscard]] Mirror copy_into(ArrayHome& target, const Stream& stream);
  void require_movable() const;

  const ElementType type_;
  const Shape shape_;
  const std::size_t bytes_;
  Stream stream_;
  const HeldLabel label_{this_thread_or_throw().label};
  const Timeline* const made_on_ = end_of_work(stream_).timeline;  // A capture has one of its own.
  ArrayHome home_;
  Mirror mirror_;
  ArrayStats stats_;
};

[[nodiscard]] inline ArrayState& state_of(const AnyArray& array) noexcept {
  return *static_cast<ArrayState*>(array.c_handle());
}

}  // namespace forebay::detail
