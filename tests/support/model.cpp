#include "support/model.hpp"

#include <set>

#include "support/checked.hpp"

namespace forebay::test {
namespace {

constexpr std::size_t lane_count = 4;
constexpr std::size_t default_lane = 0;
constexpr std::uint8_t freed_value = 255;
// Larger blocks are written only where they are read, so that they cost the host no memory.
constexpr std::size_t max_bytes_filled = 8 * mib;

}  // namespace

Model::Model(const Device& device, const Settings& settings, std::uint64_t seed)
    : device_{device}, settings_{settings}, random_{seed} {
  attempt([&] { pool_ = Pool{device, settings.pool}; });
  alignment_ = pool_->step();
  lanes_.push_back(make_lane(Lane::Kind::device_default));
  while (lanes_.size() < lane_count) lanes_.push_back(make_lane(random_.pick(Lane::created_kinds)));
}

PageStats Model::run(int steps) {
  try {
    for (int index = 0; index < steps && !testing::Test::HasFailure(); ++index) {
      SCOPED_TRACE("step " + std::to_string(index));
      step();
      check_counters();
      pool_->validate();
    }
    finish();
  } catch (const Error& error) {
    ADD_FAILURE() << error.what();
    stalls_.clear();
    device_.synchronize();
  }
  return pool_->page_stats();
}

void Model::step() {
  struct Choice {
    std::size_t percent;
    void (Model::*take)();
  };
  static constexpr Choice choices[] = {
      {36, &Model::allocate},      {28, &Model::free_one},          {4, &Model::lock_one},
      {5, &Model::unlock_one},     {6, &Model::share_one},          {4, &Model::hand_over_one},
      {2, &Model::misuse},         {1, &Model::change_step},        {6, &Model::slow_a_lane},
      {2, &Model::replace_a_lane}, {2, &Model::synchronize_a_lane}, {2, &Model::collect},
      {2, &Model::settle}};
  if (settings_.grows_a_temporary && random_.one_in(4)) return grow_temporary();
  if (settings_.changes_limit && random_.one_in(10)) return change_limit();
  std::size_t roll = random_.below(100);
  for (const Choice& choice : choices) {
    if (roll < choice.percent) return (this->*choice.take)();
    roll -= choice.percent;
  }
}

void Model::finish() {
  settle();
  while (!blocks_.empty()) {
    Block& block = blocks_.begin()->second;
    attempt([&] { unlock(block.base); });
    block.locked = false;
    if (block.freed) {
      blocks_.erase(blocks_.begin());
    } else {
      free(block);
    }
  }
  settle();
  attempt([&] { EXPECT_TRUE(lost_nothing(*pool_)); });
}

void Model::allocate() {
  place(random_.size(settings_.max_size_bits, settings_.min_size_bits));
}

void Model::grow_temporary() {
  const std::size_t most = std::size_t{1} << settings_.max_size_bits;
  temporary_bytes_ += most / 16 + random_.below(most / 16);
  if (temporary_bytes_ > 2 * most) temporary_bytes_ = most / 2;
  const auto last = blocks_.find(address(temporary_));
  if (last != blocks_.end() && !last->second.freed) free(last->second);
  // Something that outlives it, to keep the gap from joining the next one.
  allocate();
  temporary_ = place(temporary_bytes_);
}

void Model::change_limit() {
  const PoolStats before = pool_->stats();
  const std::size_t least = before.in_use_bytes - before.in_use_bytes / 8 + page;
  std::optional<std::size_t> wanted = least + random_.below(before.reserved_bytes + 8 * page);
  if (random_.one_in(3)) wanted.reset();
  try {
    attempt([&] { pool_->set_limit(wanted); });
    settings_.pool.limit = wanted;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_state) throw;
    collect();
    EXPECT_GT(pool_->stats().reserved_bytes, wanted.value_or(SIZE_MAX)) << error.what();
  }
  EXPECT_EQ(pool_->limit(), settings_.pool.limit);
  pool_->reset_peaks();
  peak_in_use_ = 0;
}

void* Model::place(std::size_t bytes) {
  static constexpr const char* labels[] = {"", "weights", "halo"};
  Block block{.base = nullptr,
              .bytes = bytes,
              .counted_bytes = 0,
              .value = static_cast<std::uint8_t>(random_.below(freed_value)),
              .label = random_.pick(labels),
              .lane = random_.below(lane_count)};
  block.counted_bytes = round_up(round_up(block.bytes, pool_->step()), alignment_);
  const std::size_t alignment = random_.one_in(8) ? std::size_t{1} << random_.below(22) : 0;
  const LabelScope scope{block.label};
  try {
    attempt([&] {
      const Stream stream = lanes_[block.lane]->stream();
      block.base = alignment != 0 ? pool_->allocate_aligned(block.bytes, alignment, stream)
                                  : pool_->allocate(block.bytes, stream);
    });
  } catch (const OutOfMemory&) {
    if (!settings_.pool.limit) throw;
    check_refusal(block.counted_bytes);
    return nullptr;
  }
  adopt(block, std::max(alignment, alignment_));
  return block.base;
}

