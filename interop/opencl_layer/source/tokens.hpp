#pragma once

#include <initializer_list>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "preprocessor/protocol.hpp"

namespace forebay::pipes {

/// A fault in the user's source. The message is a line of a build log.
struct SourceError : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Span {
  std::size_t begin = 0;
  std::size_t end = 0;
};

[[nodiscard]] bool is_identifier(std::string_view text);
[[nodiscard]] bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words);

/// Preprocessed source with its brackets paired, and the edits to it. Reading always sees the original. An
/// index out of range, such as the one before 0, reads as an empty token.
class Tokens {
 public:
  /// `reply` must outlive it. Throws `SourceError` if the brackets do not pair.
  explicit Tokens(const Reply& reply);

  [[nodiscard]] std::size_t size() const { return reply_.tokens.size(); }
  [[nodiscard]] std::string_view operator[](std::size_t at) const {
    return at < size() ? std::string_view{reply_.tokens[at].text} : std::string_view{};
  }

  /// The index after this token or, if it opens a bracket, after the one that closes it.
  [[nodiscard]] std::size_t after(std::size_t at) const { return (at < size() ? closers_[at] : at) + 1; }

  /// The items, between commas, of the bracket that opens at `open`.
  [[nodiscard]] std::vector<Span> items(std::size_t open) const;

  [[noreturn]] void fail(std::size_t at, const std::string& why) const;

  /// What is printed for the token. It starts as the token itself.
  [[nodiscard]] std::string& edit(std::size_t at) { return edited_.at(at); }

  /// Sets the declarations that are printed first in the block that opens at `open`.
  void declare_first(std::size_t open, const std::string& text) { declarations_[open + 1] = text + '\n'; }

  /// Appends the edited tokens to `out`, each at its own file, line and column. Throws `SourceError`.
  void print(Span span, std::string& out) const;

 private:
  const Reply& reply_;
  std::vector<std::size_t> closers_;
  std::vector<std::string> edited_;
  std::map<std::size_t, std::string> declarations_;  ///< by the token that they precede
};

}  // namespace forebay::pipes
