#include "trace/input.hpp"

#include <algorithm>
#include <utility>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/words.hpp"

namespace forebay::cli {

std::string input_name(const std::string& path) {
  return path == "-" ? "standard input" : path;
}

Input::Input(const std::string& path) : name_{input_name(path)} {
  try {
    bytes_ = open_bytes(path);
  } catch (const Unreadable& error) {
    refuse(error.what());
  }
  // A file that iconv has converted from UTF-8 keeps its old byte-order mark after the new one.
  if (peek(3).starts_with("\xEF\xBB\xBF")) skip(3);
}

void Input::decode(std::unique_ptr<ByteStream> (*decoder)(std::string, std::unique_ptr<ByteStream>)) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  bytes_ = decoder(std::exchange(buffer_, {}), std::move(bytes_));
  ended_ = false;
}

void Input::fill(std::size_t least) {
  constexpr std::size_t chunk = 64 * 1024;
  if (ended_) return;
  buffer_.erase(0, std::exchange(consumed_, 0));
  while (buffer_.size() < least && !ended_) {
    const std::size_t kept = buffer_.size();
    buffer_.resize(kept + chunk);
    try {
      buffer_.resize(kept + bytes_->read(&buffer_[kept], chunk));
    } catch (const Unreadable& error) {
      refuse_line(0, error.what());
    }
    ended_ = buffer_.size() == kept;
  }
}

std::string_view Input::next_text() {
  std::string_view text = peek(1);
  ended_in_zeros_ = text.starts_with('\0');
  text = text.substr(0, text.find('\0'));
  skip(text.size());
  return text;
}

bool Input::only_padding_remains() {
  for (std::string_view text = peek(1); !text.empty(); text = peek(1)) {
    const auto pads = [](unsigned char byte) { return byte <= ' '; };
    if (!std::all_of(text.begin(), text.end(), pads)) return false;
    skip(text.size());
  }
  return true;
}

std::string Input::place(std::size_t line) const {
  return line == 0 ? showable(name_) : text_of("{}:{}", showable(name_), line);
}

void Input::refuse_line(std::size_t line, std::string_view cause) const {
  throw BadInput{text_of("{}: {}", place(line), cause)};
}

}  // namespace forebay::cli
