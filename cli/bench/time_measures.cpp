
#include <memory>

#include "bench/measures.hpp"
#include "output/format.hpp"
#include "output/table.hpp"

namespace forebay::cli {
namespace {

template <class Workload>
Round alone(std::shared_ptr<Workload> workload) {
  return [workload] {
    workload->prepare();
    return nanoseconds_of([&] { workload->run(); }) / static_cast<double>(workload->operations());
  };
}

template <class Workload>
Round side_by_side(std::shared_ptr<Workload> first, std::shared_ptr<Workload> second) {
  return [first, second, pair = std::make_shared<ThreadPair>()] {
    first->prepare();
    second->prepare();
    return pair->run([&] { first->run(); }, [&] { second->run(); }) /
           static_cast<double>(first->operations());
  };
}

template <template <class> class Workload, class Allocator, class... Arguments>
auto make(Allocator allocator, const Arguments&... arguments) {
  return std::make_shared<Workload<Allocator>>(allocator, arguments...);
}

PoolAllocator on_next_stream(PoolAllocator allocator) {
  return {allocator.pool, allocator.streams + 1};
}

PeerAllocator on_next_stream(PeerAllocator allocator) {
  return allocator;
}

std::vector<Samples> warm_and_interleave(const Bench& bench, const std::vector<Round>& rounds) {
  for (const Round& round : rounds) round();
  return interleave(rounds, bench.seconds, bench.progress);
}

/// `make_round` takes either allocator.
template <class MakeRound>
Figure race(const Bench& bench, StreamKind kind, std::size_t streams, const MakeRound& make_round) {
  const Rig rig{bench.setting(kind), streams};
  std::vector<Round> rounds{make_round(rig.allocator())};
  if (bench.tcmalloc) rounds.push_back(make_round(*bench.tcmalloc));
  const std::vector<Samples> samples = warm_and_interleave(bench, rounds);

  Figure figure{.forebay_ns = median(samples[0])};
  if (bench.tcmalloc) {
    figure.rival_ns = median(samples[1]);
    figure.value = median_ratio(samples[0], samples[1]);
  }
  return figure;
}

/// `samples` starts with the pool's, on the small workload and on the large one.
Figure growth_of(const std::vector<Samples>& samples) {
  return {.value = median_ratio(samples[1], samples[0]),
          .forebay_ns = median(samples[1]),
          .note = text_of("from {}", format_time(median(samples[0])))};
}

void add_rival(Figure& growth, const Samples& large, double own_growth) {
  growth.rival_ns = median(large);
  growth.allowance = own_growth;
  growth.note += text_of("; tcmalloc grows {:.2f}", own_growth);
}

}  // namespace

Figure time_traces(const Bench& bench, StreamKind streams) {
  return over_traces(bench, [&](const Trace& trace) {
    const Script script = make_script(trace);
    return race(bench, streams, script.streams,
                [&](auto allocator) { return alone(make<Playback>(allocator, script)); });
  });
}

Figure time_pairs(const Bench& bench, StreamKind streams, std::size_t bytes) {
  return race(bench, streams, 1, [&](auto allocator) { return alone(make<Pairs>(allocator, bytes)); });
}

Figure time_churn(const Bench& bench, const Population& population) {
  return race(bench, StreamKind::default_first, population.streams,
              [&](auto allocator) { return alone(make<Churn>(allocator, population)); });
}

Figure time_traces_on_two_threads(const Bench& bench) {
  return over_traces(bench, [&](const Trace& trace) {
    const Script script = make_script(spread_over_streams(trace, 1));
    return race(bench, StreamKind::created, 2, [&](auto allocator) {
      return side_by_side(make<Playback>(allocator, script),
                          make<Playback>(on_next_stream(allocator), script));
    });
  });
}

Figure time_churn_on_two_threads(const Bench& bench, const Population& each) {
  return race(bench, StreamKind::created, 2, [&](auto allocator) {
    return side_by_side(make<Churn>(allocator, each, 1U), make<Churn>(on_next_stream(allocator), each, 2U));
  });
}

Figure time_hand_over(const Bench& bench, Sizes sizes) {
  return race(bench, StreamKind::created, 2, [&](auto allocator) -> Round {
    return [workload = make<HandOver>(allocator, sizes)] { return workload->round(); };
  });
}

Figure time_growth(const Bench& bench, StreamKind streams, const Population& small, const Population& large) {
  const Rig small_rig{bench.setting(streams), small.streams};
  const Rig large_rig{bench.setting(streams), large.streams};
  std::vector<Round> rounds{alone(make<Churn>(small_rig.allocator(), small)),
                            alone(make<Churn>(large_rig.allocator(), large))};
  // tcmalloc has one heap, so its two populations cannot be live at once. Each is timed against the pool's
  // small one, which cancels any change in the machine between them.
  double tcmalloc_small = 0;
  if (bench.tcmalloc) {
    const auto before =
        warm_and_interleave(bench, {rounds[0], rounds[1], alone(make<Churn>(*bench.tcmalloc, small))});
    tcmalloc_small = median_ratio(before[2], before[0]);
    rounds.push_back(alone(make<Churn>(*bench.tcmalloc, large)));
  }
  const std::vector<Samples> samples = warm_and_interleave(bench, rounds);

  Figure figure = growth_of(samples);
  if (bench.tcmalloc) add_rival(figure, samples[2], median_ratio(samples[2], samples[0]) / tcmalloc_small);
  return figure;
}

Figure time_growth_with_gaps(const Bench& bench, std::size_t gaps) {
  // A fresh pool each round, since the search is longest when it ends in growth.
  const auto on_pool = [&](std::size_t count) -> Round {
    return [&, count] {
      return time_among_gaps(Rig{bench.setting(StreamKind::default_first), 1}.allocator(), count);
    };
  };
  std::vector<Round> rounds{on_pool(gaps / 10), on_pool(gaps)};
  if (const auto& rival = bench.tcmalloc) {
    for (const std::size_t count : {gaps / 10, gaps})
      rounds.emplace_back([&, count] { return time_among_gaps(*rival, count); });
  }
  const std::vector<Samples> samples = warm_and_interleave(bench, rounds);

  Figure figure = growth_of(samples);
  if (bench.tcmalloc) add_rival(figure, samples[3], median_ratio(samples[3], samples[2]));
  return figure;
}

}  // namespace forebay::cli
