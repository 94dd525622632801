#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "backend/cuda/context.hpp"
#include "backend/handle_memory.hpp"

namespace forebay::detail::cuda {

/// Whole driver allocations at any alignment, from a driver that promises only 256 bytes.
class Allocations {
 public:
  Allocations(Context& context, MemoryKind kind) : context_{context}, kind_{kind} {}

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment);
  void release(void* base);

 private:
  [[nodiscard]] void* allocate_padded(std::size_t bytes, std::size_t alignment);
  [[nodiscard]] void* take(std::size_t bytes);
  void give_back(void* start);

  Context& context_;
  MemoryKind kind_;
  std::atomic<bool> aligned_as_expected_{true};
  std::mutex mutex_;
  std::unordered_map<void*, void*> padded_starts_;
};

/// What discovery learns of a device's memory without a context.
struct MemoryFacts {
  std::size_t total_bytes{};
  bool virtual_memory{};
  CUmemAllocationProp page{};
  DeviceIdentity identity{};
  /// The other devices that can address it.
  std::vector<CUdevice> peers;
};

class DeviceMemory final : public HandleMemory {
 public:
  DeviceMemory(Context& context, MemoryFacts facts);

  void probe() override;
  [[nodiscard]] MemoryAbilities abilities() const noexcept override;
  [[nodiscard]] MemoryInfo info() override;
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment) override;
  void release(void* base, std::size_t bytes) override;
  [[nodiscard]] void* reserve(std::size_t bytes) override;

  // host_and_ipc_pages.cpp
  [[nodiscard]] std::string lacks(PageKind kind) override;
  [[nodiscard]] SharedPages export_pages(const Span& wanted, void* at, const PageHandle& first) override;
  [[nodiscard]] PageHandle import_pages(void* at, const SharedPages& pages) override;
  [[nodiscard]] DeviceIdentity identity() const noexcept override { return facts_.identity; }

  [[nodiscard]] bool has_peers() const noexcept { return !facts_.peers.empty(); }
  [[nodiscard]] bool is_peer(CUdevice device) const noexcept;
  /// Grants a peer access to all present and future pages, once the process begins to use that peer. It is
  /// not granted earlier, since each peer slows every mapping and most processes use one GPU.
  void admit(CUdevice peer) noexcept;
  /// Makes all of this memory, present and future, accessible from `peer`, if the hardware allows.
  [[nodiscard]] bool open_to(Context& peer) noexcept;

 private:
  [[nodiscard]] bool create_handle(PageHandle& handle) override;
  void map_handle(void* at, const PageHandle& handle) override;
  void grant_access(void* at, std::size_t bytes) override;
  void unmap_handle(void* at, const PageHandle& handle) override;
  void release_handle(const PageHandle& handle) override;
  void free_addresses(void* base, std::size_t bytes) override;

  enum class Trial { works, refused, no_room };
  /// Probes with one page. A shareable page is also exported and imported again.
  [[nodiscard]] Trial try_a_page(PageKind kind = PageKind::device);
  [[nodiscard]] Trial try_host_pages();
  [[nodiscard]] bool try_sharing(void* at, const PageHandle& page);
  void give_up_on_peers(const Error& error);

  Context& context_;
  MemoryFacts facts_;
  Allocations allocations_;
  std::mutex probe_mutex_;
  bool probed_{};
  std::optional<bool> has_host_pages_;
  std::optional<bool> shares_pages_;
  CUmemAllocationProp host_page_{};  // Set by its probe, before any other use.
  std::atomic<bool> virtual_memory_{facts_.virtual_memory};

  std::mutex access_mutex_;                  // Guards the next two.
  std::vector<CUmemAccessDesc> access_;      ///< This device first, then the peers that were admitted.
  std::map<Address, std::size_t> mappings_;  ///< Kept only if it has peers.
  std::vector<std::atomic<bool>> enabled_peers_;
  std::atomic<bool> peers_refused_{};
};

class PinnedMemory final : public MemorySource {
 public:
  explicit PinnedMemory(Context& context);

  [[nodiscard]] MemoryAbilities abilities() const noexcept override;
  [[nodiscard]] MemoryInfo info() override;
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment) override;
  void release(void* base, std::size_t bytes) override;

 private:
  Allocations allocations_;
  std::size_t total_bytes_;
};

}  // namespace forebay::detail::cuda
