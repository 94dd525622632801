#pragma once

#include <unistd.h>

#include <csignal>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "output_rules.hpp"

namespace forebay::detail {

/// Every file that Forebay writes goes through this class. The bytes go to a temporary *draft*, which
/// atomically replaces the file at `commit`, so an earlier file is untouched until then. A stream or an empty
/// file has nothing to lose, and is written in place. The file is locked against other `OutputFile`s. One
/// thread may use it at a time.
///
/// Calls throw `OutputRefused` or `std::system_error`, and raise no signal.
class OutputFile {
 public:
  /// `claimed_since` is for a name that many processes are given. The file is then created at once, and one
  /// that was written after that time counts as taken.
  explicit OutputFile(Output output, std::optional<timespec> claimed_since = std::nullopt);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  /// Discards what was not committed. In a forked child it changes nothing.
  ~OutputFile();

  /// Appends. A failure may leave a part of `bytes` in the draft.
  void write(std::string_view bytes);
  /// The descriptor stays valid, and is then that of the file itself.
  void commit();
  /// Makes `bytes` all of the file, as often as it is called.
  void replace_with(std::string_view bytes);
  /// For an exit that runs no destructor. Where a draft needs a name, it can no longer be committed.
  void leave_no_draft() noexcept;

  [[nodiscard]] const std::string& path() const noexcept { return output_.path; }
  [[nodiscard]] int descriptor() const noexcept { return draft_ ? draft_.get() : placed_.get(); }
  /// False for a stream, which cannot be truncated or mapped.
  [[nodiscard]] bool regular() const noexcept { return regular_; }

 private:
  class Descriptor {
   public:
    Descriptor() = default;
    explicit Descriptor(int number) noexcept : number_{number} {}
    Descriptor(Descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
    Descriptor& operator=(Descriptor&& other) noexcept {
      std::swap(number_, other.number_);
      return *this;
    }
    ~Descriptor() {
      if (number_ >= 0) close(number_);
    }

    explicit operator bool() const noexcept { return number_ >= 0; }
    [[nodiscard]] int get() const noexcept { return number_; }

   private:
    int number_{-1};
  };

  /// Locks the file that has the name now, if any does, and checks that it may be replaced.
  void take_name(std::optional<timespec> claimed_since);
  void begin_draft();
  void discard() noexcept;

  const Output output_;
  const pid_t owner_ = getpid();
  bool regular_{};
  bool committed_{};
  std::string target_;  ///< The path with links followed, so that a link stays a link.
  Descriptor placed_;
  Descriptor draft_;
  std::string draft_name_;  ///< Empty while the draft has none.
};

/// A closed pipe and `ulimit -f` each send the writing thread a signal that would end the program.
class WriteSignalsBlocked {
 public:
  WriteSignalsBlocked() noexcept;
  WriteSignalsBlocked(const WriteSignalsBlocked&) = delete;
  WriteSignalsBlocked& operator=(const WriteSignalsBlocked&) = delete;
  ~WriteSignalsBlocked();

  /// Takes the signal that came with `error`, if any did.
  static void discard(int error) noexcept;

 private:
  sigset_t before_{};
};

}  // namespace forebay::detail
