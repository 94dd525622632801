#pragma once

#include <cstddef>
#include <mutex>
#include <span>
#include <vector>

#include "backend/backend.hpp"

namespace forebay::detail {

/// Virtual memory for a driver that creates pages by handle and maps them as a separate step. It turns calls
/// that can each fail into operations that happen wholly or not at all. Clean-up that the driver refuses is
/// remembered and tried again, so no page is ever lost.
class HandleMemory : public MemorySource {
 public:
  void unreserve(void* base, std::size_t bytes) final;
  [[nodiscard]] bool map(void* at, std::span<PageHandle> pages) final;
  void move(void* from, void* to, std::span<const PageHandle> pages) final;
  void unmap(void* at, std::span<const PageHandle> pages) final;

 protected:
  // The driver's calls. Those that return a count are given a run that is not empty, deal with as much of its
  // front as one driver call can (one page will do), and are called again for the rest. One that throws has
  // done nothing. `ErrorCode::out_of_memory` from any of them makes `map` report a full device.

  /// Stores the handles of new pages; 0 when the device is full.
  [[nodiscard]] virtual std::size_t create_pages(std::span<PageHandle> pages) = 0;
  /// The pages may be mapped at other addresses too.
  [[nodiscard]] virtual std::size_t map_pages(void* at, std::span<const PageHandle> pages) = 0;
  /// Makes newly mapped pages accessible to the device and its peers.
  virtual void grant_access(void* at, std::size_t bytes) = 0;
  [[nodiscard]] virtual std::size_t unmap_pages(void* at, std::span<const PageHandle> pages) = 0;
  /// The pages may still be mapped, at addresses that nobody uses.
  [[nodiscard]] virtual std::size_t release_pages(std::span<const PageHandle> pages) = 0;
  /// Undoes one `reserve`.
  virtual void free_addresses(void* base, std::size_t bytes) = 0;

  /// Tries refused clean-up again. Call it before `allocate` asks the driver for memory.
  void retry_clean_up() noexcept;

 private:
  struct Mapping {
    void* at{};
    PageHandle page{};
  };

  void attach(void* at, std::span<const PageHandle> pages);
  void detach(void* at, std::span<const PageHandle> pages);
  void discard_mappings(void* at, std::span<const PageHandle> pages) noexcept;
  void discard_pages(std::span<const PageHandle> pages) noexcept;
  void clear_stale_mappings(void* at, std::size_t bytes);

  std::mutex mutex_;
  std::vector<Mapping> stale_mappings_;
  std::vector<PageHandle> unreleased_;
};

}  // namespace forebay::detail
