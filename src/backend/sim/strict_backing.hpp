#pragma once

#include <forebay/stream.hpp>

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "backend/sim/aliased_region.hpp"
#include "backend/sim/backing.hpp"
#include "base/fork.hpp"
#include "base/free_spans.hpp"

namespace forebay::detail {

/// Memory that faults when the host touches it. All strict devices share the one instance, so each reaches
/// the others' memory. A forked child keeps the addresses, with nothing behind them.
class StrictBacking final : public Backing, ForkParticipant {
 public:
  StrictBacking() noexcept { register_for_fork(ForkStage::backends); }

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment) override;
  void release(void* base, std::size_t bytes) override;

  [[nodiscard]] void* reserve(std::size_t bytes) override;
  void unreserve(void* base, std::size_t bytes) override;
  [[nodiscard]] bool commit(void* at, std::size_t bytes) override;
  void decommit(void* at, std::size_t bytes) override;
  [[nodiscard]] bool attach(Span part, int file, std::size_t offset) override;
  void detach(Span part) override;

  /// Where the bytes at `address` can be touched: `address` itself unless it is strict memory.
  [[nodiscard]] void* data_at(void* address);
  /// `function`, with the system pages of the strict memory in `ranges` open to every thread while it runs.
  [[nodiscard]] std::function<void()> with_access(std::function<void()> function,
                                                  const std::vector<Range>& ranges);
  [[nodiscard]] bool is_open(Range range);

 private:
  /// The pages that one launch needs, merged.
  using Window = std::vector<Span>;

  [[nodiscard]] const AliasedRegion* add_region(std::size_t bytes, std::size_t alignment);
  [[nodiscard]] const AliasedRegion* add_committed_region(std::size_t bytes, std::size_t alignment);
  void remove_region(AliasedRegion region) noexcept;
  [[nodiscard]] const AliasedRegion* region_at(Address address) const noexcept;
  /// Calls `action(region, part)` for each part of `span` that lies in a region.
  template <class Action>
  void for_each_part(Span span, Action action) const;

  [[nodiscard]] Window window_for(const std::vector<Range>& ranges);
  void open(const Window& window);
  void close(const Window& window);

  void before_fork() noexcept override { mutex_.lock(); }
  void after_fork(bool in_child) noexcept override;

  std::mutex mutex_;
  /// Spares the lock in a process that has no strict memory.
  std::atomic<bool> ever_used_;
  std::map<Address, AliasedRegion> regions_;  ///< By their ends.
  FreeSpans chunk_space_;
  std::size_t chunks_{};
  std::vector<const Window*> open_windows_;
};

}  // namespace forebay::detail
