#include "trace/recorder.hpp"

#include <forebay/trace.hpp>

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"
#include "device/embedder.hpp"
#include "trace/file_names.hpp"
#include "trace/resident.hpp"

namespace forebay {
namespace detail {
namespace {

// From when the library is loaded it is the native stack.
constinit std::atomic<OriginSource*> origin_source;

// So that a process which never records does not make a recorder.
constinit std::atomic<bool> recorder_exists;

bool is_lack_of_room(const std::system_error& error) noexcept {
  const int code = error.code().value();
  return code == ENOSPC || code == EDQUOT || code == EFBIG;
}

Recorder* started_recorder() {
  Recorder* const recorder = Recorder::get();
  if (recorder != nullptr) recorder->start();
  return recorder;
}

}  // namespace

std::uint64_t take_pool_number() noexcept {
  static constinit std::atomic<std::uint64_t> count;
  return count++;
}

Recorder* Recorder::for_new_pool() {
  return fork_depth() == 0 ? started_recorder() : get();
}

Recorder* Recorder::get() {
  if (process_options().trace.empty() && !recorder_exists) return nullptr;
  auto& recorder = immortal<Recorder>();
  return recorder.running() ? &recorder : nullptr;
}

Recorder::Recorder()
    : by_option_{!process_options().trace.empty()}, asked_path_{absolute_path(process_options().trace)} {
  register_for_fork(ForkStage::backends);
  recorder_exists = true;
  // Now, since a source makes its data at its first call, which must not come under a pool's lock.
  renew_source();
  std::atexit([] { immortal<Recorder>().finish(); });
}

std::string Recorder::start() {
  const std::lock_guard guard{mutex_};
  try {
    if (!stopped_ && !file_ && running()) open();
  } catch (const OutputRefused& refusal) {
    // A child's failure would come in the middle of the program; a spawned one finds its parent's pipe taken.
    if (refusal.reason() != OutputRefused::Reason::taken && fork_depth() == 0) {
      fail(ErrorCode::invalid_argument, "cannot record in '{}': {}", asked_path_,
           refusal.with_advice(force_option));
    }
    stop(refusal);
  } catch (const std::system_error& error) {
    if (!is_lack_of_room(error) && fork_depth() == 0) {
      fail(ErrorCode::invalid_argument, "cannot record in '{}': {}; set the option trace to another path",
           asked_path_, error.what());
    }
    stop(error);
  }
  return file_ ? file_->output().path() : std::string{};
}

std::string Recorder::begin(const std::string& path, bool force) {
  const std::lock_guard guard{mutex_};
  if (running()) {
    fail(ErrorCode::invalid_state,
         "cannot record in '{}': this process is being recorded in '{}', and has one recording at a time",
         path, asked_path_);
  }
  asked_path_ = path_of_rank(absolute_path(path));
  try {
    take(std::make_unique<OutputFile>(Output{asked_path_, OutputKind::recording, force}));
  } catch (const OutputRefused& refusal) {
    fail(ErrorCode::invalid_argument, "cannot record in '{}': {}", asked_path_,
         refusal.with_advice("force=True"));
  } catch (const std::system_error& error) {
    file_.reset();
    fail(ErrorCode::invalid_argument, "cannot record in '{}': {}; give another path", asked_path_,
         error.what());
  }
  has_allocations_ = stopped_ = false;
  ++generation_;
  running_ = true;
  return asked_path_;
}

bool Recorder::end() noexcept {
  // Also with no allocation, or an earlier recording would pass for this one.
  record([&] { note_allocation(); });
  const std::lock_guard guard{mutex_};
  if (file_ && !stopped_) file_->trim();
  running_ = false;
  file_.reset();
  return !std::exchange(stopped_, false);
}

void Recorder::renew_source() noexcept {
  const std::lock_guard guard{mutex_};
  source_ = origin_source;
  if (source_ != nullptr) source_->forget();
}

void Recorder::write_origins(const std::function<void(OriginRows&)>& write) noexcept {
  const std::lock_guard guard{mutex_};
  try {
    if (file_ && !stopped_) write(*this);
  } catch (const std::exception& error) {
    stop(error);
  }
}

std::uint32_t Recorder::add_frame(std::uint32_t caller, std::string_view text) {
  const std::string number = std::to_string(++frames_);
  add({.op = "frame", .name = number, .label = text, .stack = caller});
  return frames_;
}

void Recorder::add(trace_format::Row row) {
  row.time = elapsed();
  if (const std::size_t room = room_for(row); row_.size() < room) row_.resize(room);
  file_->append({row_.data(), write_row(row_.data(), row)});
}

void Recorder::add_origin(trace_format::Row& row) {
  if (row.op == "free") {
    if (source_->frees_temporary(row.address.value_or(0))) row.role = word_of(Role::temporary);
  } else if (row.op == "alloc" || row.op == "fail") {
    const Origin origin = source_->of_request(*this, row.label, row.op == "fail");
    row.label = origin.label;
    row.stack = origin.stack;
    row.module = origin.module;
    row.role = word_of(origin.role);
  }
}

void Recorder::write(trace_format::Row& row, std::optional<std::uint32_t> generation) noexcept {
  record([&] {
    if (generation.value_or(generation_) != generation_) return;
    if (source_ != nullptr) add_origin(row);
    add(row);
    if (!has_allocations_ && row.op != "step" && row.op != "reserved" && row.op != "fact") note_allocation();
  });
}

void Recorder::note_allocation() {
  if (has_allocations_) return;
  file_->output().commit();
  has_allocations_ = true;
}

bool Recorder::has_allocations() noexcept {
  const std::lock_guard guard{mutex_};
  return has_allocations_;
}

void Recorder::open() {
  take(claim_file(asked_path_, OutputKind::recording));
}

void Recorder::take(std::unique_ptr<OutputFile> file) {
  file_ = std::make_unique<TraceFile>(std::move(file), !finished_);
  frames_ = 0;
  if (source_ != nullptr) source_->forget();
  began_ = std::chrono::steady_clock::now();
  file_->append(trace_format::preamble);
}

void Recorder::stop(const std::exception& error) noexcept {
  stopped_ = true;
  if (file_) file_->mark_cut_short();
  succeeds([&] {
    warn(text("the recording in '{}' has stopped: {}. The program goes on, and {}.",
              file_ ? file_->output().path() : asked_path_, error.what(),
              has_allocations_ ? "the file holds what came before" : "an earlier recording is kept"));
  });
}

std::uint64_t Recorder::elapsed() const noexcept {
  // Never 0, since that time identifies a state dump.
  const std::chrono::nanoseconds time{std::chrono::steady_clock::now() - began_};
  return std::max<std::uint64_t>(static_cast<std::uint64_t>(time.count()), 1);
}

void Recorder::flush() noexcept {
  const std::lock_guard guard{mutex_};
  if (file_) file_->trim();
}

void Recorder::finish() noexcept {
  const std::lock_guard guard{mutex_};
  finished_ = true;
  if (!file_) return;
  file_->stop_mapping();
  file_->output().leave_no_draft();
}

void Recorder::after_fork(bool in_child) noexcept {
  if (in_child) {
    file_.reset();
    has_allocations_ = false;
    stopped_ = false;
    running_ = by_option_;
    ++generation_;
  }
  mutex_.unlock();
}

OriginSource* current_origin_source() noexcept {
  return origin_source;
}

void set_origin_source(OriginSource* source) {
  origin_source = source;
  if (recorder_exists) immortal<Recorder>().renew_source();
}

void with_origin_rows(const std::function<void(OriginRows&)>& write) {
  if (Recorder* const recorder = Recorder::get()) recorder->write_origins(write);
}

bool recording_has_stopped() {
  Recorder* const recorder = Recorder::get();
  return recorder != nullptr && recorder->stopped();
}

}  // namespace detail

void mark_step(std::string_view label) {
  detail::trace_format::Row row{.op = "step", .label = label};
  if (auto* recorder = detail::started_recorder()) recorder->write(row);
}

std::string trace_path() {
  detail::Recorder* const recorder = detail::Recorder::get();
  return recorder != nullptr ? recorder->start() : std::string{};
}

bool trace_has_allocations() {
  detail::Recorder* const recorder = detail::Recorder::get();
  return recorder != nullptr && recorder->has_allocations();
}

void flush_trace() {
  detail::record_resident_memory();
  if (auto* recorder = detail::Recorder::get()) recorder->flush();
}

}  // namespace forebay
