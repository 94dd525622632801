#include "source/outline.hpp"

#include <set>

#include "source/built_ins.hpp"

namespace forebay::pipes {
namespace {

/// The words that can end a type of several words, and so are not the name that follows it.
bool is_type_word(std::string_view word) {
  return is_one_of(word, {"char", "short", "int", "long", "signed", "unsigned"});
}

/// The typedef of the packet that replaces a typedef of a pipe.
std::string packet_alias(std::string_view name) {
  return std::string{prefix}.append("packet_of_").append(name);
}

class Outliner {
 public:
  explicit Outliner(Tokens& tokens) : tokens_{tokens}, understood_(tokens.size()) {}

  std::vector<Function> run() {
    for (std::size_t at = 0; at < tokens_.size();) {
      const std::size_t count = functions_.size();
      const std::size_t end = declaration(at, tokens_.size());
      if (functions_.size() == count) read_program_scope({at, end});
      refuse_other_pipes({at, end});
      at = end;
    }
    return std::move(functions_);
  }

 private:
  [[nodiscard]] bool is_pipe_type(std::size_t at) const {
    if (is_tag(tokens_[at - 1]) || is_one_of(tokens_[at - 1], {".", "->"})) return false;
    return tokens_[at] == "pipe" || typedefs_.contains(tokens_[at]);
  }

  /// Whether the type that `span` starts with is a pipe. A typedef's name that follows a type is a new name.
  [[nodiscard]] bool has_pipe_type(Span span) const {
    bool typed = false;
    for (std::size_t at = span.begin; at < span.end; at = tokens_.after(at)) {
      if (is_pipe_type(at) && (!typed || tokens_[at] == "pipe")) return true;
      typed |= is_identifier(tokens_[at]) && !is_attribute(tokens_[at]) && !is_qualifier(tokens_[at]);
    }
    return false;
  }

  static bool is_qualifier(std::string_view word) {
    return is_one_of(
        word, {"typedef", "const", "volatile", "restrict", "__restrict", "private", "__private", "read_only",
               "__read_only", "write_only", "__write_only", "read_write", "__read_write"});
  }

  /// Reads the declaration or definition that starts at `begin`, and gives its end.
  std::size_t declaration(std::size_t begin, std::size_t limit) {
    const std::size_t first_function = functions_.size();
    bool is_kernel = false;
    bool is_typedef = false;
    bool in_value = false;
    std::optional<Span> body;
    std::size_t at = begin;
    for (; at < limit && tokens_[at] != ";" && !body; at = tokens_.after(at)) {
      const std::string_view word = tokens_[at];
      is_kernel |= is_kernel_keyword(word);
      is_typedef |= word == "typedef";
      in_value = word == "=" || (in_value && word != ",");
      if (in_value || is_typedef) continue;
      if (word == "{" && functions_.size() > first_function) body = {at, tokens_.after(at)};
      if (tokens_[at + 1] == "(" && is_identifier(word) && !is_attribute(word) && !is_typeof(word)) {
        add_function(at, is_kernel);
      }
    }
    if (is_typedef && has_pipe_type({begin, at})) add_typedef({begin, at});
    const std::size_t end = body ? at : std::min(at + 1, limit);
    for (std::size_t i = first_function; i < functions_.size(); ++i) functions_[i].whole = {begin, end};
    if (body) functions_.back().body = body;
    return end;
  }

  void add_function(std::size_t name_at, bool is_kernel) {
    Function function;
    function.name = tokens_[name_at];
    function.name_at = name_at;
    function.is_kernel = is_kernel;
    unsigned index = 0;
    for (const Span parameter : tokens_.items(name_at + 1)) {
      if (has_pipe_type(parameter)) function.pipes.push_back(pipe_parameter(parameter, index));
      if (is_kernel) refuse_reserve_id(parameter);
      ++index;
    }
    functions_.push_back(std::move(function));
  }

