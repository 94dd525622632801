#pragma once

#include <cstddef>
#include <span>

#include "backend/backend.hpp"

namespace forebay::detail {

/// VMM for a driver that creates physical handles and maps them in a separate step, as CUDA does. It turns
/// calls that can each fail into all-or-nothing operations. Clean-up calls are retried, by `with_retries`.
class HandleMemory : public MemorySource {
 public:
  void unreserve(void* base, std::size_t bytes) final;
  [[nodiscard]] bool map(void* at, std::span<PageHandle> handles) final;
  void move(void* from, void* to, std::span<const PageHandle> handles) final;
  void unmap(void* at, std::span<const PageHandle> handles) final;

 protected:
  // One driver call each. One that throws has done nothing. `ErrorCode::out_of_memory` from any of them makes
  // `map` report a full device.

  /// Stores the id; false when the device is full.
  [[nodiscard]] virtual bool create_handle(PageHandle& handle) = 0;
  /// It may be mapped at other addresses too.
  virtual void map_handle(void* at, const PageHandle& handle) = 0;
  /// Makes newly mapped handles accessible to the device and its peers.
  virtual void grant_access(void* at, std::size_t bytes) = 0;
  virtual void unmap_handle(void* at, const PageHandle& handle) = 0;
  /// It may still be mapped, at addresses that nobody uses.
  virtual void release_handle(const PageHandle& handle) = 0;
  /// Undoes one `reserve`.
  virtual void free_addresses(void* base, std::size_t bytes) = 0;

  /// Maps handles that the caller has, and releases them if it cannot.
  void attach_or_discard(void* at, std::span<const PageHandle> handles);

 private:
  void attach(void* at, std::span<const PageHandle> handles);
  void detach(void* at, std::span<const PageHandle> handles);
  void discard_mappings(void* at, std::span<const PageHandle> handles) noexcept;
  void discard_handles(std::span<const PageHandle> handles) noexcept;
};

}  // namespace forebay::detail
