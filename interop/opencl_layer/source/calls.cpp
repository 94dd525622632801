#include "source/calls.hpp"

#include "source/built_ins.hpp"
#include "source/scopes.hpp"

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
      : tokens_{tokens},
        function_{function},
        graph_{graph},
        has_sub_groups_{has_sub_groups},
        mentions_{find_mentions(tokens, function, graph)} {}

  void run(Span body) {
    for (const PipeDeclaration& pipe : function_.pipes) {
      if (!pipe.name.empty()) rename(pipe.name_at);
    }
    for (std::size_t at = body.begin; at < body.end; ++at) {
      const std::string_view word = tokens_[at];
      if (!is_identifier(word) || is_one_of(tokens_[at - 1], {".", "->"})) continue;
      if (mentions_.contains(at)) {
        if (is_value_unused(at)) rename(at);
      } else if (tokens_[at + 1] != "(") {
        continue;
      } else if (const auto callee = graph_.find(word); callee != graph_.end()) {
        call_function(at, callee->second);
      } else if (const BuiltIn* const built_in = find_built_in(word)) {
        call_built_in(at, *built_in);
      } else if (word == "enqueue_kernel" && !function_.pipes.empty()) {
        tokens_.fail(at, "enqueue_kernel is not supported in a function that takes a pipe");
      }
    }
  }

 private:
  /// The token's edit must still end with its text.
  void rename(std::size_t at) {
    std::string& text = tokens_.edit(at);
    text.insert(text.size() - tokens_[at].size(), std::string{prefix} + "parameter_");
  }

  /// Renames and gives the pipe that an argument names, perhaps in parentheses.
  const PipeDeclaration* take_pipe(Span span) {
    while (tokens_[span.begin] == "(" && tokens_.after(span.begin) == span.end) {
      span = {span.begin + 1, span.end - 1};
    }
    const auto found = span.end == span.begin + 1 ? mentions_.find(span.begin) : mentions_.end();
    if (found == mentions_.end()) return nullptr;
    rename(span.begin);
    return found->second;
  }

  /// As in `(void)p` and `sizeof(p)`.
  [[nodiscard]] bool is_value_unused(std::size_t at) const {
    Span use{at, at + 1};
    while (tokens_[use.begin - 1] == "(" && tokens_[use.end] == ")") use = {use.begin - 1, use.end + 1};
    if (is_one_of(tokens_[use.end], {"[", "->", "++", "--"})) return false;
    const std::string_view before = tokens_[use.begin - 1];
    return is_size_operator(before) ||
           (before == ")" && tokens_[use.begin - 2] == "void" && tokens_[use.begin - 3] == "(");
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
    const PipeDeclaration* const pipe = take_pipe(arguments[0]);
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
    if (callee.with_pipes == nullptr) return;
    const std::vector<Span> arguments = tokens_.items(at + 1);
    std::vector<const PipeDeclaration*> passed;
    PipeEnds ends;
    for (const Span argument : arguments) {
      const PipeDeclaration* const pipe = take_pipe(argument);
      if (pipe != nullptr) ends[passed.size()] = pipe->type.writes;
      passed.push_back(pipe);
    }
    const bool may_be_prototype = is_name(tokens_[at - 1]) || tokens_[at - 1] == "*";
    if (ends.empty() && (callee.is_overloaded || may_be_prototype)) return;
    if (!callee.is_overloaded) check_arguments(at, arguments, passed, *callee.with_pipes);
    if (!callee.overloads.contains(ends)) {
      tokens_.fail(at, "no declaration of " + callee.with_pipes->name +
                           " has pipe parameters with the places and the access of these arguments");
    }
    if (has_twin(callee)) tokens_.edit(at) = twin_name(callee.with_pipes->name);
    if (has_twin(callee) || !callee.with_pipes->is_kernel) {
      tokens_.edit(arguments.back().end).insert(0, std::string{", "} + broadcast_word);
    }
  }

  void check_arguments(std::size_t at, const std::vector<Span>& arguments,
                       const std::vector<const PipeDeclaration*>& passed, const Function& callee) {
    for (const PipeDeclaration& wanted : callee.pipes) {
      const PipeDeclaration* const pipe = wanted.index < arguments.size() ? passed[wanted.index] : nullptr;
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
  const Function& function_;
  const CallGraph& graph_;
  bool has_sub_groups_;
  PipeMentions mentions_;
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
