#pragma once

#include <forebay/cuda/pipe.cuh>

#include <algorithm>
#include <array>

#include "support/packets.hpp"

// The tests of <forebay/cuda/pipe.cuh>, for a GPU and for the CPU. The file that includes this has defined
// the fixture `CudaPipes`, with:
//   blocks, columns, rows         the shape of a grid; a block's last warp is short
//   device()                      cuda:0
//   end_of<End>(pipe)             a kernel's parameter
//   zeros(count)                  memory that kernels and the host share
//   launch(kernel, arguments...)  starts a grid, which may overlap the others
//   finish()                      waits for them all
namespace forebay::test {
namespace {

using Writer = CudaPipeWriter<unsigned>;
using Reader = CudaPipeReader<unsigned>;

constexpr unsigned block_threads = CudaPipes::columns * CudaPipes::rows;
constexpr unsigned grid_threads = CudaPipes::blocks * block_threads;
constexpr unsigned run_length = 45;

/// A thread's place among those that reserve together.
struct Member {
  unsigned group, rank, size;
};

constexpr unsigned groups_in_grid(CudaGroup group) {
  if (group == CudaGroup::thread) return grid_threads;
  return CudaPipes::blocks * (group == CudaGroup::warp ? (block_threads + 31) / 32 : 1);
}

__device__ Member member_of(CudaGroup group) {
  const unsigned rank = threadIdx.y * blockDim.x + threadIdx.x;
  if (group == CudaGroup::thread) return {blockIdx.x * block_threads + rank, 0, 1};
  if (group == CudaGroup::block) return {blockIdx.x, rank, block_threads};
  const unsigned rest = block_threads - rank / 32 * 32;
  return {blockIdx.x * ((block_threads + 31) / 32) + rank / 32, rank % 32, rest < 32 ? rest : 32};
}

__global__ void write_each(Writer pipe, unsigned* written) {
  const unsigned id = member_of(CudaGroup::thread).group;
  written[id] = pipe.try_write(id) ? 1 : 0;
}

__global__ void read_each(Reader pipe, unsigned* times_seen) {
  if (unsigned number = 0; pipe.try_read(number)) atomicAdd(&times_seen[number], 1);
}

/// Lanes of one warp ask for different counts, and of different pipes.
__global__ void write_mixed(Writer even, Writer odd) {
  const unsigned id = member_of(CudaGroup::thread).group;
  const auto open = (id % 2 == 0 ? even : odd).try_reserve(id % 3);
  for (unsigned at = 0; at < open.size(); ++at) open[at] = 2 * id + at;
}

/// Each group writes two runs, and commits the second first.
template <CudaGroup group>
__global__ void write_runs(Writer pipe, unsigned first_run, unsigned* runs_written) {
  const Member me = member_of(group);
  const auto first = pipe.try_reserve<group>(run_length);
  const auto second = pipe.try_reserve<group>(run_length);
  const unsigned run = first_run + 2 * me.group;
  for (unsigned at = me.rank; at < first.size(); at += me.size) first[at] = run * run_length + at;
  for (unsigned at = me.rank; at < second.size(); at += me.size) second[at] = (run + 1) * run_length + at;
  if (me.rank == 0 && first) runs_written[run] = 1;
  if (me.rank == 0 && second) runs_written[run + 1] = 1;
}

/// Counts a packet as seen only if it is in its place in its run.
template <CudaGroup group>
__global__ void read_runs(Reader pipe, unsigned* times_seen) {
  const Member me = member_of(group);
  const auto first = pipe.try_reserve<group>(run_length);
  const auto second = pipe.try_reserve<group>(run_length);
  for (const auto* open : {&first, &second}) {
    for (unsigned at = me.rank; at < open->size(); at += me.size) {
      if ((*open)[at] == (*open)[0] / run_length * run_length + at) atomicAdd(&times_seen[(*open)[at]], 1);
    }
  }
}

__global__ void ask(Writer writer, Reader reader, unsigned* answers) {
  if (member_of(CudaGroup::thread).group != 0) return;
  answers[0] = writer.size();
  answers[1] = reader.size();
  answers[2] = writer.capacity();
  answers[3] = reader.capacity();
}

TEST_F(CudaPipes, AFullPipeRefusesExactlyTheRestAndEachPacketIsReadOnce) {
  constexpr unsigned capacity = grid_threads - 13;
  const Pipe<unsigned> pipe{device().default_pool(), capacity};
  move_near_wrap(pipe, 50, pipe.stream());
  unsigned* const written = zeros(grid_threads);
  unsigned* const answers = zeros(4);
  unsigned* const times_seen = zeros(grid_threads);
  launch(write_each, end_of<Writer>(pipe), written);
  finish();
  launch(ask, end_of<Writer>(pipe), end_of<Reader>(pipe), answers);
  finish();
  EXPECT_EQ(Numbers(answers, answers + 4), Numbers(4, capacity));
  launch(read_each, end_of<Reader>(pipe), times_seen);
  finish();
  EXPECT_EQ(std::count(written, written + grid_threads, 1U), capacity);
  EXPECT_TRUE(std::equal(written, written + grid_threads, times_seen));
  EXPECT_EQ(pipe.size(), 0U);
}

TEST_F(CudaPipes, LanesMayAskForDifferentThings) {
  const Pipe<unsigned> even{device().default_pool(), grid_threads};
  const Pipe<unsigned> odd{device().default_pool(), grid_threads};
  launch(write_mixed, end_of<Writer>(even), end_of<Writer>(odd));
  finish();
  std::array<Numbers, 2> expected;
  for (unsigned id = 0; id < grid_threads; ++id) {
    for (unsigned at = 0; at < id % 3; ++at) expected[id % 2].push_back(2 * id + at);
  }
  std::array seen{drained(even, even.stream()), drained(odd, odd.stream())};
  for (Numbers& list : seen) std::sort(list.begin(), list.end());
  EXPECT_TRUE(seen == expected);
}

template <CudaGroup group>
void check_runs_through_the_host(CudaPipes& test) {
  constexpr unsigned runs = 2 * groups_in_grid(group);
  constexpr unsigned total = runs * run_length;
  const Pipe<unsigned> pipe{test.device().default_pool(), total};
  move_near_wrap(pipe, 100, pipe.stream());
  test.launch(write_runs<group>, test.end_of<Writer>(pipe), 0U, test.zeros(runs));
  test.finish();
  const Numbers seen = drained(pipe, pipe.stream());
  EXPECT_TRUE(each_once({&seen, 1}, total));
  EXPECT_TRUE(in_runs(seen, run_length));

  ASSERT_EQ(pipe.fill(numbers(0, total - 1), pipe.stream()), total - 1);
  unsigned* const times_seen = test.zeros(total);
  test.launch(read_runs<group>, test.end_of<Reader>(pipe), times_seen);
  test.finish();
  EXPECT_EQ(std::count(times_seen, times_seen + total - run_length, 1U), total - run_length);
  EXPECT_EQ(drained(pipe, pipe.stream()), numbers(total - run_length, run_length - 1));
}

template <CudaGroup group>
void check_overlapping_runs(CudaPipes& test) {
  constexpr unsigned rounds = 4;
  constexpr unsigned runs = 2 * groups_in_grid(group);
  const Pipe<unsigned> pipe{test.device().default_pool(), runs * run_length / 2 + 1};
  move_near_wrap(pipe, 100, pipe.stream());
  unsigned* const runs_written = test.zeros(rounds * runs);
  unsigned* const times_seen = test.zeros(rounds * runs * run_length);
  for (unsigned round = 0; round < rounds; ++round) {
    test.launch(write_runs<group>, test.end_of<Writer>(pipe), round * runs, runs_written);
    test.launch(read_runs<group>, test.end_of<Reader>(pipe), times_seen);
    test.finish();
  }
  for (const unsigned number : drained(pipe, pipe.stream())) ++times_seen[number];
  EXPECT_GE(std::count(runs_written, runs_written + rounds * runs, 1U), runs / 2);
  for (unsigned number = 0; number < rounds * runs * run_length; ++number) {
    ASSERT_EQ(times_seen[number], runs_written[number / run_length]) << number;
  }
}

TEST_F(CudaPipes, RunsStayWholeWhenCommittedOutOfOrderAcrossTheWrap) {
  check_runs_through_the_host<CudaGroup::thread>(*this);
  check_runs_through_the_host<CudaGroup::warp>(*this);
  check_runs_through_the_host<CudaGroup::block>(*this);
}

TEST_F(CudaPipes, AWriterAndAReaderMayOverlap) {
  check_overlapping_runs<CudaGroup::thread>(*this);
  check_overlapping_runs<CudaGroup::warp>(*this);
  check_overlapping_runs<CudaGroup::block>(*this);
}

TEST_F(CudaPipes, APipeInOtherMemoryIsRefused) {
  EXPECT_ERROR(invalid_argument, Writer{Pipe<unsigned>{4}}, "host", "device memory");
  EXPECT_ERROR(invalid_argument, (Reader{Pipe<unsigned>{device().default_pool(MemoryKind::pinned), 4}}),
               "pinned");
}

}  // namespace
}  // namespace forebay::test
