#pragma once

#include <deque>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "base/fork_safe_mutex.hpp"
#include "check/findings.hpp"
#include "check/history.hpp"
#include "check/streams.hpp"

namespace forebay::detail {

/// A block of a checked pool, from its allocation to the end of its delay.
struct CheckedBlock {
  /// `freed` changes under the ledger's lock, and only while the block is in the ledger.
  BlockFacts facts;
  bool has_guards{};
  Mark guards_written;
  /// Under its pool checker's mutex: the kinds of damage that were reported, as bits.
  unsigned reported{};
};

/// What is known of every checked block in the process, and of the order of the work on it. It reads no
/// device memory and calls no driver. Every member is thread-safe, and reports what it finds.
class Ledger final : public WorkObserver {
 public:
  /// `reuser` is the timeline whose pending frees the block may come from. It is null for memory that is
  /// reused only after its work is complete.
  void add(std::shared_ptr<CheckedBlock> block, StreamState& stream, const Timeline* reuser);
  void hand_over(const PoolChecker& checker, const Timeline& from, const Timeline& to);
  void note_use(Address address, StreamState& stream);
  void note_free(const PoolChecker& checker, Address address, StreamState& stream);
  void note_refused_free(const PoolChecker& checker, Address address);
  /// Ends a block's life. Null if it is unknown. `reuser` needs a stream.
  [[nodiscard]] std::shared_ptr<CheckedBlock> remove(Address base, StreamState* stream,
                                                     const Timeline* reuser);

  /// Each with its facts as they are now.
  [[nodiscard]] std::vector<std::pair<std::shared_ptr<CheckedBlock>, BlockFacts>> blocks_of(
      const PoolChecker& checker);
  /// Null if no checked block holds the address.
  [[nodiscard]] const Stack* allocation_site(Address address);
  /// The block, live or not, that last held the address in its bytes or its guards. It has no checker if its
  /// pool has gone. For a signal handler: it allocates nothing, and gives up on a lock that stays taken.
  [[nodiscard]] std::optional<BlockFacts> last_block_at(Address address) noexcept;
  void forget(const PoolChecker& checker) noexcept;

  void on_work(StreamState& stream, std::string_view work, std::span<const Range> reads,
               std::span<const Range> writes) override;
  void on_function(const StreamState& stream, const std::function<void()>& function) override;
  void on_self_ordering(const void* block) override;
  void on_refusal(Range range, std::string_view action) override;
  std::shared_ptr<const WorkPoint> end_of(StreamState& stream) override;
  std::shared_ptr<const WorkPoint> end_of(DeviceState& device) override;
  void on_stream_wait(StreamState& stream, const WorkPoint& point) override;
  void on_host_wait(const WorkPoint& point) noexcept override;
  void on_stream_end(StreamState& stream) noexcept override;

 private:
  struct Live {
    std::shared_ptr<CheckedBlock> block;
    History history;
    /// Whether every stream that may keep it from reuse is one whose order is known.
    bool followed = true;
    bool self_ordering{};
  };

  /// The unfinished work on the blocks that one stream has freed to one pool.
  struct StreamHazards {
    std::uint32_t generation{};
    std::vector<Hazard> hazards;
  };

  // These need the lock.
  /// The block that holds the address, or whose guards do.
  [[nodiscard]] Live* live_around(Address address);
  [[nodiscard]] std::vector<Hazard>& hazards_of(const PoolChecker* checker, const Timeline& timeline);
  void remember_freed(const BlockFacts& facts);
  void keep_for(Live& live, StreamState& stream);
  [[nodiscard]] std::optional<Misuse> explain_refusal(Range range, std::string_view action);

  ForkSafeMutex lock_{ForkStage::innermost};
  std::map<Address, Live> live_;  // By the start of the front guard.
  std::deque<BlockFacts> freed_;  // Newest first. It includes those that went with their pool.
  std::map<const PoolChecker*, std::map<const Timeline*, StreamHazards>> hazards_;
  StreamClocks clocks_;
  std::deque<Address> lately_touched_;
};

}  // namespace forebay::detail
