#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "support/random.hpp"
#include "support/streams.hpp"

namespace forebay::test {

/// Makes random calls on a pool and compares it, after each, with a plain list of blocks. Every block is
/// filled and read back in stream order, on streams that are often late, so early reuse shows as a wrong
/// byte. A difference fails the test.
class Model {
 public:
  struct Settings {
    PoolOptions pool;
    unsigned min_size_bits = 2;
    unsigned max_size_bits = 22;
    /// One block is replaced by a larger one again and again, which leaves gaps that only a move can use.
    bool grows_a_temporary = false;
    bool changes_limit = false;
    /// One driver failure may come. The call that meets it must change nothing, and work when repeated.
    bool driver_may_fail = false;
  };

  Model(const Device& device, const Settings& settings, std::uint64_t seed);

  /// Takes random steps, then frees everything, which must leave the pool empty.
  PageStats run(int steps);

 private:
  struct Block {
    void* base;
    std::size_t bytes;
    std::size_t counted_bytes;
    std::uint8_t value;
    std::string label;
    std::size_t lane;  // Its work is ordered after every write to the block.
    bool has_readers = false;
    bool locked = false;
    bool freed = false;
  };

  void step();
  void finish();

  void allocate();
  void grow_temporary();
  void change_limit();
  void free_one();
  void lock_one();
  void unlock_one();
  void share_one();
  void hand_over_one();
  void misuse();
  void change_step();
  void slow_a_lane();
  void replace_a_lane();
  void synchronize_a_lane();
  void collect();
  void settle();

  /// Null if the pool refuses.
  void* place(std::size_t bytes);
  void write(const Block& block, std::uint8_t value);
  void adopt(Block block, std::size_t alignment);
  void free(Block& block);
  void order(std::size_t earlier, std::size_t later);
  void probe(const Block& block, std::size_t lane);
  void attempt(const std::function<void()>& call);
  [[nodiscard]] std::unique_ptr<Lane> make_lane(Lane::Kind kind);
  [[nodiscard]] Block* any_block();
  [[nodiscard]] void* inside(const Block& block);

  void check_refusal(std::size_t counted_bytes);
  void check_counters();
  void check_listing();

  Device device_;
  Settings settings_;
  Random random_;
  std::optional<Pool> pool_;
  std::size_t alignment_{};
  std::size_t peak_in_use_{};
  void* temporary_{};
  std::size_t temporary_bytes_{};
  std::map<std::uintptr_t, Block> blocks_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<Event> ends_of_dropped_lanes_;
  Probes probes_;
  std::list<Stall> stalls_;
};

}  // namespace forebay::test
