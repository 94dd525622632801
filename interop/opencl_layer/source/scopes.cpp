#include "source/scopes.hpp"

#include <algorithm>
#include <set>

#include "source/built_ins.hpp"

namespace forebay::pipes {
namespace {

bool is_closer(std::string_view word) {
  return is_one_of(word, {")", "]", "}"});
}

/// Nothing here recurses, since source may nest to any depth.
class Scopes {
 public:
  Scopes(const Tokens& tokens, const Function& function, const CallGraph& graph)
      : tokens_{tokens},
        graph_{graph},
        body_{function.body.value_or(Span{})},
        ends_(body_.end - body_.begin) {
    for (const PipeDeclaration& pipe : function.pipes) {
      if (!pipe.name.empty()) names_[pipe.name].pipe = &pipe;
    }
    for (std::size_t at = body_.end; at-- > body_.begin;) ends_[at - body_.begin] = find_ends(at);
  }

  PipeMentions run() {
    PipeMentions mentions;
    for (std::size_t at = body_.begin; at < body_.end; ++at) {
      while (!blocks_.empty() && blocks_.back() <= at) blocks_.pop_back();
      find_declarations(at);
      const auto name = names_.find(tokens_[at]);
      if (name == names_.end() || is_one_of(tokens_[at - 1], {".", "->"})) continue;
      std::size_t& hidden_until = name->second.hidden_until;
      if (const auto scope = scope_ends_.find(at); scope != scope_ends_.end())
        hidden_until = std::max(hidden_until, scope->second);
      if (at >= hidden_until) mentions[at] = name->second.pipe;
    }
    return mentions;
  }

 private:
  struct Name {
    const PipeDeclaration* pipe = nullptr;
    std::size_t hidden_until = 0;
  };

  /// What follows a token within its brackets. Each is an index past the end, or that of the closing bracket.
  struct Ends {
    std::size_t colon;
    std::size_t semicolon;
    std::size_t statement;  ///< if one starts at the token
  };

  [[nodiscard]] Ends ends(std::size_t at) const {
    return at < body_.end ? ends_[at - body_.begin] : Ends{body_.end, body_.end, body_.end};
  }

  /// Needs those of the later tokens.
  [[nodiscard]] Ends find_ends(std::size_t at) const {
    const std::string_view word = tokens_[at];
    if (is_closer(word)) return {at, at, at};
    Ends found = ends(tokens_.after(at));
    if (word == ":") found.colon = at + 1;
    if (word == ";") found.semicolon = at + 1;
    found.statement = found.semicolon;
    if (word == "{") {
      found.statement = tokens_.after(at);
    } else if (word == "do") {
      found.statement = ends(ends(at + 1).statement).semicolon;
    } else if (word == "case" || (is_identifier(word) && tokens_[at + 1] == ":")) {
      found.statement = ends(found.colon).statement;
    } else if (tokens_[at + 1] == "(" &&
               (is_attribute(word) || is_one_of(word, {"if", "for", "while", "switch"}))) {
      found.statement = ends(tokens_.after(at + 1)).statement;
      if (word == "if" && tokens_[found.statement] == "else")
        found.statement = ends(found.statement + 1).statement;
    }
    return found;
  }

  [[nodiscard]] std::size_t past_attributes(std::size_t at) const {
    while (is_attribute(tokens_[at]) && tokens_[at + 1] == "(") at = tokens_.after(at + 1);
    return at;
  }

  /// Notes what is declared by a construct that starts at `at`.
  void find_declarations(std::size_t at) {
    const std::string_view word = tokens_[at];
    if (is_tag(word)) {
      std::size_t open = past_attributes(at + 1);
      if (is_identifier(tokens_[open])) ++open;
      if (tokens_[open] != "{") return;
      member_lists_.insert(open);
      if (word != "enum") return;
      for (const Span item : tokens_.items(open)) declare(item.begin, blocks_.back());
    } else if (word == "{") {
      // An initialiser has no semicolon, and is no scope.
      const std::size_t end = tokens_.after(at);
      const bool has_semicolon = tokens_[ends(at + 1).semicolon - 1] == ";";
      if (at != body_.begin && (!has_semicolon || member_lists_.contains(at))) return;
      blocks_.push_back(end);
      for (std::size_t next = at + 1; next < end - 1; next = ends(next).statement)
        read_declarators({next, ends(next).statement}, end);
    } else if (word == "(" && is_identifier(tokens_[at + 1]) && !is_attribute(tokens_[at - 1])) {
      // The first clause of a loop, or the parameters of a block literal.
      const std::size_t body = past_attributes(tokens_.after(at));
      if (tokens_[at - 1] == "for" || tokens_[body] == "{")
        read_declarators({at + 1, ends(at + 1).semicolon}, ends(body).statement);
    }
  }

  void read_declarators(Span span, std::size_t scope_end) {
    for (std::size_t at = span.begin; at < span.end; at = tokens_.after(at)) {
      if (at == span.begin || is_one_of(tokens_[at - 1], {",", ":"}))
        read_declarator({at, span.end}, scope_end);
    }
  }

  /// Follows `span` for as long as it could be a type and the start of a declarator.
  void read_declarator(Span span, std::size_t scope_end) {
    for (std::size_t at = span.begin; at < span.end; ++at) {
      const std::string_view word = tokens_[at];
      if (is_attribute(word) || is_typeof(word) ||
          (tokens_[at + 1] == "(" && is_one_of(word, {"_Alignas", "_Atomic", "_BitInt"}))) {
        at = tokens_.after(at + 1) - 1;
      } else if (word == "{") {
        at = tokens_.after(at) - 1;
      } else if (names_.contains(word)) {
        const bool is_label = at == span.begin && tokens_[at + 1] == ":";
        if (!is_label && !is_tag(tokens_[at - 1])) declare(at, scope_end);
      } else if (is_identifier(word) ? starts_operands(at) || (at > span.begin && tokens_[at - 1] == "(")
                                     : !is_one_of(word, {"*", "^", "("})) {
        return;
      }
    }
  }

  /// Whether the name of a pipe can follow this word in valid code without being declared.
  [[nodiscard]] bool starts_operands(std::size_t at) const {
    const std::string_view word = tokens_[at];
    if (word == "goto" || is_size_operator(word)) return true;
    const auto callee = graph_.find(word);
    const bool takes_pipes =
        callee != graph_.end() ? callee->second.with_pipes != nullptr : find_built_in(word) != nullptr;
    return takes_pipes && tokens_[at + 1] == "(";
  }

  void declare(std::size_t at, std::size_t scope_end) {
    if (names_.contains(tokens_[at])) scope_ends_[at] = scope_end;
  }

  const Tokens& tokens_;
  const CallGraph& graph_;
  Span body_;
  std::vector<Ends> ends_;
  std::map<std::string_view, Name> names_;
  std::map<std::size_t, std::size_t> scope_ends_;  ///< for each name that is declared, by its index
  std::set<std::size_t> member_lists_;
  std::vector<std::size_t> blocks_;  ///< the ends of those that are open
};

}  // namespace

PipeMentions find_mentions(const Tokens& tokens, const Function& function, const CallGraph& graph) {
  return function.pipes.empty() ? PipeMentions{} : Scopes{tokens, function, graph}.run();
}

}  // namespace forebay::pipes
