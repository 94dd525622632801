#pragma once

#include <cstddef>
#include <set>
#include <span>

#include "backend/backend.hpp"
#include "backend/host/page_advice.hpp"
#include "backend/host/system_pages.hpp"
#include "base/bytes.hpp"
#include "base/fork_safe_mutex.hpp"

namespace forebay::detail {

/// Ordinary memory. As under `malloc`, it costs nothing until it is touched, so only the system bounds the
/// sum. It must never be destroyed.
class HostMemory final : public MemorySource {
 public:
  struct Settings {
    std::size_t largest_allocation{};
    Remapping remapping{};
    /// A remapped page can remain a separate kernel mapping until it is unmapped. Past this many, `move`
    /// frees pages and commits new ones, which is slower but lets mappings merge.
    std::size_t max_remapped_pages{};
    /// Past this many runs of huge pages, a large block gets ordinary ones. 0 turns them off.
    std::size_t max_advised_runs{};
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
  [[nodiscard]] bool map(void* at, std::span<PageHandle> handles) override;
  void move(void* from, void* to, std::span<const PageHandle> handles) override;
  void unmap(void* at, std::span<const PageHandle> handles) override;

  [[nodiscard]] std::string lacks(PageKind /*kind*/) override { return {}; }
  [[nodiscard]] SharedPages export_pages(const Span& wanted, void* at, const PageHandle& first) override;
  [[nodiscard]] PageHandle import_pages(void* at, const SharedPages& pages) override;

  [[nodiscard]] PageAdvice& advice() noexcept { return advice_; }

 private:
  void map_shareable(Span pages);
  void advise_large(void* at, std::span<const PageHandle> handles) noexcept;
  void remap(void* from, void* to, std::span<const PageHandle> handles) noexcept;
  void decommit(void* at, std::size_t bytes) noexcept;
  /// False if the budget has no room for them.
  [[nodiscard]] bool note_remapped(Address start, std::size_t pages) noexcept;

  Settings settings_;
  PageAdvice advice_;
  std::set<Address> remapped_;
  ForkSafeMutex mutex_{ForkStage::backends};
};

}  // namespace forebay::detail
