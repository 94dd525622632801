#include "trace/byte_stream.hpp"

#include <rapidjson/encodedstream.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <optional>
#include <system_error>
#include <utility>

#include "output/format.hpp"
#include "trace/limits.hpp"

namespace forebay::cli {
namespace {

[[noreturn]] void fail_to(std::string_view verb) {
  throw Unreadable{text_of("cannot {} it: {}", verb, std::generic_category().message(errno))};
}

/// zlib unpacks a gzipped file, and passes any other through unchanged.
class FileBytes final : public ByteStream {
 public:
  explicit FileBytes(const std::string& path)
      : file_{path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe")} {
    if (file_ == nullptr) fail_to("open");
  }
  ~FileBytes() override { gzclose(file_); }

  std::size_t read(char* to, std::size_t room) override {
    const int count = gzread(file_, to, static_cast<unsigned>(room));
    int status = Z_OK;
    gzerror(file_, &status);
    if (status == Z_ERRNO) fail_to("read");
    if (status == Z_MEM_ERROR) throw std::bad_alloc{};
    cut_short_ |= status == Z_BUF_ERROR;
    if (status != Z_OK && status != Z_BUF_ERROR)
      throw Unreadable{"the gzip data is damaged; copy or record the file again"};
    if (gzdirect(file_) == 0) refuse_gzip_bomb();
    return static_cast<std::size_t>(count);
  }
  [[nodiscard]] bool cut_short() const override { return cut_short_; }

 private:
  void refuse_gzip_bomb() const {
    constexpr std::string_view advice =
        "if it is a trace, unpack it first, as in: zcat FILE | forebay report -";
    const auto unpacked = static_cast<std::uint64_t>(gztell(file_));
    if (unpacked > limits::unpacked_bytes) {
      throw Unreadable{text_of("it unpacks to more than {} GiB; {}", limits::unpacked_bytes >> 30, advice)};
    }
    if (unpacked <= limits::unpacked_bytes_at_any_ratio) return;
    // A pipe has no offset, so only the limit above applies to it.
    const z_off_t packed = gzoffset(file_);
    if (packed >= 0 && std::cmp_greater(unpacked / limits::unpacking_ratio, packed)) {
      throw Unreadable{text_of("it unpacks to more than {} MiB and {} times its size; {}",
                               limits::unpacked_bytes_at_any_ratio >> 20, limits::unpacking_ratio, advice)};
    }
  }

  gzFile file_;
  bool cut_short_ = false;
};

/// Keeps the bytes that a decoder has yet to take.
class Decoder : public ByteStream {
 public:
  Decoder(std::string first, std::unique_ptr<ByteStream> rest)
      : encoded_{std::move(first)}, rest_{std::move(rest)} {}

  [[nodiscard]] bool cut_short() const override { return cut_short_ || rest_->cut_short(); }

 protected:
  bool fetch() {
    constexpr std::size_t chunk = 64 * 1024;
    encoded_.erase(0, std::exchange(taken_, 0));
    const std::size_t kept = encoded_.size();
    encoded_.resize(kept + chunk);
    encoded_.resize(kept + rest_->read(&encoded_[kept], chunk));
    return encoded_.size() > kept;
  }

  std::string encoded_;
  std::size_t taken_ = 0;
  bool cut_short_ = false;
  std::unique_ptr<ByteStream> rest_;
};

/// RapidJSON's `AutoUTFInputStream` recognises the encoding and drops the byte-order mark.
class Utf8Bytes final : public Decoder {
 public:
  using Decoder::Decoder;

  std::size_t read(char* to, std::size_t room) override {
    if (!text_) {
      text_.emplace(source_);
      // The stream has read one unit ahead, and UTF-8 is copied without it.
      if (text_->GetType() == rapidjson::kUTF8 && source_.missing == 0) --taken_;
    }
    if (text_->GetType() != rapidjson::kUTF8) return transcode(*text_, to, room);
    const std::size_t count = encoded_.copy(to, room, taken_);
    taken_ += count;
    return count != 0 ? count : rest_->read(to, room);
  }

