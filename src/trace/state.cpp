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
#include "trace/format.hpp"
#include "trace/trace_file.hpp"

namespace forebay {
namespace detail {
namespace {

using trace_format::append_row;

std::string state_as_trace(PoolState& pool) {
  const PoolContents contents = pool.contents();
  std::string rows{trace_format::preamble};
  append_state(rows, pool, contents, 0, 0);
  for (const Span& each : contents.segments) {
    append_row(rows, {.op = "segment", .address = each.begin, .size = each.bytes(), .time = 0, .pool = 0});
  }
  return rows;
}

/// Stays open, so that no other process takes its name.
class FailureFile final : ForkParticipant {
 public:
  FailureFile() { join_forks(ForkStage::backends); }

  void replace(const std::string& path, std::string_view rows) {
    const std::lock_guard guard{mutex_};
    if (!file_) {
      file_ = std::make_unique<TraceFile>(claim_file(absolute_path(path)), false);
      warn(text("an allocation failed, and the pool's state is being written; to read it: forebay report {}",
                file_->path()));
    }
    file_->clear();
    file_->append(rows);
  }

 private:
  void before_fork() noexcept override { mutex_.lock(); }
  void after_fork(bool in_child) noexcept override {
    if (in_child) file_.reset();
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::unique_ptr<TraceFile> file_;
};

}  // namespace

void append_state(std::string& out, const PoolState& pool, const PoolContents& contents, std::uint64_t number,
                  std::uint64_t time) {
  append_row(out, {.op = "pool",
                   .name = pool.device().name(),
                   .size = pool.settings().limit,
                   .time = time,
                   .pool = number,
                   .label = pool.settings().memory == MemoryKind::pinned ? "pinned" : "device"});
  if (contents.reserved_bytes != 0) {
    append_row(out, {.op = "reserved", .size = contents.reserved_bytes, .time = time, .pool = number});
  }
  for (const PoolContents::Live& each : contents.blocks) {
    append_row(out, {.op = "held",
                     .address = each.address,
                     .size = each.bytes,
                     .time = time,
                     .pool = number,
                     .label = label_text(each.label)});
  }
}

void write_state_after_failure(PoolState& pool, std::size_t bytes, LabelId label) noexcept {
  try {
    const std::string& path = process_options().trace_out_of_memory;
    if (path.empty()) return;
    std::string rows = state_as_trace(pool);
    append_row(rows, {.op = "fail", .size = bytes, .time = 0, .pool = 0, .label = label_text(label)});
    immortal<FailureFile>().replace(path, rows);
  } catch (const std::exception& error) {
    succeeds([&] { warn(text("cannot write the pool's state for trace.out_of_memory: {}", error.what())); });
  }
}

}  // namespace detail

void write_state(const Pool& pool, const std::string& path) {
  const std::string rows = detail::state_as_trace(detail::state_of(pool));
  try {
    detail::TraceFile{detail::replace_file(path), false}.append(rows);
  } catch (const std::system_error& error) {
    const bool recording = error.code() == std::errc::device_or_resource_busy;
    detail::fail(ErrorCode::invalid_argument, "cannot write the pool's state to '{}': {}; give another path",
                 path, recording ? "another trace is being written there" : error.what());
  }
}

}  // namespace forebay
