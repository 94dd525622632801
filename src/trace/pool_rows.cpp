// Turns what pools do into rows.
#include <algorithm>
#include <memory_resource>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"
#include "pool/observer.hpp"
#include "pool/registry.hpp"
#include "trace/recorder.hpp"
#include "trace/resident.hpp"
#include "trace/state.hpp"

namespace forebay::detail {
namespace {

/// The room that live blocks take, or save, by an alignment or a step that their rows do not tell.
class UntoldPadding {
 public:
  void add(Address address, std::size_t bytes, std::size_t padding) noexcept {
    if (padding <= bytes / margin_share) return;
    total_ += padding;
    succeeds([&] { by_block_.emplace(address, padding); });
  }

  void remove(Address address) noexcept {
    if (const auto block = by_block_.extract(address)) total_ -= block.mapped();
  }

  [[nodiscard]] bool passes_a_margin() const noexcept { return total_ > mib; }

 private:
  // The limit that a report advises has room for this share of every block, and for part of a page.
  static constexpr std::size_t margin_share = 32;

  std::unordered_map<Address, std::size_t> by_block_;
  std::size_t total_{};
};

class PoolRows final : public PoolObserver {
 public:
  PoolRows(Recorder& recorder, PoolState& pool, std::uint64_t number)
      : recorder_{recorder}, pool_{pool}, number_{number} {}

  /// A file begins with what the pool has, which in a forked child is what that inherited.
  void before_change() noexcept override {
    if (declared()) return;
    generation_ = recorder_.generation();
    padding_ = {};
    listed_.clear();
    has_allocated_ = has_captured_ = has_padded_ = false;
    declared_step_ = pool_.step();
    recorder_.declare([&](std::string& out, std::uint64_t time) {
      generation_ = recorder_.generation();
      const PoolContents contents = pool_.contents_under_lock();
      append_state(out, pool_, contents, number_, time);
      if (!joins_late_) return;
      for (const PoolContents::Live& each : contents.blocks) listed_.insert(each.address);
    });
  }

  void on_allocation(Address address, std::size_t bytes, std::size_t alignment, LabelId label,
                     StreamNumber stream) noexcept override {
    if (!recorder_.running()) return;
    if (joins_late_) {
      succeeds([&] {
        if (!listed_.insert(address).second) write({.op = "free", .address = address});
      });
    } else if (!std::exchange(has_allocated_, true) && pool_.device().name() == "host") {
      track_resident_memory(number_);
    }
    write({.op = "alloc", .address = address, .size = bytes, .stream = stream, .label = peek_label(label)});
    padding_.add(address, bytes, untold_padding(bytes, alignment));
    if (padding_.passes_a_margin() && !std::exchange(has_padded_, true))
      write({.op = "fact", .name = "padded", .size = 1});
  }

  void on_free(Address address, std::size_t bytes, StreamNumber stream) noexcept override {
    padding_.remove(address);
    if (joins_late_ && listed_.erase(address) == 0) return;
    write({.op = "free", .address = address, .size = bytes, .stream = stream});
  }

  void on_use(Address address, StreamNumber stream) noexcept override {
    if (joins_late_ && !listed_.contains(address)) return;
    write({.op = "use", .address = address, .stream = stream});
  }

  void on_failure(std::size_t bytes, LabelId label, StreamNumber stream) noexcept override {
    write({.op = "fail", .size = bytes, .stream = stream, .label = peek_label(label)});
  }

  void on_capture() noexcept override {
    if (!std::exchange(has_captured_, true)) write({.op = "fact", .name = "graphs", .size = 1});
  }

  void on_reserved(std::size_t bytes) noexcept override {
    trace_format::Row row{.op = "reserved", .size = bytes, .pool = number_};
    if (declared()) recorder_.write(row, generation_);
  }

  void on_limit(std::optional<std::size_t> bytes) noexcept override {
    if (declared()) write({.op = "fact", .name = "limit", .size = bytes.value_or(0)});
  }

