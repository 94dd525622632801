#include "source/calls.hpp"

#include <set>

#include "source/built_ins.hpp"

namespace forebay::pipes {
namespace {

/// Each use of a type's name is a copy of it.
constexpr std::size_t longest_checked_type = 256;

std::string access_of(bool writes) {
  return writes ? "write_only" : "read_only";
}

/// Of a type, a function or a variable, as against a keyword that an expression follows.
bool is_name(std::string_view word) {
  return is_identifier(word) && !is_one_of(word, {"return", "else", "do", "if", "while", "switch"});
}

class CallRewriter {
 public:
  CallRewriter(Tokens& tokens, const Function& function, const CallGraph& graph, bool has_sub_groups)
      : tokens_{tokens}, graph_{graph}, has_sub_groups_{has_sub_groups} {
    for (const PipeDeclaration& pipe : function.pipes) {
      if (!pipe.name.empty()) pipes_[pipe.name] = &pipe;
    }
  }

  void run(Span body) {
    for (std::size_t at = body.begin; at < body.end; ++at) {
      const std::string_view word = tokens_[at];
      if (!is_identifier(word) || is_one_of(tokens_[at - 1], {".", "->"})) continue;
      if (pipes_.contains(word)) {
        check_use(at);
      } else if (tokens_[at + 1] != "(") {
        continue;
      } else if (const auto callee = graph_.find(word); callee != graph_.end()) {
        call_function(at, callee->second);
      } else if (const BuiltIn* const built_in = find_built_in(word)) {
        call_built_in(at, *built_in);
      } else if (word == "enqueue_kernel" && !pipes_.empty()) {
        tokens_.fail(at, "enqueue_kernel is not supported in a function that takes a pipe");
      }
    }
  }

 private:
  /// The pipe that an argument names, perhaps in parentheses.
  [[nodiscard]] const PipeDeclaration* pipe_in(Span span) const {
    while (tokens_[span.begin] == "(" && tokens_.after(span.begin) == span.end) {
      span = {span.begin + 1, span.end - 1};
    }
    const auto found = span.end == span.begin + 1 ? pipes_.find(tokens_[span.begin]) : pipes_.end();
    return found != pipes_.end() ? found->second : nullptr;
  }

  /// Takes in the parentheses around `span`, but for those of a call.
  [[nodiscard]] Span with_parentheses(Span span) const {
    while (tokens_[span.begin - 1] == "(" && tokens_[span.end] == ")" && !is_name(tokens_[span.begin - 2])) {
      span = {span.begin - 1, span.end + 1};
    }
    return span;
  }

  /// Whether what comes before `at` could be a type and the start of a declarator.
  [[nodiscard]] bool may_be_declared(std::size_t at) const {
    while (is_one_of(tokens_[at - 1], {"*", "("})) --at;
    const std::string_view before = tokens_[at - 1];
    return is_one_of(before, {",", "}"}) || is_name(before);
  }

  /// A pipe is a pointer after the rewrite, so the device's compiler would let operators through. Telling a
  /// declaration that hides the name from an expression takes types; where in doubt, nothing is refused.
  void check_use(std::size_t at) {
    const Span use = with_parentheses({at, at + 1});
    const std::string_view before = tokens_[use.begin - 1];
    const std::string_view next = tokens_[use.end];
    const bool is_argument = is_one_of(before, {"(", ","}) && is_one_of(next, {")", ","});
    const bool is_discarded =
        before == ")" && tokens_[use.begin - 2] == "void" && is_one_of(next, {";", ",", ")"});
    if (is_argument || is_discarded || is_one_of(before, {"sizeof", "goto"}) || next == ":") return;

    if (may_be_declared(use.begin)) hidden_.insert(tokens_[at]);
    if (!hidden_.contains(tokens_[at])) {
      tokens_.fail(at, "the pipe '" + std::string{tokens_[at]} + "' can only be passed to a function");
    }
  }

  void check_end(std::size_t call, Span argument, const PipeDeclaration& pipe, bool writes) const {
    if (pipe.type.writes == writes) return;
    tokens_.fail(argument.begin, std::string{tokens_[call]} + " needs a " + access_of(writes) +
                                     " pipe, but '" + pipe.name + "' is " + access_of(pipe.type.writes));
  }

