#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's

namespace forebay::cli {

/// A file or standard input, unpacked if it is gzipped. Every failure is a `BadInput` that names the place.
class Input {
 public:
  static constexpr std::size_t longest_line = std::size_t{1} << 20;

  explicit Input(const std::string& path);

  /// The next line without its end, valid until the next call; nothing once the file is over.
  [[nodiscard]] std::optional<std::string_view> next_line();

  [[nodiscard]] const std::string& name() const { return name_; }
  /// The number of the line last read; 0 before the first.
  [[nodiscard]] std::size_t line() const { return line_; }

  [[noreturn]] void refuse(std::string_view cause) const { refuse_line(line_, cause); }
  /// Line 0 stands for the file as a whole.
  [[noreturn]] void refuse_line(std::size_t line, std::string_view cause) const;

 private:
  bool read_more();

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string buffer_;
  std::size_t consumed_ = 0;
  std::size_t line_ = 0;
  bool after_carriage_return_ = false;
};

/// Text from a file, made fit for a message: in quotes, short, and without control characters.
[[nodiscard]] std::string excerpt(std::string_view text);

}  // namespace forebay::cli
