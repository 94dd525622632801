#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "trace/byte_stream.hpp"

namespace forebay::cli {

/// What messages call a path: "-" is "standard input".
[[nodiscard]] std::string input_name(const std::string& path);

/// A file or standard input, decoded as `open_bytes` says. It is read once, a
/// piece at a time. Every failure is a `BadInput` that names the place.
class Input {
 public:
  explicit Input(const std::string& path);

  /// What comes next, valid until the next read: at least `least` bytes, or else all that the file has left.
  [[nodiscard]] std::string_view peek(std::size_t least) {
    if (buffer_.size() - consumed_ < least) fill(least);
    return {buffer_.data() + consumed_, buffer_.size() - consumed_};
  }
  /// Passes over bytes that `peek` has shown.
  void skip(std::size_t bytes) { consumed_ += bytes; }

  /// From here on, the bytes are those that a decoder of byte_stream.hpp makes of the rest.
  void decode(std::unique_ptr<ByteStream> (*decoder)(std::string, std::unique_ptr<ByteStream>));

  /// The next chunk of text, valid until the next read; empty once the file is over.
  /// A zero byte ends the file too: a killed writer leaves them after its last whole row.
  [[nodiscard]] std::string_view next_text();

  /// Whether the bytes ended in the middle of the gzip data, or the text at a zero byte.
  [[nodiscard]] bool cut_short() const { return ended_in_zeros_ || bytes_->cut_short(); }
  [[nodiscard]] bool ended_in_zeros() const { return ended_in_zeros_; }
  /// Reads to the end. Returns false, sooner, at anything but white space and zeros.
  [[nodiscard]] bool only_padding_remains();

  [[nodiscard]] const std::string& name() const { return name_; }
  /// The line that messages name, which a reader of lines keeps up to date. It starts at 0.
  [[nodiscard]] std::size_t line() const { return line_; }
  void point_at(std::size_t line) { line_ = line; }

  /// "run.csv:18", for a message. Line 0 stands for the file as a whole.
  [[nodiscard]] std::string place(std::size_t line) const;
  [[noreturn]] void refuse(std::string_view cause) const { refuse_line(line_, cause); }
  [[noreturn]] void refuse_line(std::size_t line, std::string_view cause) const;

 private:
  void fill(std::size_t least);

  std::string name_;
  std::unique_ptr<ByteStream> bytes_;
  std::string buffer_;
  std::size_t consumed_ = 0;
  std::size_t line_ = 0;
  bool ended_ = false;
  bool ended_in_zeros_ = false;
};

}  // namespace forebay::cli
