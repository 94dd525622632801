#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/fork.hpp"
#include "base/thread_state.hpp"
#include "trace/origins.hpp"
#include "trace/trace_file.hpp"

namespace forebay::detail {

/// For the column `thread`.
[[nodiscard]] inline std::uint64_t thread_number() noexcept {
  return static_cast<std::uint64_t>(this_thread().system_id.load(std::memory_order_relaxed));
}

/// For the column `pool`; each call gives another.
[[nodiscard]] std::uint64_t take_pool_number() noexcept;

/// The process's recording. Under the option `trace`, a forked child begins one of its own at its first row.
/// An earlier recording stays in place until the first row about a block or a request. A pool's lock may be
/// held around any call.
class Recorder final : ForkParticipant, OriginRows {
 public:
  /// Null without the option `trace`, unless `begin` has started a recording. Throws `Error` if the options
  /// are malformed.
  [[nodiscard]] static Recorder* get();
  /// The same, and it is started, except in a forked child: one that records nothing leaves no file.
  [[nodiscard]] static Recorder* for_new_pool();

  /// Use `get`.
  Recorder();

  /// Takes the file if need be, and returns its path. Throws `Error` for a path that cannot work; a full
  /// disk is only a warning.
  std::string start();
  /// These two are `start_recording` and `stop_recording`, without their work on pools.
  std::string begin(const std::string& path, bool force);
  bool end() noexcept;
  [[nodiscard]] bool running() const noexcept { return running_.load(); }
  /// Changes whenever a file of its own would begin, in which pools must be declared again.
  [[nodiscard]] std::uint32_t generation() const noexcept { return generation_.load(); }
  /// Takes the source that `set_origin_source` gave last.
  void renew_source() noexcept;

  // Any failure of these four ends the recording, with a warning.
  void write_origins(const std::function<void(OriginRows&)>& write) noexcept;
  /// Gives the row its time, and a block or a request its origin. A row of a past generation is dropped.
  void write(trace_format::Row& row, std::optional<std::uint32_t> generation = {}) noexcept;
  /// `fill(out, time)` appends whole rows about blocks.
  template <class Fill>
  void write_rows(const Fill& fill) noexcept {
    record([&] {
      if (append_filled(fill)) note_allocation();
    });
  }
  /// The same, for rows that only declare a pool ahead of its first event.
  template <class Fill>
  void declare(const Fill& fill) noexcept {
    record([&] { append_filled(fill); });
  }
  /// For a `fill`, which runs under the lock.
  [[nodiscard]] Origin origin_of(std::string_view label) {
    return source_ != nullptr ? source_->of_request(*this, label, false) : Origin{.label = label};
  }
  [[nodiscard]] bool has_allocations() noexcept;
  void flush() noexcept;
  [[nodiscard]] bool stopped() noexcept {
    const std::lock_guard guard{mutex_};
    return stopped_;
  }
  /// At exit. Static destructors and other threads may still add rows.
  void finish() noexcept;

 private:
  template <class Append>
  void record(const Append& append) noexcept {
    const std::lock_guard guard{mutex_};
    if (stopped_ || !running()) return;
    try {
      if (!file_) open();
      append();
    } catch (const std::exception& error) {
      stop(error);
    }
  }
  /// False if there were no rows.
  template <class Fill>
  bool append_filled(const Fill& fill) {
    std::string rows;
    fill(rows, elapsed());
    file_->append(rows);
    return !rows.empty();
  }
  std::uint32_t add_frame(std::uint32_t caller, std::string_view text) override;
  void add(trace_format::Row row) override;
  void add_origin(trace_format::Row& row);
  void note_allocation();
  void open();
  void take(std::unique_ptr<OutputFile> file);
  void stop(const std::exception& error) noexcept;
  [[nodiscard]] std::uint64_t elapsed() const noexcept;
  void before_fork() noexcept override { mutex_.lock(); }
  void after_fork(bool in_child) noexcept override;

  const bool by_option_;
  std::atomic<bool> running_{by_option_};
  std::atomic<std::uint32_t> generation_{};
  std::mutex mutex_;
  std::string asked_path_;
  OriginSource* source_{};
  std::uint32_t frames_{};
  std::unique_ptr<TraceFile> file_;
  bool has_allocations_{};
  bool stopped_{};
  bool finished_{};
  std::chrono::steady_clock::time_point began_;
  std::vector<char> row_;
};

}  // namespace forebay::detail