  /// Where `span` names the type reserve_id_t, unless it declares a pointer or an array.
  [[nodiscard]] std::optional<std::size_t> find_reserve_id(Span span) const {
    std::optional<std::size_t> found;
    for (std::size_t at = span.begin; at < span.end && tokens_[at] != "="; at = tokens_.after(at)) {
      if (is_one_of(tokens_[at], {"*", "["})) return std::nullopt;
      // A typedef's name can also be given to a parameter, and then no other follows it.
      const bool is_alias = reserve_id_aliases_.contains(tokens_[at]) && is_identifier(tokens_[at + 1]) &&
                            !is_attribute(tokens_[at + 1]) && !is_tag(tokens_[at - 1]);
      if (is_alias || tokens_[at] == "reserve_id_t") found = at;
    }
    return found;
  }

  void refuse_reserve_id(Span parameter) const {
    if (const auto found = find_reserve_id(parameter)) {
      tokens_.fail(*found, "a kernel's parameter cannot be a reserve_id_t");
    }
  }

  /// A declaration outside any function, of variables or of types. The device's compiler sees a ulong.
  void read_program_scope(Span span) {
    const auto found = find_reserve_id(span);
    if (!found) return;
    std::size_t at = span.begin;
    while (at < span.end && tokens_[at] != "typedef") at = tokens_.after(at);
    if (at >= span.end) tokens_.fail(*found, "a variable at program scope cannot be a reserve_id_t");
    reserve_id_aliases_.insert(tokens_[span.end - 2]);
  }

  PipeDeclaration pipe_parameter(Span span, unsigned index) {
    const auto [type, name_at] = read_pipe_type(span);
    // The qualifiers keep the two ends, and both from a user's own pointers, apart for the device's compiler.
    const std::string pointer = type.writes ? " volatile __global* " : " const volatile __global* ";
    if (!name_at) {
      tokens_.edit(span.end - 1) += pointer;
      return {type, "", index};
    }
    tokens_.edit(*name_at).insert(0, pointer);
    return {type, std::string{tokens_[*name_at]}, index, *name_at};
  }

  void add_typedef(Span span) {
    std::size_t comma = span.begin;
    while (comma < span.end && tokens_[comma] != ",") comma = tokens_.after(comma);
    const auto [type, name_at] = read_pipe_type({span.begin, comma});
    if (!name_at) tokens_.fail(span.begin, "this typedef of a pipe has no name");
    for (std::size_t at = *name_at; at < span.end; at = tokens_.after(at)) {
      if (is_attribute(tokens_[at])) {
        ++at;
      } else if (is_identifier(tokens_[at])) {
        understood_[at] = true;
        typedefs_[std::string{tokens_[at]}] = type;
        // Only the device's compiler can tell `P * q` from a product, so it is left to refuse such uses.
        tokens_.edit(at) += R"( __attribute__((unavailable("a pipe can only be a parameter"))), )" +
                            packet_alias(tokens_[at]);
      } else if (tokens_[at] != ",") {
        tokens_.fail(at, "there are no pointers to pipes, arrays of them, or functions that return them");
      }
    }
  }

  /// Takes the qualifiers and `pipe` out of `span`, and gives what it declares and where its name is.
  std::pair<PipeType, std::optional<std::size_t>> read_pipe_type(Span span) {
    std::optional<bool> writes;
    std::vector<std::size_t> words = strip_qualifiers(span, writes);
    std::optional<std::size_t> name_at;
    if (words.size() > 1 && is_identifier(tokens_[words.back()]) && !is_type_word(tokens_[words.back()]) &&
        !is_tag(tokens_[words[words.size() - 2]])) {
      name_at = words.back();
      words.pop_back();
    }
    if (words.empty()) tokens_.fail(span.begin, "this pipe has no packet type");

    PipeType type;
    for (const std::size_t word : words) {
      for (std::size_t at = word; at < tokens_.after(word); ++at) {
        type.spelling.append(type.spelling.empty() ? "" : " ").append(tokens_[at]);
      }
    }
    if (type.spelling == "void") tokens_.fail(words[0], "a pipe's packets cannot be void");
    type.packet = type.spelling;
    if (const auto known = typedefs_.find(type.spelling); known != typedefs_.end()) {
      if (known->second.writes && writes == false)
        tokens_.fail(span.begin, "a pipe has only one access qualifier");
      tokens_.edit(words[0]) = type.spelling = packet_alias(type.spelling);
      type.packet = known->second.packet;
      type.writes = known->second.writes;
    }
    type.writes = writes.value_or(type.writes);
    return {type, name_at};
  }

