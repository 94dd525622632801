#include "trace/input.hpp"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "failure.hpp"
#include "output/format.hpp"

namespace forebay::cli {
namespace {

constexpr unsigned chunk_bytes = 64 * 1024;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

bool ends_line(char letter) {
  return letter == '\n' || letter == '\r';
}

std::string system_message() {
  return std::generic_category().message(errno);
}

}  // namespace

Input::Input(const std::string& path)
    : name_{path == "-" ? "standard input" : path},
      file_{path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe"), gzclose} {
  if (!file_) refuse(text_of("cannot open it: {}", system_message()));
}

std::optional<std::string_view> Input::next_line() {
  const auto has_more = [&](std::size_t offset) {
    return consumed_ + offset < buffer_.size() || read_more();
  };
  if (std::exchange(after_carriage_return_, false) && has_more(0) && buffer_[consumed_] == '\n') ++consumed_;
  if (!has_more(0)) return std::nullopt;

  std::size_t length = 0;
  while (has_more(length) && !ends_line(buffer_[consumed_ + length])) {
    if (++length > longest_line) refuse_line(line_ + 1, "the line is longer than 1 MiB; is this a trace?");
  }
  std::string_view text{buffer_.data() + consumed_, length};
  consumed_ += length;
  if (consumed_ < buffer_.size()) after_carriage_return_ = buffer_[consumed_++] == '\r';
  if (++line_ == 1 && text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  return text;
}

bool Input::read_more() {
  buffer_.erase(0, std::exchange(consumed_, 0));
  const std::size_t kept = buffer_.size();
  buffer_.resize(kept + chunk_bytes);
  const int count = gzread(file_.get(), &buffer_[kept], chunk_bytes);
  buffer_.resize(kept + static_cast<std::size_t>(std::max(count, 0)));
  if (count > 0) return true;

  int error = Z_OK;
  gzerror(file_.get(), &error);
  if (error == Z_OK) return false;
  if (error == Z_ERRNO) refuse(text_of("cannot read it: {}", system_message()));
  refuse_line(line_ + 1, text_of("the gzip data is {}; copy or record the file again",
                                 error == Z_BUF_ERROR ? "cut short" : "damaged here or further on"));
}

void Input::refuse_line(std::size_t line, std::string_view cause) const {
  if (line == 0) throw BadInput{text_of("{}: {}", name_, cause)};
  throw BadInput{text_of("{}:{}: {}", name_, line, cause)};
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::string shown{text.substr(0, longest)};
  std::replace_if(
      shown.begin(), shown.end(), [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, '?');
  return text_of("'{}{}'", shown, text.size() > longest ? "..." : "");
}

}  // namespace forebay::cli
