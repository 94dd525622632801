#pragma once

#include <atomic>
#include <memory>

#include "framework/captures.hpp"
#include "framework/ledger.hpp"

namespace forebay::detail::framework {

/// Orders a framework's calls between the pool, the private pools and the ledger.
class PoolAllocator final : public Allocator {
 public:
  explicit PoolAllocator(std::shared_ptr<SharedPool> shared);
  PoolAllocator(const PoolAllocator&) = delete;
  PoolAllocator& operator=(const PoolAllocator&) = delete;
  ~PoolAllocator() override;

  [[nodiscard]] std::shared_ptr<Allocator> sibling() override {
    return std::make_shared<PoolAllocator>(shared_);
  }
  [[nodiscard]] forebay_pool* pool() const noexcept override { return &pool_; }

  [[nodiscard]] Home& home_of(void* stream) override { return shared_->home_of(stream); }
  [[nodiscard]] std::shared_ptr<Home> new_home(void* stream) override {
    return shared_->new_home(stream, true);
  }
  [[nodiscard]] Home& any_stream() noexcept override { return shared_->any_stream(); }

  // pool_allocator.cpp
  [[nodiscard]] void* allocate(std::size_t bytes, Home& home, const Call& call) override;
  std::size_t free(void* block, const Call& call) noexcept override;
  bool record_use(const void* address, Home& user) override;
  void empty_cache(const Origin* origin) override;
  void set_limit(std::size_t bytes) override;
  void join_pool() override;
  void set_miss_handler(void (*handler)()) override;
  [[nodiscard]] std::size_t available_bytes() override;
  void begin_capture(Home& home) override;
  void end_capture(const Home& home) noexcept override { withdraw_capture(home); }
  [[nodiscard]] bool is_capturing() const noexcept override { return pool_.device().capturing(); }
  void empty_pool(PoolId id, const Origin* origin) override;
  [[nodiscard]] Statistics statistics() override;
  void count_delegated(const Metrics& now) override;
  [[nodiscard]] std::vector<Segment> snapshot(PoolId id) override;

  void retain_pool(PoolId id) override { pools_->retain(id); }
  void release_pool(PoolId id) override { pools_->release(id); }
  [[nodiscard]] int pool_references(PoolId id) override { return pools_->references(id); }
  void delegate_pool(PoolId id) override {
    pools_->with_pool(id, [](PrivatePool& pool) { pool.delegated = true; });
  }
  void lend_pool(PoolId id, bool lends) override {
    pools_->with_pool(id, [&](PrivatePool& pool) { pool.lends = lends; });
  }
  bool begin_route(PoolId id, std::function<bool(void*)> filter, void* current) override {
    return pools_->begin_route(id, std::move(filter), home_of(current));
  }
  void end_route(PoolId id) override { pools_->end_route(id); }

  // checkpoints.cpp
  [[nodiscard]] std::vector<void*> live_blocks(PoolId id) override;
  [[nodiscard]] std::shared_ptr<const Checkpoint> checkpoint(PoolId id) override;
  std::pair<std::vector<void*>, std::vector<void*>> restore(const Checkpoint& checkpoint,
                                                            const Origin* origin) override;

  void reset_peaks() override { ledger_.reset_peaks(); }
  void reset_totals() override { ledger_.reset_totals(); }
  void record_history(const HistoryOptions& options) override { ledger_.configure(options); }
  [[nodiscard]] std::vector<Event> history() override { return ledger_.history(); }
  bool annotate(const void* block, const Origin* origin, std::shared_ptr<void>& frames) override {
    return ledger_.annotate(address_of(block), origin, frames);
  }
  [[nodiscard]] std::pair<void*, std::size_t> segment_at(const void* address) override {
    return ledger_.segment_at(address_of(address));
  }
  void add_tracker(std::function<void(const Event&)> tracker) override {
    ledger_.add_tracker(std::move(tracker));
  }

 private:
  /// The stream that orders a block of that home.
  [[nodiscard]] StreamState& stream_of(const Home& home) const noexcept {
    return host_stream_ != nullptr ? *host_stream_ : state_of(home.stream);
  }
  void record_early_barrier(const Home& home);
  void* allocate_slow(std::size_t bytes, Home& home, const Call& call);
  void* take(std::size_t bytes, Home& home, const Destination& destination, void* address);
  /// For a request that has just failed, whose error it throws again if nothing helps.
  void* recover(std::size_t bytes, Home& home, Destination& destination, const Call& call,
                std::uint64_t captures_ended_before);
  /// Enters a block in the ledger, or else frees it.
  void* enter(void* block, std::size_t bytes, Home& home, const Destination& destination,
              const Origin* origin);
  void check_limit(std::size_t bytes, const Destination& destination);
  void share_pool();

  // elastic.cpp
  void choose_group(std::size_t bytes, Home& home, const Call& call, Destination& destination);
  /// Null for the default heap.
  [[nodiscard]] static Heap* heap_of(const Destination& destination);
  /// Lets the framework free blocks before the pool grows, and tries all its means before a spill.
  void* take_sparingly(std::size_t bytes, Home& home, Destination& destination);
  /// Allocates from a private pool that lends its free memory, which becomes the destination. Returns null if
  /// none can.
  void* borrow(std::size_t bytes, Home& home, Destination& destination);
  [[nodiscard]] std::size_t allocated_on_device();
  [[nodiscard]] bool may_pass(std::size_t limit, const Destination& destination);

  /// The graph whose capture the free of the block is part of, as the driver keeps it; or null.
  [[nodiscard]] std::shared_ptr<PrivatePool> graph_of_free(const Entry& entry, const Call& call);
  void hold_or_settle(BusyBlock block, const Call& call);
  void settle(BusyBlock block, const Origin* origin) noexcept;
  void wait_for(const Home& user, Address address);
  /// Settles the blocks that graphs and captures no longer hold. False if there were none.
  bool settle_released(bool shortage);
  /// Polls the other streams that use freed blocks, without waiting.
  void poll();

  const std::shared_ptr<SharedPool> shared_;
  PoolState& pool_{shared_->state()};
  /// For pinned memory: the host's own, which is always idle.
  StreamState* const host_stream_;
  const std::shared_ptr<PrivatePools> pools_{std::make_shared<PrivatePools>(shared_)};
  Ledger ledger_{pool_};
  /// Enables the fast path: it has allocated before, and has neither a limit nor a miss handler.
  std::atomic<bool> plain_{};
  /// Of the latest allocation, while early barriers are wanted.
  std::atomic<Timeline*> last_timeline_{};
  std::atomic<void (*)()> on_miss_{};
  std::atomic<bool> has_allocated_{};
  Mutex limit_mutex_;
  std::atomic<std::size_t> limit_{SIZE_MAX};
  std::atomic<std::size_t> delegated_bytes_{};
};

}  // namespace forebay::detail::framework
