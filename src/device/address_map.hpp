#pragma once

#include <forebay/device.hpp>

#include <cstddef>
#include <memory>
#include <vector>

#include "base/bytes.hpp"
#include "base/labels.hpp"
#include "device/loan.hpp"

namespace forebay::detail {

class DeviceState;
class StreamState;
struct Mark;

/// Takes the requests about a block that outlast a `RcuReadLock`. Each throws `Error` if no live block holds
/// the address.
class BlockKeeper {
 public:
  virtual void record_use(Address address, StreamState& stream) = 0;
  virtual void set_locked(Address address, bool locked) = 0;
  /// Adds the work so far of the streams that `record_use` named. It does not throw for a miss.
  virtual void add_marks_of_uses(Address /*address*/, std::vector<Mark>& /*marks*/) {}
  /// For a block that is `managed`. The range is within it, and not empty.
  [[nodiscard]] virtual std::unique_ptr<Loan> lend(Range /*range*/, Purpose /*purpose*/,
                                                   const Stream& /*stream*/) {
    return nullptr;
  }

 protected:
  ~BlockKeeper() = default;
};

struct FoundBlock {
  Address base{};  ///< 0 for none.
  std::size_t bytes{};
  LabelId label{};
  bool locked{};
  /// The record of the buffer that holds it, or did a moment ago.
  void* owner{};
  bool managed{};  ///< Queued work needs a `Loan` of it.
};

/// Whoever holds a range of addresses. What `owner_of` returns is valid only inside a `RcuReadLock`.
class AddressOwner {
 public:
  /// The live block whose requested bytes include `address`.
  [[nodiscard]] virtual FoundBlock find(Address address) const noexcept = 0;
  /// Null once it has gone.
  [[nodiscard]] virtual std::shared_ptr<BlockKeeper> keeper() const noexcept = 0;
  /// The name of the group that the addresses belong to, while it is asleep; otherwise null.
  [[nodiscard]] virtual const char* sleeping_group() const noexcept { return nullptr; }

  DeviceState& device;
  const MemoryKind memory;
  /// Tells one keeper's ranges from another's.
  const void* const identity;

 protected:
  AddressOwner(DeviceState& on, MemoryKind kind, const void* keeper_identity) noexcept
      : device{on}, memory{kind}, identity{keeper_identity} {}
  ~AddressOwner() = default;
};

/// Ranges never overlap.
void claim_addresses(Address base, std::size_t bytes, AddressOwner& owner);
/// Whether a claim overlaps the range.
[[nodiscard]] bool any_claimed(Address base, std::size_t bytes) noexcept;
/// Undoes one claim. The owner must last until `rcu_synchronize` has returned.
void disclaim_addresses(Address base, std::size_t bytes) noexcept;
/// Takes no lock for an address in a 2 MiB page that one owner holds whole.
[[nodiscard]] AddressOwner* owner_of(Address address) noexcept;
/// Finds only those, and so is safe in a signal handler.
[[nodiscard]] AddressOwner* owner_of_whole_page(Address address) noexcept;

}  // namespace forebay::detail
