// Turns another allocator's events into rows. The recording's lock guards all the data here.
#include "trace/foreign_rows.hpp"

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "trace/recorder.hpp"

namespace forebay::detail {
namespace {

class ForeignRows {
 public:
  void add_allocation(std::string& out, std::uint64_t time, ForeignPool pool, std::uint64_t address,
                      std::uint64_t bytes, const Origin& origin) {
    add_free(out, time, pool, address);
    Source& source = declare(out, time, pool);
    source.live[address] = {bytes, std::string{origin.label}};
    trace_format::append_row(out, {.op = "alloc",
                                   .address = address,
                                   .size = bytes,
                                   .time = time,
                                   .thread = thread_number(),
                                   .pool = source.number,
                                   .label = origin.label,
                                   .stack = origin.stack,
                                   .module = origin.module});
  }

  void add_free(std::string& out, std::uint64_t time, ForeignPool pool, std::uint64_t address) {
    if (!source_of(pool).live.contains(address)) return;
    Source& source = declare(out, time, pool);
    trace_format::append_row(out, {.op = "free",
                                   .address = address,
                                   .size = source.live.extract(address).mapped().bytes,
                                   .time = time,
                                   .thread = thread_number(),
                                   .pool = source.number});
  }

 private:
  struct LiveBlock {
    std::uint64_t bytes{};
    std::string label;
  };

  struct Source {
    std::uint64_t number = take_pool_number();
    std::optional<std::uint32_t> generation;  ///< In which it was declared.
    std::unordered_map<std::uint64_t, LiveBlock> live;
  };

  Source& source_of(ForeignPool pool) {
    return sources_[{std::string{pool.device}, std::string{pool.allocator}}];
  }

  /// A forked child's file begins with what the child inherited.
  Source& declare(std::string& out, std::uint64_t time, ForeignPool pool) {
    Source& source = source_of(pool);
    const std::uint32_t generation = immortal<Recorder>().generation();
    if (source.generation == generation) return source;
    source.generation = generation;
    trace_format::append_row(
        out,
        {.op = "pool", .name = pool.device, .time = time, .pool = source.number, .label = pool.allocator});
    for (const auto& [address, block] : source.live) {
      trace_format::append_row(out, {.op = "held",
                                     .address = address,
                                     .size = block.bytes,
                                     .time = time,
                                     .pool = source.number,
                                     .label = block.label});
    }
    return source;
  }

  std::map<std::pair<std::string, std::string>, Source> sources_;
};

/// Adds a module to the origins of another source.
class RegionOrigins final : public OriginSource {
 public:
  OriginSource* inner{};
  std::string_view (*current_region)() noexcept {};

 private:
  // Beyond the numbers that the inner source gives to modules of its own.
  static constexpr std::size_t first_number = 1'000'000;

  void forget() noexcept override {
    numbers_.clear();
    if (inner != nullptr) inner->forget();
  }

  Origin of_request(OriginRows& rows, std::string_view label, bool failed) override {
    Origin origin = inner != nullptr ? inner->of_request(rows, label, failed) : Origin{.label = label};
    const std::string_view path = current_region();
    if (origin.module != 0 || path.empty()) return origin;
    const auto [known, is_new] =
        numbers_.try_emplace(std::string{path}, static_cast<std::uint32_t>(first_number + numbers_.size()));
    origin.module = known->second;
    if (is_new) rows.add({.op = "module", .name = std::to_string(origin.module), .label = path});
    return origin;
  }

  bool frees_temporary(std::uint64_t address) override {
    return inner != nullptr && inner->frees_temporary(address);
  }

  std::unordered_map<std::string, std::uint32_t> numbers_;
};

template <class Add>
void write_foreign_rows(const Add& add) noexcept {
  succeeds([&] {
    Recorder* const recorder = Recorder::get();
    if (recorder == nullptr) return;
    auto& rows = immortal<ForeignRows>();
    recorder->write_rows([&](std::string& out, std::uint64_t time) { add(rows, out, time); });
  });
}

}  // namespace

void record_foreign_allocation(ForeignPool pool, std::uint64_t address, std::uint64_t bytes,
                               std::string_view label) noexcept {
  if (address == 0) return;
  write_foreign_rows([&](ForeignRows& rows, std::string& out, std::uint64_t time) {
    rows.add_allocation(out, time, pool, address, bytes, immortal<Recorder>().origin_of(label));
  });
}

void record_foreign_free(ForeignPool pool, std::uint64_t address) noexcept {
  write_foreign_rows([&](ForeignRows& rows, std::string& out, std::uint64_t time) {
    rows.add_free(out, time, pool, address);
  });
}

void set_region_source(std::string_view (*current)() noexcept) {
  static std::once_flag once;
  std::call_once(once, [&] {
    auto& origins = immortal<RegionOrigins>();
    origins.inner = current_origin_source();
    origins.current_region = current;
    set_origin_source(&origins);
  });
}

}  // namespace forebay::detail