void Model::write(const Block& block, std::uint8_t value) {
  const bool write_all = block.bytes <= max_bytes_filled;
  attempt([&] {
    const Stream queue = lanes_[block.lane]->queue();
    write_all ? fill(block.base, value, block.bytes, queue)
              : Probes::fill_windows(block.base, block.bytes, value, queue);
  });
}

void Model::adopt(Block block, std::size_t alignment) {
  const std::uintptr_t start = address(block.base);
  EXPECT_EQ(start % alignment, 0U);
  const auto next = blocks_.lower_bound(start);
  ASSERT_TRUE(next == blocks_.end() || start + block.counted_bytes <= next->first) << "blocks overlap";
  if (next != blocks_.begin()) {
    const auto& [before, earlier] = *std::prev(next);
    ASSERT_LE(before + earlier.counted_bytes, start) << "blocks overlap";
  }
  blocks_.emplace(start, block);
  write(block, block.value);
}

void Model::free_one() {
  Block* block = any_block();
  if (block != nullptr && !block->freed) free(*block);
}

void Model::free(Block& block) {
  const Lane& lane = *lanes_[block.lane];
  probe(block, block.lane);
  // A last write, which lands in the next owner's data if the block is reused too soon.
  if (!block.locked && !block.has_readers) write(block, freed_value);
  attempt([&] { pool_->free(block.base, lane.stream()); });
  block.freed = true;
  if (!block.locked) blocks_.erase(address(block.base));
}

void Model::lock_one() {
  Block* block = any_block();
  if (block == nullptr) return;
  lock(inside(*block));
  block->locked = true;
}

void Model::unlock_one() {
  Block* block = any_block();
  for (auto& [start, each] : blocks_) {
    if (each.locked && random_.one_in(2)) block = &each;
  }
  if (block == nullptr) return;
  const void* pointer = inside(*block);
  attempt([&] { unlock(pointer); });
  block->locked = false;
  if (block->freed) blocks_.erase(address(block->base));
}

void Model::share_one() {
  Block* block = any_block();
  if (block == nullptr || block->freed) return;
  const std::size_t reader = random_.below(lane_count);
  order(block->lane, reader);
  probe(*block, reader);
  const void* pointer = inside(*block);
  attempt([&] { record_use(pointer, lanes_[reader]->stream()); });
  block->has_readers = true;
}

void Model::hand_over_one() {
  Block* block = any_block();
  if (block == nullptr || block->freed) return;
  const std::size_t taker = random_.below(lane_count);
  order(block->lane, taker);
  block->lane = taker;
}

void Model::misuse() {
  const Block* block = any_block();
  if (block == nullptr) return;
  if (block->freed) expect_findings({Finding::Kind::double_free});
  void* wrong = block->freed ? block->base : offset(block->base, 1);
  EXPECT_ERROR(invalid_argument, pool_->free(wrong));
  EXPECT_ERROR(out_of_memory, pool_->allocate(SIZE_MAX - random_.below(1000)));
}

void Model::change_step() {
  static constexpr std::size_t steps[] = {1, 256, 1000, 4 * kib, 48 * kib};
  pool_->set_step(random_.pick(steps));
}

void Model::slow_a_lane() {
  const Lane& lane = *lanes_[1 + random_.below(lane_count - 1)];
  // A pool that is short of room may rightly make the host wait.
  const bool host_may_wait = settings_.pool.limit || settings_.changes_limit ||
                             settings_.pool.pending_limit || settings_.driver_may_fail;
  attempt([&] {
    if (host_may_wait) {
      sim::delay(lane.queue(), std::chrono::microseconds{500});
    } else {
      stalls_.emplace_back(lane.queue());
    }
  });
}

void Model::replace_a_lane() {
  const std::size_t lane = 1 + random_.below(lane_count - 1);
  attempt([&] { ends_of_dropped_lanes_.push_back(lanes_[lane]->queue().record()); });
  lanes_[lane].reset();
  lanes_[lane] = make_lane(random_.pick(Lane::created_kinds));
  for (const auto& [start, block] : blocks_) {
    if (block.lane == lane)
      return attempt([&] { lanes_[lane]->queue().wait(ends_of_dropped_lanes_.back()); });
  }
}

void Model::synchronize_a_lane() {
  stalls_.clear();
  const Lane& lane = *random_.pick(lanes_);
  attempt([&] { lane.stream().synchronize(); });
}