  /// Gives the tokens that are left, a bracket standing for all that is in it.
  std::vector<std::size_t> strip_qualifiers(Span span, std::optional<bool>& writes) {
    std::vector<std::size_t> words;
    for (std::size_t at = span.begin; at < span.end; at = tokens_.after(at)) {
      const std::string_view word = tokens_[at];
      understood_[at] = true;
      if (word.ends_with("_only") && is_qualifier(word)) {
        if (writes == word.ends_with("read_only")) tokens_.fail(at, "a pipe has only one access qualifier");
        writes = word.ends_with("write_only");
      }
      if (is_attribute(word)) {
        ++at;
      } else if (is_one_of(word, {"read_write", "__read_write"})) {
        tokens_.fail(at, "a pipe is read_only or write_only, and cannot be read_write");
      } else if (word == "pipe" || is_qualifier(word)) {
        if (word != "typedef") tokens_.edit(at).clear();
      } else if (is_identifier(word) || word == "{" || (word == "(" && is_typeof(tokens_[at - 1]))) {
        words.push_back(at);
      } else {
        tokens_.fail(at,
                     "a packet cannot be a pointer, and there are no pointers to pipes or arrays of them");
      }
    }
    return words;
  }

  /// Typedefs and prototypes may also stand in a function's body. Nothing else may name a pipe type.
  void refuse_other_pipes(Span span) {
    std::size_t statement = span.begin;
    std::size_t read_to = span.begin;
    for (std::size_t at = span.begin; at < span.end; ++at) {
      if (is_one_of(tokens_[at], {";", "{", "}"})) statement = at + 1;
      if (understood_[at] || !is_pipe_type(at)) continue;
      const bool as_type = is_identifier(tokens_[at + 1]) && !is_attribute(tokens_[at + 1]);
      if (!as_type && tokens_[at] != "pipe") continue;
      if (statement > read_to && tokens_[statement] != "return") {
        const std::size_t count = functions_.size();
        read_to = declaration(statement, span.end);
        if (functions_.size() > count && functions_.back().body) understood_[at] = false;
      }
      if (!understood_[at]) tokens_.fail(at, "a pipe can only be a parameter of a named function");
    }
  }

  Tokens& tokens_;
  std::vector<bool> understood_;
  std::map<std::string, PipeType, std::less<>> typedefs_;
  std::set<std::string_view> reserve_id_aliases_;
  std::vector<Function> functions_;
};

}  // namespace

bool is_attribute(std::string_view word) {
  return is_one_of(word, {"__attribute__", "__attribute", "kernel_exec", "__kernel_exec", "_Static_assert"});
}

bool is_typeof(std::string_view word) {
  return is_one_of(word, {"typeof", "__typeof", "__typeof__"});
}

bool is_tag(std::string_view word) {
  return is_one_of(word, {"struct", "union", "enum"});
}

bool is_size_operator(std::string_view word) {
  return is_one_of(word, {"sizeof", "_Alignof", "__alignof", "__alignof__"});
}

bool is_kernel_keyword(std::string_view word) {
  return is_one_of(word, {"kernel", "__kernel", "kernel_exec", "__kernel_exec"});
}

bool declares_pipes(const Reply& reply) {
  const std::vector<Token>& tokens = reply.tokens;
  for (std::size_t at = 0; at + 2 < tokens.size(); ++at) {
    if (tokens[at].text != "pipe" || (at > 0 && is_tag(tokens[at - 1].text))) continue;
    const std::string& next = tokens[at + 1].text;
    if (at > 0 && is_one_of(tokens[at - 1].text, {"read_only", "__read_only", "write_only", "__write_only"}))
      return true;
    if (!is_identifier(next) || is_attribute(next)) continue;
    // Were `pipe` a type's name, the next word would be the last of its declaration.
    if (is_identifier(tokens[at + 2].text) && !is_attribute(tokens[at + 2].text)) return true;
  }
  return false;
}

std::vector<Function> outline(Tokens& tokens) {
  return Outliner{tokens}.run();
}

}  // namespace forebay::pipes