 private:
  // NOLINTBEGIN(readability-identifier-naming): RapidJSON's stream concept fixes the names
  struct Source {
    using Ch = char;
    const char* Peek4() {
      while (decoder.encoded_.size() < head.size() && decoder.fetch()) {
      }
      decoder.encoded_.copy(head.data(), head.size());
      return head.data();
    }
    char Take() {
      if (missing == 0 && (decoder.taken_ < decoder.encoded_.size() || decoder.fetch()))
        return decoder.encoded_[decoder.taken_++];
      ++missing;
      return '\0';
    }

    Utf8Bytes& decoder;
    std::array<char, 4> head{' ', ' ', ' ', ' '};
    std::size_t missing = 0;  ///< Bytes that were asked for past the end.
  };
  struct Sink {
    using Ch = char;
    void Put(char byte) { *next++ = byte; }
    char* next;
  };
  // NOLINTEND(readability-identifier-naming)
  using Text = rapidjson::AutoUTFInputStream<unsigned, Source>;

  // NOLINTNEXTLINE(readability-non-const-parameter): the sink writes through `to`
  std::size_t transcode(Text& text, char* to, std::size_t room) {
    constexpr std::size_t longest_character = 4;
    Sink sink{to};
    while (source_.missing == 0 && sink.next + longest_character <= to + room) {
      if (rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(text, sink))
        continue;
      if (source_.missing == 0) {
        throw Unreadable{
            "the file is binary, or starts as UTF-16 or UTF-32 and goes on as something else; "
            "a trace is CSV, JSON or a pickle"};
      }
      cut_short_ = true;
    }
    cut_short_ |= source_.missing % (text.GetType() >= rapidjson::kUTF32LE ? 4 : 2) != 0;
    return static_cast<std::size_t>(sink.next - to);
  }

  Source source_{*this};
  std::optional<Text> text_;
};

class Base64Bytes final : public Decoder {
 public:
  using Decoder::Decoder;

  std::size_t read(char* to, std::size_t room) override {
    std::size_t count = 0;
    while (count < room && !closed_) {
      if (taken_ == encoded_.size() && !fetch()) {
        cut_short_ = true;
        break;
      }
      const char letter = encoded_[taken_++];
      const std::uint8_t digit = digits[static_cast<unsigned char>(letter)];
      if (digit == no_digit) {
        pass_over(letter);
        continue;
      }
      bits_ = bits_ << 6 | digit;
      bit_count_ += 6;
      if (bit_count_ >= 8) to[count++] = static_cast<char>(bits_ >> (bit_count_ -= 8));
    }
    return count;
  }

 private:
  static constexpr std::uint8_t no_digit = 64;
  static constexpr auto digits = [] {
    constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    std::array<std::uint8_t, 256> table{};
    table.fill(no_digit);
    for (std::uint8_t i = 0; i < no_digit; ++i) table[static_cast<unsigned char>(alphabet[i])] = i;
    return table;
  }();

  void pass_over(char letter) {
    if (letter == '=' || letter == '\r' || letter == '\n') return;
    if (letter != '"') throw Unreadable{"the snapshot in the page is damaged; copy or save the page again"};
    closed_ = true;
    // Reading to the end makes zlib verify the gzip checksum.
    do {
      if (encoded_.find("\"base64\"", taken_) != std::string::npos)
        throw Unreadable{"the page holds several snapshots; give each as a file of its own"};
      taken_ = encoded_.size();
    } while (fetch());
  }

  std::uint32_t bits_ = 0;
  int bit_count_ = 0;
  bool closed_ = false;
};

}  // namespace

std::unique_ptr<ByteStream> open_bytes(const std::string& path) {
  return std::make_unique<Utf8Bytes>("", std::make_unique<FileBytes>(path));
}

std::unique_ptr<ByteStream> decode_base64(std::string first, std::unique_ptr<ByteStream> rest) {
  return std::make_unique<Base64Bytes>(std::move(first), std::move(rest));
}

}  // namespace forebay::cli