  void call_built_in(std::size_t at, const BuiltIn& built_in) {
    const std::string name{built_in.name};
    const std::vector<Span> arguments = tokens_.items(at + 1);
    const bool indexed = built_in.has_indexed_form && arguments.size() == built_in.arguments + 2;
    if (arguments.size() != built_in.arguments && !indexed) {
      tokens_.fail(at, name + " takes " + std::to_string(built_in.arguments) +
                           (built_in.has_indexed_form ? " or 4" : "") + " argument(s)");
    }
    const PipeDeclaration* const pipe = pipe_in(arguments[0]);
    if (pipe == nullptr)
      tokens_.fail(arguments[0].begin, "the first argument of " + name + " must be a pipe");
    if (built_in.end != BuiltIn::End::either) {
      check_end(at, arguments[0], *pipe, built_in.end == BuiltIn::End::write);
    }
    if (name.starts_with("sub_group") && !has_sub_groups_) {
      tokens_.fail(at, name + " needs sub-groups, which this device does not have");
    }
    // It becomes a macro, which would split an argument at a comma between braces.
    tokens_.edit(at) = std::string{prefix} + name + (indexed ? "_at" : "");
    for (const Span argument : arguments) {
      tokens_.edit(argument.begin - 1) += "(";
      tokens_.edit(argument.end).insert(0, ")");
    }
  }

  void call_function(std::size_t at, const Callee& callee) {
    const std::vector<Span> arguments = tokens_.items(at + 1);
    const PipeDeclaration* passed = nullptr;
    for (const Span argument : arguments) {
      const PipeDeclaration* const pipe = pipe_in(argument);
      if (pipe != nullptr && (passed == nullptr || hidden_.contains(passed->name))) passed = pipe;
    }
    if (passed == nullptr) {
      const bool may_be_prototype = is_identifier(tokens_[at - 1]) || tokens_[at - 1] == "*";
      if (callee.with_pipes == nullptr || callee.is_overloaded || may_be_prototype) return;
    }
    if (callee.with_pipes == nullptr) {
      if (hidden_.contains(passed->name)) return;
      tokens_.fail(at, std::string{tokens_[at]} + " takes no pipe, but is given '" + passed->name + "'");
    }
    if (!callee.is_overloaded) check_arguments(at, arguments, *callee.with_pipes);
    if (has_twin(callee)) tokens_.edit(at) = twin_name(callee.with_pipes->name);
    if (has_twin(callee) || !callee.with_pipes->is_kernel) {
      tokens_.edit(arguments.back().end).insert(0, std::string{", "} + broadcast_word);
    }
  }

  void check_arguments(std::size_t at, const std::vector<Span>& arguments, const Function& callee) {
    for (const PipeDeclaration& wanted : callee.pipes) {
      const PipeDeclaration* const pipe =
          wanted.index < arguments.size() ? pipe_in(arguments[wanted.index]) : nullptr;
      if (pipe == nullptr) {
        tokens_.fail(
            at, "argument " + std::to_string(wanted.index + 1) + " of " + callee.name + " must be a pipe");
      }
      const Span argument = arguments[wanted.index];
      check_end(at, argument, *pipe, wanted.type.writes);
      if (wanted.type.spelling.size() > longest_checked_type || wanted.type.packet == pipe->type.packet)
        continue;
      // Two names may mean one type, which only the device's compiler can tell.
      tokens_.edit(argument.begin).insert(0, std::string{prefix} + "pipe_of(" + wanted.type.spelling + ", ");
      tokens_.edit(argument.end - 1) += ")";
    }
  }

  Tokens& tokens_;
  const CallGraph& graph_;
  bool has_sub_groups_;
  std::map<std::string_view, const PipeDeclaration*> pipes_;
  std::set<std::string_view> hidden_;
};

}  // namespace

bool has_twin(const Callee& callee) {
  return callee.with_pipes != nullptr && callee.with_pipes->is_kernel && callee.is_called &&
         callee.is_defined && callee.broadcasts && !callee.has_local_variables;
}

std::string twin_name(const std::string& kernel) {
  return std::string{prefix} + "called_" + kernel;
}

void rewrite_calls(Tokens& tokens, const Function& function, const CallGraph& graph, bool has_sub_groups) {
  if (function.body) CallRewriter{tokens, function, graph, has_sub_groups}.run(*function.body);
}

}  // namespace forebay::pipes