  void on_elastic(std::string_view what, std::size_t bytes, std::string_view label) noexcept override {
    if (declared()) write({.op = "fact", .name = what, .size = bytes, .label = label});
  }

  void on_close() noexcept override {
    if (!declared()) return;
    recorder_.write_rows([&](std::string& out, std::uint64_t time) {
      for (const PoolContents::Live& each : pool_.contents_under_lock().blocks) {
        trace_format::append_row(
            out, {.op = "free", .address = each.address, .size = each.bytes, .time = time, .pool = number_});
      }
    });
  }

 private:
  [[nodiscard]] bool declared() const noexcept { return generation_ == recorder_.generation(); }

  [[nodiscard]] std::size_t untold_padding(std::size_t bytes, std::size_t alignment) const noexcept {
    const auto rounded = [&](std::size_t step) { return (bytes + step - 1) / step * step; };
    const auto [less, more] = std::minmax({rounded(pool_.step()), rounded(declared_step_)});
    return more - less + alignment - pool_.settings().traits.alignment;
  }

  void write(trace_format::Row row) noexcept {
    row.thread = thread_number();
    row.pool = number_;
    if (generation_) recorder_.write(row, generation_);
  }

  Recorder& recorder_;
  PoolState& pool_;
  const std::uint64_t number_;
  std::optional<std::uint32_t> generation_;  ///< In which the pool was declared.
  // Other threads may be half-way through a call when a recording joins a live pool, so that one of their
  // blocks is told twice or not at all. `listed_` has those that the file takes for live.
  const bool joins_late_ = process_options().trace.empty();
  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::unordered_set<Address> listed_{&nodes_};
  bool has_allocated_{};
  bool has_captured_{};
  bool has_padded_{};
  std::size_t declared_step_ = 1;
  UntoldPadding padding_;
};

/// Has a live pool follow whether a recording runs. Its observer stays, and is idle between recordings.
void follow_recording(Recorder& recorder, PoolState& pool) {
  Storage& storage = pool.storage();
  if (pool.device().lost_in_fork()) return;
  const StoppedCaches stopped{storage.caches, storage.lock};
  if (storage.closed) return;
  const bool running = recorder.running();
  if (running && !storage.observer)
    storage.observer = std::make_unique<PoolRows>(recorder, pool, take_pool_number());
  storage.caches.close_fast_routes(running);
  if (running) storage.observer->before_change();
}

class Pools final : public PoolsObserver {
  std::unique_ptr<PoolObserver> on_creation(PoolState& pool) override {
    prepare_for_failures();
    Recorder* const recorder = Recorder::for_new_pool();
    if (recorder == nullptr) return nullptr;
    if (!process_options().trace.empty())
      return std::make_unique<PoolRows>(*recorder, pool, take_pool_number());
    follow_recording(*recorder, pool);
    return nullptr;
  }

  void on_out_of_memory(PoolState& pool, std::size_t bytes, LabelId label) noexcept override {
    write_state_after_failure(pool, bytes, label);
  }
};

constinit Pools pools;

// Ahead of other initialisers, which a program that is linked with these objects may have create pools.
[[gnu::constructor(101)]] void observe_pools() {
  set_pools_observer(pools);
}

}  // namespace

std::string start_recording(const std::string& path, bool force) {
  auto& recorder = immortal<Recorder>();
  std::string taken = recorder.begin(path, force);
  try {
    for (const auto& pool : all_pools()) follow_recording(recorder, *pool);
  } catch (...) {
    stop_recording();
    throw;
  }
  return taken;
}

bool stop_recording() {
  auto& recorder = immortal<Recorder>();
  if (!recorder.running() || !process_options().trace.empty()) return true;
  const bool whole = recorder.end();
  for (const auto& pool : all_pools()) follow_recording(recorder, *pool);
  return whole;
}

}  // namespace forebay::detail
