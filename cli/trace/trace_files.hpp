#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/trace.hpp"

namespace forebay::cli {

/// The traces that one command line names. A pattern such as run*.csv also finds the files of a launcher and
/// of idle ranks, so one with no allocation is left out, as long as another has some.
class TraceFiles {
 public:
  /// Throws `BadInput` if standard input is named twice.
  TraceFiles(std::vector<std::string> files, ReadOptions options);

  [[nodiscard]] std::size_t size() const { return files_.size(); }
  /// No two are the same.
  [[nodiscard]] const std::string& name(std::size_t index) const { return names_[index]; }

  /// Nothing for a file that is left out. Throws `BadInput`.
  [[nodiscard]] std::optional<Trace> read(std::size_t index);
  /// Reads each, and prints what there is to say of them. Throws `BadInput`.
  [[nodiscard]] std::vector<Trace> read_all();

  /// Those left out so far.
  [[nodiscard]] const std::vector<std::string>& idle() const { return idle_; }
  void warn_of_idle() const;

 private:
  struct Run {
    std::string file;
    std::uint64_t ranks{};
  };

  void require_one_run(const Trace& trace);

  std::vector<std::string> files_;
  ReadOptions options_;
  std::vector<std::string> names_;
  std::vector<std::string> idle_;
  std::vector<std::string> why_idle_;  ///< Each one's place and cause: it may have been cut short.
  std::map<std::string, Run> runs_;    ///< By the path before the rank's suffix.
};

/// Writes a warning about a file to standard error.
void print_warning(const std::string& file, std::string_view sentence);
/// Writes the trace's warnings and notices to standard error.
void print_remarks(const Trace& trace);

}  // namespace forebay::cli
