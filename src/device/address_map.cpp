#include "device/address_map.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>

#include "backend/backend.hpp"
#include "base/assert.hpp"
#include "base/fork.hpp"
#include "base/immortal.hpp"
#include "base/locked.hpp"
#include "base/spin_lock.hpp"

namespace forebay::detail {
namespace {

constexpr Address table_end = Address{1} << 48;

using Leaf = std::array<std::atomic<AddressOwner*>, gib / page_bytes>;

/// One gibibyte: all one owner's, or split into pages. A leaf is kept permanently, so readers need no lock.
struct Branch {
  std::atomic<AddressOwner*> owner;
  std::atomic<Leaf*> leaf;
};

// Zeroes in the library's data, of which only the pages that are written cost memory.
std::array<Branch, table_end / gib> branches;
std::atomic<std::size_t> ragged_count;

/// The whole pages of a range.
struct Interior {
  Address begin;
  Address end;

  Interior(Address base, std::size_t bytes) noexcept
      : begin{align_up(base, page_bytes)}, end{std::min(align_down(base + bytes, page_bytes), table_end)} {}

  /// Calls `whole` for each gibibyte that it covers, and `part` for each of its other pages.
  template <class Whole, class Part>
  void visit(const Whole& whole, const Part& part) const {
    for (Address at = begin; at < end;) {
      Branch& branch = branches[at / gib];
      if (at % gib == 0 && end - at >= gib) {
        whole(branch);
        at += gib;
      } else {
        part(branch, at % gib / page_bytes);
        at += page_bytes;
      }
    }
  }

  void assign(AddressOwner* owner) const noexcept {
    visit([&](Branch& branch) { branch.owner.store(owner, std::memory_order_release); },
          [&](Branch& branch, std::size_t page) {
            (*branch.leaf.load())[page].store(owner, std::memory_order_release);
          });
  }
};

class AddressMap final : ForkParticipant {
 public:
  AddressMap() { register_for_fork(ForkStage::addresses); }

  void claim(Address base, std::size_t bytes, AddressOwner& owner) {
    FOREBAY_ASSERT(base + bytes > base);
    const Interior interior{base, bytes};
    const Locked guard{lock_};
    interior.visit([](Branch&) {},
                   [](Branch& branch, std::size_t /*page*/) {
                     if (branch.leaf.load() == nullptr) branch.leaf = new Leaf{};
                   });
    if (interior.begin != base || interior.end != base + bytes) {
      ragged_[base + bytes] = {base, &owner};
      ragged_count = ragged_.size();
    }
    interior.assign(&owner);
  }

  void disclaim(Address base, std::size_t bytes) noexcept {
    const Locked guard{lock_};
    Interior{base, bytes}.assign(nullptr);
    ragged_.erase(base + bytes);
    ragged_count = ragged_.size();
  }

  /// The first owner with a ragged range that overlaps this one.
  AddressOwner* find_ragged(Address address, std::size_t bytes = 1) noexcept {
    const Locked guard{lock_};
    const auto next = ragged_.upper_bound(address);
    return next != ragged_.end() && next->second.base < address + bytes ? next->second.owner : nullptr;
  }

 private:
  struct Claim {
    Address base{};
    AddressOwner* owner{};
  };

  void before_fork() noexcept override FOREBAY_ACQUIRE(lock_) { lock_.lock(); }
  void after_fork(bool /*in_child*/) noexcept override FOREBAY_RELEASE(lock_) { lock_.unlock(); }

  SpinLock lock_;
  // By their end: the ranges that are not made of whole pages.
  std::map<Address, Claim> ragged_ FOREBAY_GUARDED_BY(lock_);
};

}  // namespace

void claim_addresses(Address base, std::size_t bytes, AddressOwner& owner) {
  immortal<AddressMap>().claim(base, bytes, owner);
}

void disclaim_addresses(Address base, std::size_t bytes) noexcept {
  immortal<AddressMap>().disclaim(base, bytes);
}

bool any_claimed(Address base, std::size_t bytes) noexcept {
  if (immortal<AddressMap>().find_ragged(base, bytes) != nullptr) return true;
  for (Address at = base; at < std::min(base + bytes, table_end);) {
    if (owner_of(at) != nullptr) return true;
    const std::size_t stride = branches[at / gib].leaf.load() != nullptr ? page_bytes : gib;
    at = align_down(at, stride) + stride;
  }
  return false;
}

AddressOwner* owner_of_whole_page(Address address) noexcept {
  if (address < table_end) {
    const Branch& branch = branches[address / gib];
    if (AddressOwner* owner = branch.owner.load(std::memory_order_acquire)) return owner;
    if (const Leaf* leaf = branch.leaf.load(std::memory_order_acquire)) {
      if (AddressOwner* owner = (*leaf)[address % gib / page_bytes].load(std::memory_order_acquire)) {
        return owner;
      }
    }
  }
  return nullptr;
}

AddressOwner* owner_of(Address address) noexcept {
  if (AddressOwner* owner = owner_of_whole_page(address)) return owner;
  return ragged_count.load() == 0 ? nullptr : immortal<AddressMap>().find_ragged(address);
}

}  // namespace forebay::detail
