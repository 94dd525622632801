#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <span>
#include <unordered_map>

#include "backend/capacity.hpp"
#include "backend/handle_memory.hpp"
#include "backend/sim/backing.hpp"
#include "backend/sim/controls.hpp"
#include "backend/sim/driver_calls.hpp"
#include "base/bytes.hpp"

namespace forebay::detail {

/// Of both device and pinned memory, as on a GPU.
inline constexpr std::size_t sim_alignment = 256;

/// A simulated device's own memory. It refuses what a GPU's driver would, such as mapping over a page or
/// releasing what it never gave. A page's data does not follow it to another address.
class SimDeviceMemory final : public HandleMemory {
 public:
  SimDeviceMemory(const SimSettings& settings, Backing& backing, DriverCalls& calls);

  [[nodiscard]] MemoryAbilities abilities() const noexcept override;
  [[nodiscard]] MemoryInfo info() override;

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment) override;
  void release(void* base, std::size_t bytes) override;
  [[nodiscard]] void* reserve(std::size_t bytes) override;

  [[nodiscard]] std::string lacks(PageKind /*kind*/) override { return {}; }
  [[nodiscard]] SharedPages export_pages(const Span& wanted, void* at, const PageHandle& first) override;
  [[nodiscard]] PageHandle import_pages(void* at, const SharedPages& pages) override;

 private:
  /// Its memory is free once it is both released and unmapped.
  struct Physical {
    std::size_t bytes{};
    std::uint32_t mappings{};
    bool released{};
    bool on_device{};
  };

  [[nodiscard]] bool create_handle(PageHandle& handle) override;
  void map_handle(void* at, const PageHandle& handle) override;
  void grant_access(void* at, std::size_t bytes) override;
  void unmap_handle(void* at, const PageHandle& handle) override;
  void release_handle(const PageHandle& handle) override;
  void free_addresses(void* base, std::size_t bytes) override;

  [[nodiscard]] std::size_t largest_allocation() const noexcept {
    return align_down(std::min(settings_.memory, settings_.largest_allocation), sim_alignment);
  }
  [[nodiscard]] bool is_held(const PageHandle& handle) const;
  [[nodiscard]] bool is_reserved(Address start, std::size_t bytes) const;
  [[nodiscard]] bool is_unmapped(Address start, std::size_t bytes) const;
  void free_if_unused(std::uint64_t id);

  SimSettings settings_;
  Backing& backing_;
  DriverCalls& calls_;
  Capacity capacity_;

  // Not taken for a fork: a child is refused before it gets this far.
  std::mutex mutex_;
  std::unordered_map<void*, std::size_t> allocations_;
  std::map<Address, std::size_t> reservations_;
  std::unordered_map<std::uint64_t, Physical> handles_;
  std::map<Address, PageHandle> mappings_;
  std::uint64_t last_id_{};
};

}  // namespace forebay::detail
