// A pool's state, written as a trace.
#include "trace/state.hpp"

#include <forebay/trace.hpp>

#include <memory>
#include <mutex>
#include <system_error>

#include "base/fail.hpp"
#include "base/fork.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"
#include "trace/facts.hpp"
#include "trace/file_names.hpp"
#include "trace/format.hpp"

namespace forebay {
namespace detail {
namespace {

using trace_format::append_row;

/// What decides where the pool places its blocks, and which job it is part of.
trace_format::Facts facts_of(const PoolState& pool) {
  using trace_format::Facts;
  const Settings& settings = pool.settings();
  const MemoryAbilities abilities = settings.source->abilities();
  return {.virtual_memory = abilities.virtual_memory ? 1U : 0U,
          .ordered_by_allocation = settings.traits.stream_bound ? 1U : 0U,
          .alignment = abilities.alignment,
          .largest_allocation = abilities.virtual_memory ? Facts::unbounded : abilities.largest_allocation,
          .exact = settings.traits.exact ? 1U : 0U,
          .step = pool.step() == abilities.alignment ? 0 : pool.step(),
          .initial = settings.initial,
          .release_threshold = settings.release_threshold.value_or(Facts::unbounded),
          .ranks = rank_count()};
}

std::string state_as_trace(PoolState& pool) {
  const PoolContents contents = pool.contents();
  std::string rows{trace_format::preamble};
  append_state(rows, pool, contents, 0, 0);
  for (const Span& each : contents.segments) {
    append_row(rows, {.op = "segment", .address = each.begin, .size = each.bytes(), .time = 0, .pool = 0});
  }
  return rows;
}

template <class Action>
void with_state_errors(const std::string& path, const char* force, const Action& action) {
  try {
    action();
  } catch (const OutputRefused& refusal) {
    fail(ErrorCode::invalid_argument, "cannot write the pool's state to '{}': {}", path,
         refusal.with_advice(force));
  } catch (const std::system_error& error) {
    fail(ErrorCode::invalid_argument, "cannot write the pool's state to '{}': {}; give another path", path,
         error.what());
  }
}

/// Stays open, so that no other process takes its name.
class FailureFile final : ForkParticipant {
 public:
  FailureFile() { register_for_fork(ForkStage::backends); }

  /// Once, so that a bad path shows at the start and not when the state is needed.
  void check() {
    const std::lock_guard guard{mutex_};
    if (checked_ || fork_depth() != 0) return;
    with_state_errors(path_, force_option, [&] { check_claim(path_, OutputKind::state); });
    checked_ = true;
  }

  void replace(std::string_view rows) {
    const std::lock_guard guard{mutex_};
    if (!file_) {
      file_ = claim_file(path_, OutputKind::state);
      warn(text("an allocation failed, and the pool's state is being written; to read it: forebay report {}",
                file_->path()));
    }
    file_->replace_with(rows);
  }

 private:
  void before_fork() noexcept override { mutex_.lock(); }
  void after_fork(bool in_child) noexcept override {
    if (in_child) file_.reset();
    mutex_.unlock();
  }

  const std::string path_ = absolute_path(process_options().trace_out_of_memory);
  std::mutex mutex_;
  bool checked_{};
  std::unique_ptr<OutputFile> file_;
};

}  // namespace

void append_state(std::string& out, const PoolState& pool, const PoolContents& contents, std::uint64_t number,
                  std::uint64_t time) {
  append_row(out, {.op = "pool",
                   .name = pool.device().name(),
                   .size = pool.limit(),
                   .time = time,
                   .pool = number,
                   .label = pool.settings().memory == MemoryKind::pinned ? "pinned" : "device"});
  for_each_unusual(facts_of(pool), pool.device().name(), [&](std::string_view name, std::uint64_t value) {
    append_row(out, {.op = "fact", .name = name, .size = value, .time = time, .pool = number});
  });
  if (contents.reserved_bytes != 0) {
    append_row(out, {.op = "reserved", .size = contents.reserved_bytes, .time = time, .pool = number});
  }
  for (const PoolContents::Live& each : contents.blocks) {
    append_row(out, {.op = "held",
                     .address = each.address,
                     .size = each.bytes,
                     .time = time,
                     .pool = number,
                     .label = peek_label(each.label)});
  }
}

void prepare_for_failures() {
  if (!process_options().trace_out_of_memory.empty()) immortal<FailureFile>().check();
}

void write_state_after_failure(PoolState& pool, std::size_t bytes, LabelId label) noexcept {
  try {
    if (process_options().trace_out_of_memory.empty()) return;
    std::string rows = state_as_trace(pool);
    append_row(rows, {.op = "fail", .size = bytes, .time = 0, .pool = 0, .label = peek_label(label)});
    immortal<FailureFile>().replace(rows);
  } catch (const std::exception& error) {
    succeeds([&] { warn(text("cannot write the pool's state for trace.out_of_memory: {}", error.what())); });
  }
}

}  // namespace detail

void write_state(const Pool& pool, const std::string& path) {
  write_state(pool, path, false);
}

void write_state(const Pool& pool, const std::string& path, bool force) {
  const std::string rows = detail::state_as_trace(detail::state_of(pool));
  detail::with_state_errors(path, "the argument force", [&] {
    detail::OutputFile{{.path = path, .kind = detail::OutputKind::state, .force = force}}.replace_with(rows);
  });
}

}  // namespace forebay
