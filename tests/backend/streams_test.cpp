#include <sys/resource.h>

#include <chrono>
#include <filesystem>
#include <numeric>
#include <set>

#include "backend/fixtures.hpp"

namespace forebay::test {
namespace {

std::size_t worker_threads() {
  std::size_t count = 0;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
    std::string name;
    std::ifstream{task.path() / "comm"} >> name;
    count += name == "forebay-stream" ? 1 : 0;
  }
  return count;
}

// The test's time-out ends the wait if the count is never reached.
void await_worker_threads(std::size_t count) {
  while (worker_threads() != count) std::this_thread::sleep_for(std::chrono::milliseconds{20});
}

struct WorkerStreams : testing::TestWithParam<std::string> {
  std::vector<NativeStream> create_streams(std::size_t count) {
    std::vector<NativeStream> streams(count);
    for (NativeStream& each : streams) each = backend.create_stream();
    return streams;
  }

  Backend& backend = GetParam() == "host" ? host_backend() : new_sim();
  NativeStream stream = backend.create_stream();
  NativeStream other = backend.create_stream();
};

INSTANTIATE_TEST_SUITE_P(Backend, WorkerStreams, testing::Values("host", "sim"),
                         [](const auto& each) { return each.param; });

TEST_P(WorkerStreams, RunWorkLaterInOrderOnAnotherThread) {
  const Gate gate{backend, stream};
  std::vector<int> expected(1000);
  std::iota(expected.begin(), expected.end(), 0);
  std::vector<int> order;
  for (const int step : expected) backend.call(stream, [&order, step] { order.push_back(step); });
  std::thread::id runner = std::this_thread::get_id();
  backend.launch(stream, [&] { runner = std::this_thread::get_id(); }, {});
  EXPECT_TRUE(order.empty());
  gate.open();
  backend.synchronize(stream);
  EXPECT_EQ(order, expected);
  EXPECT_NE(runner, std::this_thread::get_id());
}

TEST_P(WorkerStreams, AnEventCoversOnlyEarlierWork) {
  const auto idle = backend.record(stream);
  const Gate first{backend, stream};
  const auto between = backend.record(stream);
  const Gate second{backend, stream};
  EXPECT_TRUE(idle->done());
  EXPECT_FALSE(between->done());
  first.open();
  between->synchronize();
  EXPECT_TRUE(between->done());
  EXPECT_FALSE(backend.record(stream)->done());
}

TEST_P(WorkerStreams, HeldStreamsStopNoOther) {
  std::vector<std::unique_ptr<Gate>> gates;
  for (NativeStream each : create_streams(40)) gates.push_back(std::make_unique<Gate>(backend, each));
  for (const auto& gate : gates) gate->await_arrival();
  bool ran = false;
  backend.call(stream, [&] { ran = true; });
  backend.synchronize(stream);
  EXPECT_TRUE(ran);
}

TEST_P(WorkerStreams, WaitForAnEventOfAnyHostOrSimDevice) {
  for (Backend* source : {&backend, &host_backend(), &new_sim()}) {
    NativeStream producer = source->create_stream();
    const Gate gate{*source, producer};
    int produced = 0;
    int seen = 0;
    source->call(producer, [&] { produced = 7; });
    ASSERT_TRUE(backend.wait(stream, source->record(producer)));
    backend.call(stream, [&] { seen = produced; });
    EXPECT_FALSE(backend.record(stream)->done());
    gate.open();
    backend.synchronize(stream);
    EXPECT_EQ(seen, 7);
  }
}

TEST_P(WorkerStreams, DeclineToWaitForAnotherDriversEvent) {
  struct Foreign final : detail::BackendEvent {
    bool done() override { return false; }
    void synchronize() override {}
    void* native_handle() noexcept override { return nullptr; }
  };
  EXPECT_FALSE(backend.wait(stream, std::make_shared<Foreign>()));
  EXPECT_TRUE(backend.record(stream)->done());
}

TEST_P(WorkerStreams, IdleAndWaitingStreamsKeepNoThreads) {
  const auto streams = create_streams(1000);
  const Gate gate{backend, stream};
  std::vector<std::size_t> order;
  NativeStream previous = stream;
  for (std::size_t index = 0; index < streams.size(); ++index) {
    ASSERT_TRUE(backend.wait(streams[index], backend.record(previous)));
    backend.call(streams[index], [&order, index] { order.push_back(index); });
    previous = streams[index];
  }
  await_worker_threads(1);
  gate.open();
  backend.synchronize(previous);
  EXPECT_EQ(order.size(), streams.size());
  EXPECT_TRUE(std::ranges::is_sorted(order));

  await_worker_threads(0);
  backend.call(stream, [&] { order.clear(); });
  backend.synchronize(stream);
  EXPECT_TRUE(order.empty());
}

TEST_P(WorkerStreams, ADestroyedStreamFinishesItsWorkAndGivesUpOnlyItsHandle) {
  const Gate gate{backend, stream};
  bool ran = false;
  backend.call(stream, [&] { ran = true; });
  const auto event = backend.record(stream);
  const std::set ids{backend.stream_id(stream), backend.stream_id(other), std::uint64_t{0},
                     backend.stream_id(backend.default_stream())};
  backend.destroy_stream(stream);

  EXPECT_EQ(backend.create_stream(), stream);
  EXPECT_EQ(ids.size(), 4U);
  EXPECT_FALSE(ids.contains(backend.stream_id(stream)));
  EXPECT_TRUE(backend.record(stream)->done());
  EXPECT_FALSE(event->done());
  gate.open();
  event->synchronize();
  EXPECT_TRUE(ran);
}

TEST_P(WorkerStreams, AcceptOnlyTheirOwnLiveHandles) {
  EXPECT_EQ(backend.accept_stream(stream), stream);
  EXPECT_EQ(backend.accept_stream(nullptr), backend.default_stream());
  EXPECT_ERROR(invalid_argument, backend.accept_stream(offset(nullptr, 1)), "0x1 is not a stream");
  EXPECT_ERROR(invalid_argument, backend.accept_stream(new_sim().create_stream()));
  backend.destroy_stream(stream);
  backend.destroy_stream(stream);
  EXPECT_ERROR(invalid_argument, backend.accept_stream(stream), "destroyed");
  EXPECT_ERROR(invalid_argument, backend.record(stream), "destroyed");
  EXPECT_NE(backend.create_stream(), backend.create_stream());
}

TEST_P(WorkerStreams, AFunctionIsDestroyedOnTheWorkerWithNoLockHeld) {
  const Gate gate{backend, stream};
  std::thread::id destroyer = std::this_thread::get_id();
  std::shared_ptr<void> captured{nullptr, [&](void*) {
                                   backend.call(other,
                                                [&, id = std::this_thread::get_id()] { destroyer = id; });
                                   backend.destroy_stream(backend.create_stream());
                                 }};
  backend.call(stream, [captured = std::move(captured)] {});
  gate.open();
  backend.synchronize(stream);
  backend.synchronize(other);
  EXPECT_NE(destroyer, std::this_thread::get_id());
}

TEST_P(WorkerStreams, AFunctionThatWaitsForItsOwnStreamGetsAnError) {
  backend.call(stream, [&] { EXPECT_ERROR(invalid_state, backend.synchronize(stream), "its own stream"); });
  backend.synchronize(stream);
}

TEST_P(WorkerStreams, ManyThreadsShareStreamsWithoutLosingWork) {
  constexpr std::size_t rounds = 2000;
  const auto streams = create_streams(4);
  std::vector<std::size_t> counts(streams.size());
  const auto submit = [&](std::size_t first) {
    for (std::size_t round = first; round < first + rounds; ++round) {
      const std::size_t index = round % streams.size();
      EXPECT_TRUE(backend.wait(streams[index], backend.record(streams[round / 3 % streams.size()])));
      backend.call(streams[index], [&counts, index] { ++counts[index]; });
      if (round % 97 == 0) backend.synchronize(streams[index]);
    }
  };
  std::vector<std::jthread> threads;
  for (std::size_t first = 0; first < streams.size(); ++first) threads.emplace_back(submit, first);
  threads.clear();
  for (NativeStream each : streams) backend.synchronize(each);
  EXPECT_EQ(counts, std::vector<std::size_t>(streams.size(), rounds));
}

TEST_P(WorkerStreams, AForkedChildDropsTheParentsWorkAndCanQueueItsOwn) {
  if (under_sanitizer()) GTEST_SKIP() << "sanitizers do not support new threads after a fork with threads";
  const Gate gate{backend, stream};
  std::string ran;
  ASSERT_TRUE(backend.wait(other, backend.record(stream)));
  backend.call(other, [&] { ran += "parent"; });
  const auto event = backend.record(other);
  gate.await_arrival();

  EXPECT_TRUE(passes_in_child([&] {
    EXPECT_TRUE(event->done());
    for (NativeStream each : {stream, other, backend.create_stream()}) {
      backend.call(each, [&] { ran += "+"; });
      backend.synchronize(each);
    }
    EXPECT_EQ(ran, "+++");
  }));
  gate.open();
  event->synchronize();
  EXPECT_EQ(ran, "parent");
}

TEST_P(WorkerStreams, ForkingAmidBusyStreamsNeverHangsTheChild) {
  if (under_sanitizer()) GTEST_SKIP() << "sanitizers do not support new threads after a fork with threads";
  const auto use_a_stream = [&] {
    NativeStream fresh = backend.create_stream();
    for (NativeStream each : {fresh, stream}) backend.call(each, [] {});
    backend.destroy_stream(fresh);
    backend.synchronize(stream);
  };
  const std::jthread busy{[&](const std::stop_token& stop) {
    while (!stop.stop_requested()) use_a_stream();
  }};
  for (int child = 0; child < 20; ++child) ASSERT_TRUE(passes_in_child(use_a_stream));
}

TEST_P(WorkerStreams, AHeldStreamDoesNotHangExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_while_held = [&] {
    const Gate gate{backend, stream};
    backend.call(stream, [] { std::abort(); });
    gate.await_arrival();
    std::exit(3);
  };
  EXPECT_EXIT(exit_while_held(), testing::ExitedWithCode(3), "");
}

TEST_P(WorkerStreams, WithNoRoomForAThreadTheyShareOneOrReportIt) {
  if (under_sanitizer()) GTEST_SKIP() << "a sanitizer cannot run without spare addresses";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto forbid_threads = [](bool forbidden) {
    rlimit limit{};
    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = forbidden ? 0 : limit.rlim_max;
    ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
  };
  const auto run_in_new_process = [&] {
    int runs = 0;
    forbid_threads(true);
    EXPECT_ERROR(driver, backend.call(stream, [&] { runs += 10; }), "cannot start a thread", "ulimit");
    forbid_threads(false);
    const Gate gate{backend, stream};
    gate.await_arrival();
    forbid_threads(true);
    backend.call(other, [&] { ++runs; });
    gate.open();
    backend.synchronize(other);
    _exit(runs == 1 && !HasFailure() ? 0 : 1);
  };
  EXPECT_EXIT(run_in_new_process(), testing::ExitedWithCode(0), "streams take turns");
}

TEST_P(WorkerStreams, TheChildOfAFunctionThatForksEndsWhenItReturns) {
  if (under_sanitizer()) GTEST_SKIP() << "sanitizers do not support a process whose only thread is a worker";
  const Gate gate{backend, stream};
  pid_t child = -1;
  std::fflush(nullptr);
  backend.call(stream, [&] { child = fork(); });
  backend.call(stream, [&] {
    if (child == 0) _exit(1);
  });
  gate.open();
  backend.synchronize(stream);
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(HostBackend, TheDefaultStreamIsTheCallingThread) {
  Backend& host = host_backend();
  EXPECT_TRUE(host.stream_abilities().default_is_calling_thread);
  std::thread::id runner;
  host.call(host.default_stream(), [&] { runner = std::this_thread::get_id(); });
  EXPECT_EQ(runner, std::this_thread::get_id());

  NativeStream stream = host.create_stream();
  host.call(stream, [] { std::this_thread::sleep_for(std::chrono::milliseconds{10}); });
  const auto event = host.record(stream);
  EXPECT_TRUE(host.wait(host.default_stream(), event));
  EXPECT_TRUE(event->done());
}

TEST(SimBackend, TheDefaultStreamIsAsynchronous) {
  Backend& sim = new_sim();
  EXPECT_FALSE(sim.stream_abilities().default_is_calling_thread);
  const Gate gate{sim, sim.default_stream()};
  EXPECT_FALSE(sim.record(sim.default_stream())->done());
}

}  // namespace
}  // namespace forebay::test
