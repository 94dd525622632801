#include "source/tokens.hpp"

#include <algorithm>

namespace forebay::pipes {
namespace {

/// Past these, a directive is shorter than blank lines, and a column is not worth its spaces.
constexpr std::uint32_t max_blank_lines = 8;
constexpr std::uint32_t last_kept_column = 200;

std::string line_directive(std::uint32_t line, const std::string& file) {
  std::string text = "\n#line " + std::to_string(line) + " \"";
  for (const char letter : file) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter == '\n' || letter == '\r' ? ' ' : letter;
  }
  return text + "\"\n";
}

/// A floating-point pragma must be first in its block, and a loop's pragma must be next to its loop.
std::size_t place_for_declarations(std::string_view directives) {
  std::size_t place = 0;
  for (const std::string_view pragma : {"FP_CONTRACT", "clang fp"}) {
    const std::size_t found = directives.rfind(pragma);
    if (found != std::string_view::npos) place = std::max(place, directives.find('\n', found) + 1);
  }
  return place;
}

}  // namespace

bool is_identifier(std::string_view text) {
  if (text.empty() || text.back() == '"' || text.back() == '\'') return false;
  const auto first = static_cast<unsigned char>(text.front());
  return first == '_' || first == '$' || first >= 0x80 || ((first | 0x20U) >= 'a' && (first | 0x20U) <= 'z');
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), text) != words.end();
}

Tokens::Tokens(const Reply& reply) : reply_{reply}, closers_(size()) {
  constexpr std::string_view openers = "([{";
  constexpr std::string_view closers = ")]}";
  std::vector<std::size_t> open;
  edited_.reserve(size());
  for (std::size_t at = 0; at < size(); ++at) {
    const std::string_view text = edited_.emplace_back((*this)[at]);
    closers_[at] = at;
    if (text.size() != 1) continue;
    if (openers.find(text) != std::string_view::npos) open.push_back(at);
    const std::size_t kind = closers.find(text);
    if (kind == std::string_view::npos) continue;
    if (open.empty() || (*this)[open.back()][0] != openers[kind]) {
      fail(at, "this '" + std::string{text} + "' has no matching '" + openers[kind] + "'");
    }
    closers_[open.back()] = at;
    open.pop_back();
  }
  if (!open.empty()) fail(open.back(), "this '" + edited_[open.back()] + "' is never closed");
}

std::vector<Span> Tokens::items(std::size_t open) const {
  std::vector<Span> spans;
  const std::size_t close = after(open) - 1;
  std::size_t begin = open + 1;
  for (std::size_t at = begin; at < close; at = after(at)) {
    if ((*this)[at] != ",") continue;
    spans.push_back({begin, at});
    begin = at + 1;
  }
  if (close > open + 1) spans.push_back({begin, close});
  return spans;
}

void Tokens::fail(std::size_t at, const std::string& why) const {
  const Token& token = reply_.tokens.at(std::min(at, size() - 1));
  throw SourceError{reply_.files.at(token.file) + ":" + std::to_string(token.line) + ":" +
                    std::to_string(token.column) + ": error: " + why + "\n"};
}

void Tokens::print(Span span, std::string& out) const {
  const Token* last = nullptr;
  std::size_t line_start = 0;
  for (std::size_t at = span.begin; at < std::min(span.end, size()); ++at) {
    const Token& token = reply_.tokens[at];
    std::string directives = token.directives;
    if (const auto first = declarations_.find(at); first != declarations_.end())
      directives.insert(place_for_declarations(directives), first->second);
    const std::size_t before = out.size();
    if (!directives.empty()) out += line_directive(std::max(token.line, 2U) - 1, reply_.files.at(token.file));
    out += directives;
    if (last == nullptr || !directives.empty() || token.file != last->file ||
        token.line - last->line > max_blank_lines) {
      out += line_directive(token.line, reply_.files.at(token.file));
    } else {
      out.append(token.line - last->line, '\n');
    }
    if (out.size() != before) line_start = out.size();

    // Tokens that touched in the source still do, so that columns stay right.
    const std::size_t column = out.size() - line_start + 1;
    const bool touches = column > 1 && last->column + last->text.size() == token.column &&
                         (is_one_of(last->text, {"(", ")", "[", "]", ",", ";"}) ||
                          is_one_of(token.text, {"(", ")", "[", "]", ",", ";"}));
    const bool pads = column < token.column && token.column <= last_kept_column;
    if (pads || (column > 1 && !touches)) out.append(pads ? token.column - column : 1, ' ');
    out += edited_[at];
    last = &token;
    if (out.size() > max_output_bytes) {
      fail(at, "the preprocessed source is larger than " + std::to_string(max_output_bytes >> 20) + " MiB");
    }
  }
  out += '\n';
}

}  // namespace forebay::pipes
