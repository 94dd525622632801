#pragma once

#include <forebay/managed.hpp>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/virtual_memory.hpp"
#include "device/address_map.hpp"
#include "device/stream_state.hpp"
#include "device/uses.hpp"
#include "managed/attribute_map.hpp"

namespace forebay::detail::paging {

using managed::Trap;

[[nodiscard]] inline Span pages_around(Span bytes) noexcept {
  return {align_down(bytes.begin, managed::page_bytes), align_up(bytes.end, managed::page_bytes)};
}

/// What every managed allocation has, whoever moves its pages. It keeps itself alive until `free`, and queued
/// work keeps it after that. Thread-safe.
class Allocation : public AddressOwner, public BlockKeeper, public std::enable_shared_from_this<Allocation> {
 public:
  struct Layout {
    Address base{};
    std::size_t bytes{};      ///< As requested.
    std::size_t addresses{};  ///< The bytes of virtual address space from `base` that belong to it.
  };

  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  virtual ~Allocation() = default;

  /// Enters it in the address map, and returns its start.
  [[nodiscard]] static void* publish(std::unique_ptr<Allocation> allocation);
  /// The allocation whose addresses include `address`, even if it is freed and only queued work keeps it.
  [[nodiscard]] static std::shared_ptr<Allocation> at(Address address) noexcept;
  /// False if it was freed already.
  [[nodiscard]] bool free();

  /// From then on a buffer frees it, and the program may not.
  void give_to_buffer() noexcept { in_buffer_ = true; }
  [[nodiscard]] bool in_buffer() const noexcept { return in_buffer_; }

  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  [[nodiscard]] managed::Attach attach() const noexcept { return attach_; }
  [[nodiscard]] AttributeMap& attributes() noexcept { return attributes_; }
  [[nodiscard]] bool lost_in_fork() const noexcept { return fork_depth_ != fork_depth(); }
  /// Whether its pages can be on `other`.
  [[nodiscard]] bool can_use(const DeviceState& other) const noexcept;
  /// For messages.
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] FoundBlock find(Address address) const noexcept final;
  [[nodiscard]] std::shared_ptr<BlockKeeper> keeper() const noexcept final { return weak_.lock(); }
  void record_use(Address address, StreamState& stream) final;
  void set_locked(Address address, bool locked) final;
  void add_marks_of_uses(Address address, std::vector<Mark>& marks) final;

  // Arguments have been checked. Spans are whole pages, except where they are called `bytes`.

  [[nodiscard]] virtual Trap trap() const noexcept = 0;
  /// Does what the advice asks beyond recording it.
  virtual void advise(Span span, Advice advice, DeviceState* named) = 0;
  virtual void prefetch(Span span, DeviceState& target, const Stream& stream) = 0;
  [[nodiscard]] virtual std::unique_ptr<Loan> acquire(Span bytes, Access access, const Stream& stream) = 0;
  [[nodiscard]] virtual std::vector<managed::Residence> residence(Span span) = 0;
  [[nodiscard]] virtual managed::Stats stats() = 0;

 protected:
  Allocation(DeviceState& home, const Layout& layout, managed::Attach attach);

  [[nodiscard]] Span bytes_of(Range range) const noexcept {
    const std::size_t begin = address_of(range.data) - layout_.base;
    return {begin, begin + range.bytes};
  }

 private:
  void let_go() noexcept;

  const Layout layout_;
  const managed::Attach attach_;
  const HeldLabel label_{this_thread_or_throw().label};
  const std::uint32_t fork_depth_ = fork_depth();
  AttributeMap attributes_;
  std::weak_ptr<Allocation> weak_;
  std::atomic<bool> freed_{};
  std::atomic<bool> in_buffer_{};

  std::mutex mutex_;
  std::shared_ptr<Allocation> self_;
  Uses uses_;
};

/// Throws `OutOfMemory`.
[[noreturn]] void fail_to_allocate(std::size_t bytes, const DeviceState& device, std::string_view why);

/// The driver's own managed memory.
[[nodiscard]] std::unique_ptr<Allocation> allocate_from_driver(DeviceState& device, std::size_t bytes,
                                                               managed::Attach attach);

}  // namespace forebay::detail::paging
