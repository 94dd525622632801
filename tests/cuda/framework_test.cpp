// Private pools, checkpoints, limits, statistics and history, as frameworks use them.
#include <map>
#include <random>
#include <set>

#include "cuda/framework.hpp"
#include "support/random.hpp"

namespace forebay::test {
namespace {

using framework::Action;
using Framework = CudaPlugin;

framework::Allocator& cupy() {
  return plugins::allocator_of(0, plugins::Library::cupy);
}

/// The counters as the snapshot gives them.
void expect_snapshot_to_agree() {
  std::array<std::size_t, framework::metric_count> sums{};
  for (const framework::Segment& segment : torch().snapshot({})) {
    std::size_t tiled = 0;
    sums[framework::reserved_bytes] += segment.bytes;
    sums[framework::segment] += segment.expandable ? 0 : 1;
    for (const framework::BlockState& block : segment.blocks) {
      tiled += block.bytes;
      const bool split = !block.active && !segment.expandable && segment.blocks.size() > 1;
      for (const auto& [counts, count, bytes] :
           {std::tuple{block.allocated, framework::allocation, framework::allocated_bytes},
            std::tuple{block.active, framework::active, framework::active_bytes},
            std::tuple{split, framework::inactive_split, framework::inactive_split_bytes}}) {
        sums.at(count) += counts ? 1 : 0;
        sums.at(bytes) += counts ? block.bytes : 0;
      }
      sums[framework::requested_bytes] += block.requested;
    }
    ASSERT_EQ(tiled, segment.bytes);
  }
  for (std::size_t metric = 0; metric < sums.size(); ++metric) {
    ASSERT_EQ(current(static_cast<framework::Metric>(metric)), sums.at(metric)) << "metric " << metric;
  }
}

TEST_F(Framework, ABlockOfAPrivatePoolServesOnlyThatPoolAndItsStream) {
  route_everything(first_pool);
  void* const block = new_tensor(side);
  drop_tensor(block);
  torch().empty_cache(nullptr);
  EXPECT_FALSE(is_handed_out(block, other));
  EXPECT_ERROR(invalid_state, route_everything(first_pool), "already recording");
  route_everything(second_pool);
  EXPECT_FALSE(is_handed_out(block, side));
  torch().end_route(second_pool);
  EXPECT_TRUE(is_handed_out(block, side));
  torch().end_route(first_pool);
  EXPECT_FALSE(is_handed_out(block, side));
}

TEST_F(Framework, SmallBlocksOfAPrivatePoolShareSlabs) {
  route_everything(first_pool);
  for (int count = 0; count < 4000; ++count) new_tensor(side, 4);
  EXPECT_EQ(current(framework::reserved_bytes), page);
}

TEST_F(Framework, APoolLendsOnlyIfItSaysSoAndOnlyAsALastResort) {
  torch().set_limit(tensor_bytes);
  route_everything(first_pool);
  void* const block = new_tensor(side);
  drop_tensor(block);
  torch().end_route(first_pool);
  EXPECT_EQ(try_tensor(side, tensor_bytes), nullptr);
  torch().lend_pool(first_pool, true);
  EXPECT_EQ(try_tensor(other, tensor_bytes), nullptr);
  EXPECT_EQ(new_tensor(side), block);
  EXPECT_EQ(torch().live_blocks(first_pool), std::vector{block});
}

TEST_F(Framework, ADelegatedPoolsRequestsAreLeftToTheCallerAndCountAgainstTheLimit) {
  torch().set_limit(2 * tensor_bytes);
  torch().retain_pool(first_pool);
  torch().delegate_pool(first_pool);
  route_everything(first_pool);
  EXPECT_EQ(torch().allocate(8, torch().home_of(side), {}), nullptr);
  torch().end_route(first_pool);
  framework::Metrics theirs{};
  theirs[framework::reserved_bytes][0].current = tensor_bytes;
  torch().count_delegated(theirs);
  new_tensor(side);
  EXPECT_EQ(try_tensor(side, tensor_bytes), nullptr);
  EXPECT_EQ(counter(framework::reserved_bytes).peak, 2 * tensor_bytes);
}

TEST_F(Framework, ACaptureThatFailedAndWasNeverEndedGivesItsMemoryBack) {
  for (const bool shared : {false, true}) {
    if (shared) torch().retain_pool(first_pool);
    begin_capture(first_pool, side);
    EXPECT_CU(cuStreamBeginCapture(side, CU_STREAM_CAPTURE_MODE_GLOBAL));
    drop_tensor(new_tensor(side));
    CUgraph graph = nullptr;
    EXPECT_CU(cuStreamEndCapture(side, &graph));
    EXPECT_CU(cuGraphDestroy(graph));
    EXPECT_EQ(reserved_after_empty_cache(), shared ? tensor_bytes : 0);
    torch().end_route(first_pool);
    torch().release_pool(first_pool);
    EXPECT_EQ(torch().pool_references(first_pool), shared ? 1 : 0);
  }
}

TEST_F(Framework, AnInputThatIsFreedInACaptureStaysPutUntilTheCacheIsEmptied) {
  void* const input = new_tensor(nullptr);
  begin_capture(first_pool, side);
  Graph graph{side};
  drop_tensor(input);
  graph.end();
  torch().end_route(first_pool);
  for (CUstream stream : {CUstream{}, other}) EXPECT_FALSE(is_handed_out(input, stream));
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

TEST_F(Framework, WithNoRouteAGraphKeepsWhatItAllocatedOrFreedForAsLongAsTheDriverKeepsIt) {
  const std::shared_ptr<framework::Home> home = cupy().new_home(side);
  const framework::Call call{.may_be_captured = true, .user = home.get()};
  void* const input = cupy().allocate(tensor_bytes, *home, call);
  std::optional<Graph> graph{std::in_place, side};
  void* const temporary = cupy().allocate(tensor_bytes, *home, call);
  for (void* each : {temporary, input}) cupy().free(each, call);
  EXPECT_EQ(cupy().allocate(tensor_bytes, *home, call), temporary);
  cupy().free(temporary, call);
  graph->end();
  const auto reserved = [] {
    cupy().empty_cache(nullptr);
    return Pool{cupy().pool()}.stats().reserved_bytes;
  };
  EXPECT_EQ(reserved(), 2 * tensor_bytes);
  graph.reset();
  EXPECT_TRUE(eventually([&] { return reserved() == 0; }));
}

TEST_F(Framework, ATensorThatIsFreedInTheOtherFrameworksCaptureIsThatGraphs) {
  void* const tensor = new_tensor(nullptr);
  cupy().begin_capture(cupy().home_of(side));
  Graph graph{side};
  drop_tensor(tensor);
  graph.end();
  cupy().end_capture(cupy().home_of(side));
  EXPECT_EQ(reserved_after_empty_cache(), tensor_bytes);
  EXPECT_FALSE(is_handed_out(tensor, nullptr));
}

TEST_F(Framework, TheOtherFrameworksTemporariesAreSharedByTheGraphsOfAPool) {
  framework::Home& home = cupy().home_of(side);
  std::array<std::optional<Graph>, 3> graphs;
  for (std::optional<Graph>& each : graphs) {
    begin_capture(first_pool, side);
    each.emplace(side);
    cupy().free(cupy().allocate(tensor_bytes, home, {.may_be_captured = true}), {.user = &home});
    drop_tensor(new_tensor(side));
    each->end();
    torch().end_route(first_pool);
  }
  EXPECT_EQ(reserved_after_empty_cache(), tensor_bytes);
}

TEST_F(Framework, WhatAWarmUpLeftIdleServesTheCaptureThatFollows) {
  framework::Home& home = cupy().home_of(side);
  cupy().set_limit(tensor_bytes);
  cupy().free(cupy().allocate(tensor_bytes, home, {}), {});
  cupy().begin_capture(home);
  Graph graph{side};
  EXPECT_NE(cupy().allocate(tensor_bytes, home, {}), nullptr);
  graph.end();
  cupy().end_capture(home);
}

TEST_F(Framework, AShortageWaitsForAnotherThreadsCaptureToEnd) {
  torch().set_limit(tensor_bytes);
  drop_tensor(new_tensor(nullptr));
  begin_capture(first_pool, side);
  std::thread short_of_memory{[&] { new_tensor(other); }};
  EXPECT_TRUE(eventually([] { return torch().statistics().retries != 0; }));
  torch().end_route(first_pool);
  short_of_memory.join();
}

TEST_F(Framework, EmptyingAPoolThatHasGoneLeavesTheCacheAndWaitsOnlyIfItHadMemory) {
  drop_tensor(new_tensor(side));
  for (const framework::PoolId& id : {first_pool, second_pool}) {
    route_everything(id);
    if (id == first_pool) drop_tensor(new_tensor(side));
    torch().end_route(id);
    torch().release_pool(id);
    std::optional<driver::Kernel> running;
    if (id == second_pool) running.emplace(other);
    torch().empty_pool(id, nullptr);
    EXPECT_EQ(current(framework::reserved_bytes), tensor_bytes);
  }
}

TEST_F(Framework, TwoFrameworksShareMemoryButNeitherCountersNorTheirOwnLimits) {
  torch().set_limit(tensor_bytes);
  void* const tensor = new_tensor(nullptr);
  drop_tensor(tensor);
  EXPECT_EQ(cupy().allocate(tensor_bytes, cupy().home_of(nullptr), {}), tensor);
  EXPECT_NE(cupy().allocate(4 * tensor_bytes, cupy().home_of(nullptr), {}), nullptr);
  EXPECT_EQ(current(framework::allocated_bytes), 0U);
  EXPECT_TRUE(torch().snapshot({}).front().blocks.front().allocated);
  new_tensor(nullptr);
  EXPECT_EQ(try_tensor(nullptr, 1), nullptr);
  EXPECT_TRUE(mentions(forebay_plugin_error(), {"the 8 MiB allowed to this library"}));
}

TEST_F(Framework, ALimitBoundsWhatIsReservedAndMayBeLessThanIsLive) {
  void* const block = new_tensor(side);
  drop_tensor(new_tensor(side, 4 * tensor_bytes));
  torch().set_limit(tensor_bytes / 2);
  EXPECT_EQ(try_tensor(side, 1), nullptr);
  drop_tensor(block);
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
  for (CUstream stream : {side, other, CUstream{}}) drop_tensor(new_tensor(stream, tensor_bytes / 2));
  EXPECT_EQ(current(framework::reserved_bytes), tensor_bytes / 2);
  torch().set_limit(SIZE_MAX);
  new_tensor(side, 4 * tensor_bytes);
}

TEST_F(Framework, ABlockIsActiveUntilItsOtherStreamHasFinishedAndTheHistorySaysSo) {
  torch().record_history({.capacity = 4, .frames = true});
  const framework::Origin origin{std::make_shared<int>()};
  void* const block = torch().allocate(1000, torch().home_of(side), {&origin});
  record_stream(block, other);
  driver::Kernel running{other};
  drop_tensor(block);
  EXPECT_EQ(current(framework::allocated_bytes), 0U);
  EXPECT_EQ(current(framework::active_bytes), 1024U);
  EXPECT_EQ(current(framework::requested_bytes), 1000U);
  running.release();
  EXPECT_TRUE(eventually([] { return current(framework::active) == 0; }));
  std::vector<Action> actions;
  for (const framework::Event& each : torch().history()) {
    actions.push_back(each.action);
    EXPECT_EQ(each.origin.frames, origin.frames);
  }
  EXPECT_EQ(actions, (std::vector{Action::segment_map, Action::allocate, Action::free_requested,
                                  Action::free_completed}));
  torch().empty_cache(nullptr);
  EXPECT_EQ(torch().history().front().action, Action::allocate);
}

TEST_F(Framework, PinnedMemoryWaitsForItsCopiesAndForTheGraphsThatMakeThem) {
  framework::Allocator& pinned = plugins::pinned_allocator(0);
  const auto allocate = [&] { return pinned.allocate(20 * mib, pinned.any_stream(), {}); };
  void* const block = allocate();
  const InContext current{0};
  driver::Kernel running{nullptr};
  pinned.free(block, {});
  ASSERT_EQ(allocate(), block);
  pinned.record_use(offset(block, 8), torch().home_of(nullptr));
  pinned.free(block, {});
  void* const next = allocate();
  EXPECT_NE(next, block);
  running.release();

  std::optional<Graph> graph{std::in_place, side};
  pinned.record_use(next, torch().home_of(side));
  graph->end();
  pinned.free(next, {});
  const auto reserved = [&] {
    pinned.empty_cache(nullptr);
    return Pool{pinned.pool()}.stats().reserved_bytes;
  };
  EXPECT_EQ(reserved(), 20 * mib);
  graph.reset();
  EXPECT_TRUE(eventually([&] { return reserved() == 0; }));
}

TEST_F(Framework, APinnedBlockThatKeepsGrowingLeavesNoTrailOfSegments) {
  framework::Allocator& pinned = plugins::pinned_allocator(0);
  for (std::size_t bytes = 60 * mib; bytes <= 100 * mib; bytes += 4 * mib) {
    pinned.free(pinned.allocate(bytes, pinned.any_stream(), {}), {});
  }
  EXPECT_LE(Pool{pinned.pool()}.stats().peak_reserved_bytes, (256 + 2 * 100) * mib);
}

/// Random allocations, frees, uses, routes and checkpoints, against a model of which blocks are live.
class RandomProgram {
 public:
  RandomProgram(std::uint64_t seed, std::vector<CUstream> streams)
      : random_{seed}, streams_{std::move(streams)} {
    torch().retain_pool(first_pool);
  }
  RandomProgram(const RandomProgram&) = delete;
  RandomProgram& operator=(const RandomProgram&) = delete;
  ~RandomProgram() {
    for (const auto& each : live_) drop_tensor(each.first);
    torch().release_pool(first_pool);
  }

  void step() {
    const auto choice = random_() % 100;
    if (choice < 50 || live_.empty()) return allocate();
    const auto chosen = std::next(live_.begin(), static_cast<std::ptrdiff_t>(random_() % live_.size()));
    if (choice < 85) {
      drop_tensor(chosen->first);
      live_.erase(chosen);
    } else if (choice < 92) {
      record_stream(chosen->first, any_stream());
    } else if (choice < 95) {
      saved_.emplace_back(torch().checkpoint(first_pool), live_);
    } else if (choice < 98 && !saved_.empty()) {
      restore(saved_[random_() % saved_.size()]);
    } else {
      torch().empty_cache(nullptr);
      expect_snapshot_to_agree();
      Pool{torch().pool()}.validate();
    }
  }

 private:
  struct Block {
    std::size_t bytes{};
    bool is_private{};
  };
  using Blocks = std::map<void*, Block>;
  using Saved = std::pair<std::shared_ptr<const framework::Checkpoint>, Blocks>;

  CUstream any_stream() { return streams_[random_() % streams_.size()]; }

  void add(void* start, Block block) {
    const auto next = live_.lower_bound(start);
    EXPECT_TRUE(next == live_.end() || address(start) + block.bytes <= address(next->first));
    EXPECT_TRUE(next == live_.begin() ||
                address(std::prev(next)->first) + std::prev(next)->second.bytes <= address(start));
    live_[start] = block;
  }

  void allocate() {
    const std::size_t most = std::size_t{64} << (random_() % 17);
    const Block block{1 + random_() % most, random_() % 2 == 0};
    if (block.is_private) route_everything(first_pool);
    add(new_tensor(any_stream(), block.bytes), block);
    if (!block.is_private) return;
    torch().end_route(first_pool);
    torch().release_pool(first_pool);
  }

  void restore(const Saved& saved) {
    const auto private_ones = [](const Blocks& blocks) {
      std::vector<void*> starts;
      for (const auto& [start, each] : blocks) {
        if (each.is_private) starts.push_back(start);
      }
      return starts;
    };
    EXPECT_EQ(torch().restore(*saved.first, nullptr),
              std::pair(private_ones(live_), private_ones(saved.second)));
    std::erase_if(live_, [](const auto& each) { return each.second.is_private; });
    for (void* each : private_ones(saved.second)) add(each, saved.second.at(each));
    EXPECT_EQ(torch().live_blocks(first_pool), private_ones(live_));
  }

  std::mt19937_64 random_;
  std::vector<CUstream> streams_;
  Blocks live_;
  std::vector<Saved> saved_;
};

TEST_F(Framework, RandomProgramsKeepTheirBlocksApartAndTheirCountersTrue) {
  for (std::uint64_t seed = first_seed(); seed < first_seed() + seed_count(3); ++seed) {
    SCOPED_TRACE(testing::Message{} << "seed " << seed);
    {
      RandomProgram program{seed, {nullptr, side, other}};
      for (int step = 0; step < 1000 && !HasFailure(); ++step) program.step();
    }
    EXPECT_EQ(reserved_after_empty_cache(), 0U);
  }
}

TEST_F(Framework, ATrackerSeesAWholeSegmentBeforeItsFirstBlockAndAfterItsLast) {
  drop_tensor(new_tensor(side));
  std::map<std::uintptr_t, std::size_t> registered;
  std::set<std::uintptr_t> active;
  torch().add_tracker([&](const framework::Event& event) {
    const std::uintptr_t end = event.address + event.bytes;
    EXPECT_NE(event.action, Action::segment_map);
    if (event.action == Action::segment_allocate) registered[event.address] = event.bytes;
    if (event.action == Action::free_completed) active.erase(event.address);
    if (event.action == Action::allocate) {
      active.insert(event.address);
      const auto after = registered.upper_bound(event.address);
      EXPECT_TRUE(after != registered.begin() && end <= std::prev(after)->first + std::prev(after)->second);
    }
    if (event.action != Action::segment_free) return;
    EXPECT_EQ(active.lower_bound(event.address), active.lower_bound(end));
    EXPECT_EQ(registered.extract(event.address).mapped(), event.bytes);
  });
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
  {
    RandomProgram program{first_seed(), {nullptr, side, other}};
    for (int step = 0; step < 1000 && !HasFailure(); ++step) program.step();
    EXPECT_FALSE(registered.empty());
  }
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
  EXPECT_TRUE(registered.empty());
}

TEST_F(Framework, ThreadsAllocateWhileAnotherRoutesAndLooks) {
  torch().record_history({.capacity = 100});
  std::vector<std::thread> threads;
  for (CUstream stream : {side, other}) {
    threads.emplace_back([stream] {
      for (std::size_t round = 1; round < 500; ++round) {
        void* const block = new_tensor(stream, round * 997 % (100 * kib) + 1);
        if (round % 7 == 0) record_stream(block, nullptr);
        drop_tensor(block);
      }
    });
  }
  for (unsigned round = 1; round < 30; ++round) {
    route_everything({0, round});
    static_cast<void>(torch().snapshot({}));
    torch().end_route({0, round});
    torch().release_pool({0, round});
    torch().empty_cache(nullptr);
  }
  for (std::thread& each : threads) each.join();
  // The first look records the events that the last frees wait for. They must not end between two looks.
  static_cast<void>(torch().statistics());
  EXPECT_CU(cuCtxSynchronize());
  expect_snapshot_to_agree();
  EXPECT_EQ(reserved_after_empty_cache(), 0U);
}

}  // namespace
}  // namespace forebay::test