void Model::collect() {
  stalls_.clear();
  attempt([&] { pool_->collect(); });
  if (settings_.pool.strategy == Strategy::exact) {
    const PoolStats stats = pool_->stats();
    EXPECT_TRUE(stats.reserved_bytes == stats.in_use_bytes || checking()) << "only guards take more";
    EXPECT_EQ(stats.reserved_blocks, stats.in_use_blocks);
  }
}

void Model::settle() {
  stalls_.clear();
  for (const auto& [start, block] : blocks_) {
    if (block.freed || random_.one_in(4)) probe(block, block.lane);
  }
  for (const auto& lane : lanes_) attempt([&] { lane->queue().synchronize(); });
  for (const Event& end : ends_of_dropped_lanes_) attempt([&] { end.synchronize(); });
  ends_of_dropped_lanes_.clear();
  EXPECT_TRUE(probes_.verify());
  check_listing();
}

void Model::order(std::size_t earlier, std::size_t later) {
  if (later == default_lane) stalls_.clear();  // On `host`, it is this thread that waits.
  attempt([&] { lanes_[later]->queue().wait(lanes_[earlier]->queue().record()); });
}

void Model::probe(const Block& block, std::size_t lane) {
  attempt([&] { probes_.expect(block.base, block.bytes, block.value, lanes_[lane]->queue()); });
}

void Model::attempt(const std::function<void()>& call) {
  try {
    return call();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::driver || !std::exchange(settings_.driver_may_fail, false)) throw;
  }
  if (pool_) {
    check_counters();
    pool_->validate();
  }
  call();
}

std::unique_ptr<Lane> Model::make_lane(Lane::Kind kind) {
  std::unique_ptr<Lane> lane;
  attempt([&] { lane = std::make_unique<Lane>(device_, kind); });
  return lane;
}

Model::Block* Model::any_block() {
  if (blocks_.empty()) return nullptr;
  return &random_.pick(blocks_).second;
}

void* Model::inside(const Block& block) {
  return offset(block.base, random_.below(block.bytes));
}

void Model::check_refusal(std::size_t counted_bytes) {
  const bool exact = settings_.pool.strategy == Strategy::exact;
  const std::size_t needed = exact ? counted_bytes : round_up(counted_bytes, page);
  collect();
  EXPECT_GT(pool_->stats().reserved_bytes + needed, *settings_.pool.limit) << "refused with room to spare";
  // Guards can reach into a further page.
  if (exact || checking() || pool_->memory() != MemoryKind::device || !device_.abilities().virtual_memory)
    return;
  // A live block keeps the whole of a larger handle.
  if (settings_.changes_limit || *settings_.pool.limit >= gib) return;
  std::set<std::uintptr_t> pages;
  for (const auto& [start, block] : blocks_) {
    for (auto each = start / page; each <= (start + block.counted_bytes - 1) / page; ++each)
      pages.insert(each);
  }
  EXPECT_GT(pages.size() * page + needed, *settings_.pool.limit) << "wholly free pages would have covered it";
}

void Model::check_counters() {
  PoolStats expected;
  for (const auto& [start, block] : blocks_) {
    expected.in_use_bytes += block.counted_bytes;
    expected.locked_bytes += block.locked ? block.counted_bytes : 0;
    expected.locked_blocks += block.locked ? 1 : 0;
  }
  peak_in_use_ = std::max(peak_in_use_, expected.in_use_bytes);
  const PoolStats stats = pool_->stats();
  EXPECT_EQ(stats.in_use_bytes, expected.in_use_bytes);
  EXPECT_EQ(stats.in_use_blocks, blocks_.size());
  EXPECT_EQ(stats.locked_bytes, expected.locked_bytes);
  EXPECT_EQ(stats.locked_blocks, expected.locked_blocks);
  EXPECT_EQ(stats.peak_in_use_bytes, peak_in_use_);
  EXPECT_GE(stats.reserved_bytes, stats.in_use_bytes);
  EXPECT_GE(stats.reserved_blocks, stats.in_use_blocks);
  EXPECT_GE(stats.peak_reserved_bytes, stats.reserved_bytes);
  EXPECT_LE(stats.peak_reserved_bytes, settings_.pool.limit.value_or(SIZE_MAX));
}

void Model::check_listing() {
  const std::vector<BlockInfo> listed = pool_->blocks();
  ASSERT_EQ(listed.size(), blocks_.size());
  auto next = listed.begin();
  for (const auto& [start, block] : blocks_) {
    for (const std::optional<BlockInfo>& info : {std::optional{*next++}, forebay::find(inside(block))}) {
      ASSERT_TRUE(info);
      EXPECT_EQ(info->base, block.base);
      EXPECT_EQ(info->bytes, block.bytes);
      EXPECT_EQ(info->label, block.label);
      EXPECT_EQ(info->locked, block.locked);
    }
  }
}

}  // namespace forebay::test
