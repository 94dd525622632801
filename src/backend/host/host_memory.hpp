#pragma once

#include <cstddef>
#include <set>
#include <span>

#include "backend/backend.hpp"
#include "backend/capacity.hpp"
#include "backend/fork_safe_mutex.hpp"
#include "backend/host/system_pages.hpp"
#include "base/bytes.hpp"

namespace forebay::detail {

/// Ordinary memory, in huge pages where the system has them. It must never be destroyed.
class HostMemory final : public MemorySource {
 public:
  struct Settings {
    /// The most that it promises. The kernel would promise any amount, and kill the process that used it.
    std::size_t capacity{};
    Remapping remapping{};
    /// A remapped page can be a kernel mapping of its own until it is unmapped. Past this many, `move` frees
    /// pages and commits new ones, which is slower and merges.
    std::size_t most_remapped_pages{};
  };

  /// With this machine's settings. Throws `Error` while `FOREBAY_OPTIONS` is malformed.
  HostMemory();
  explicit HostMemory(const Settings& settings);

  [[nodiscard]] MemoryAbilities abilities() const noexcept override;
  [[nodiscard]] MemoryInfo info() override;

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment) override;
  void release(void* base, std::size_t bytes) override;

  [[nodiscard]] void* reserve(std::size_t bytes) override;
  void unreserve(void* base, std::size_t bytes) override;
  [[nodiscard]] bool map(void* at, std::span<PageHandle> pages) override;
  void move(void* from, void* to, std::span<const PageHandle> pages) override;
  void unmap(void* at, std::span<const PageHandle> pages) override;

 private:
  /// False if the budget has no room for them.
  [[nodiscard]] bool note_remapped(Address start, std::size_t pages) noexcept;
  void forget_remapped(Address start, std::size_t bytes) noexcept;

  Settings settings_;
  Capacity capacity_;
  std::set<Address> remapped_;
  ForkSafeMutex mutex_;
};

}  // namespace forebay::detail
