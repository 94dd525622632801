#include <map>

#include "bench/measures.hpp"
#include "failure.hpp"

namespace forebay::cli {
namespace {

class Lookups {
 public:
  Lookups(const Rig& rig, const Population& population) {
    for (std::size_t i = 0; i < population.blocks; ++i) {
      const std::size_t bytes = population.sizes.draw(random_);
      const auto* base = static_cast<const char*>(rig.pool().allocate(bytes));
      blocks_.push_back({base, bytes});
      map_.emplace(base, bytes);
    }
  }

  double through_forebay() {
    return time([](const char* pointer) {
      void* base;
      std::size_t bytes;
      const forebay_status status = forebay_find(pointer, &base, &bytes);
      if (status != FOREBAY_OK) throw_status(status);
      return Block{static_cast<const char*>(base), bytes};
    });
  }

  double through_map() {
    return time([this](const char* pointer) {
      const auto& [base, bytes] = *std::prev(map_.upper_bound(pointer));
      return Block{base, bytes};
    });
  }

 private:
  struct Block {
    const char* base;
    std::size_t bytes;

    [[nodiscard]] std::size_t digest() const { return reinterpret_cast<std::size_t>(base) ^ bytes; }
  };

  /// The digests check the answers, and keep the compiler from dropping the search.
  template <class Find>
  double time(const Find& find) {
    std::size_t expected = 0;
    for (const char*& pointer : pointers_) {
      const Block& block = blocks_[random_() % blocks_.size()];
      pointer = block.base + random_() % block.bytes;
      expected += block.digest();
    }
    std::size_t found = 0;
    const double nanoseconds = nanoseconds_of([&] {
      for (const char* pointer : pointers_) found += find(pointer).digest();
    });
    if (found != expected) throw WorkFailed{"a lookup gave the wrong block"};
    return nanoseconds / static_cast<double>(pointers_.size());
  }

  Random random_;
  std::vector<Block> blocks_;
  std::map<const char*, std::size_t> map_;
  std::vector<const char*> pointers_ = std::vector<const char*>(100'000);
};

}  // namespace

Figure time_lookup(const Bench& bench, const Population& population) {
  const Rig rig{bench.setting(StreamKind::default_first), 1};
  Lookups lookups{rig, population};
  const auto samples =
      interleave({[&] { return lookups.through_forebay(); }, [&] { return lookups.through_map(); }},
                 bench.seconds, bench.progress);
  return {.value = median_ratio(samples[0], samples[1]),
          .forebay_ns = median(samples[0]),
          .rival_ns = median(samples[1])};
}

}  // namespace forebay::cli
