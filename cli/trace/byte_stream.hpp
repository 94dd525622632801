#pragma once

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>

namespace forebay::cli {

/// Why bytes could not be had. `Input` adds the file's name.
class Unreadable : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// A file's bytes, or a layer that decodes another stream's.
class ByteStream {
 public:
  ByteStream() = default;
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  virtual ~ByteStream() = default;

  /// Gives at least one byte, or none at the end. `room` is at least 4. Throws `Unreadable`.
  virtual std::size_t read(char* to, std::size_t room) = 0;
  /// Whether the end came in the middle of the encoding.
  [[nodiscard]] virtual bool cut_short() const = 0;
};

/// The contents of a file, or of standard input for "-". Gzip is unpacked, and UTF-16 and UTF-32 become
/// UTF-8. Anything else, such as a pickle, is unchanged. Throws `Unreadable`.
[[nodiscard]] std::unique_ptr<ByteStream> open_bytes(const std::string& path);
/// Decodes a quoted base64 string, starting after its opening quote. `first` was already read from `rest`.
/// Whatever follows the string is skipped.
[[nodiscard]] std::unique_ptr<ByteStream> decode_base64(std::string first, std::unique_ptr<ByteStream> rest);

}  // namespace forebay::cli
