#include "source/call_graph.hpp"

#include <algorithm>
#include <utility>

namespace forebay::pipes {
namespace {

bool same_pipes(const Function& a, const Function& b) {
  return std::equal(a.pipes.begin(), a.pipes.end(), b.pipes.begin(), b.pipes.end(),
                    [](const PipeDeclaration& x, const PipeDeclaration& y) {
                      return x.index == y.index && x.type.writes == y.type.writes &&
                             x.type.packet == y.type.packet;
                    });
}

/// `local int n;` and `int* local p;` are such variables, but `local int* p;` is not.
bool declares_local_variable(const Tokens& tokens, Span body) {
  bool local = false;
  for (std::size_t at = body.begin + 1; at < body.end; at = tokens.after(at)) {
    if (local && is_one_of(tokens[at], {";", "[", ",", "="})) return true;
    local = is_one_of(tokens[at], {"local", "__local"}) || (local && tokens[at] != "*");
  }
  return false;
}

void read_body(const Tokens& tokens, Span body, Callee& self, CallGraph& graph) {
  self.is_defined = true;
  self.has_local_variables |= declares_local_variable(tokens, body);
  for (std::size_t at = body.begin; at < body.end; ++at) {
    const std::string_view word = tokens[at];
    self.broadcasts |= is_one_of(word, {"work_group_reserve_read_pipe", "work_group_reserve_write_pipe"});
    // `do { ... } while (0)` is how macros are written, and is no loop.
    const bool repeats = word == "while" && (tokens[at + 2] != "0" || tokens[at + 3] != ")");
    const bool makes_block = word == "^" && is_one_of(tokens[at - 1], {"=", "(", ","});
    self.may_watch |= repeats || makes_block || is_one_of(word, {"for", "goto", "get_pipe_num_packets"});
    if (const auto callee = graph.find(word); callee != graph.end()) {
      callee->second.is_called = true;
      callee->second.callers.push_back(&self);
    }
  }
}

void spread_to_callers(CallGraph& graph, bool Callee::* property) {
  std::vector<Callee*> pending;
  for (auto& [name, callee] : graph) {
    if (callee.*property) pending.push_back(&callee);
  }
  while (!pending.empty()) {
    const Callee* const callee = pending.back();
    pending.pop_back();
    for (Callee* const caller : callee->callers) {
      if (!std::exchange(caller->*property, true)) pending.push_back(caller);
    }
  }
}

}  // namespace

CallGraph call_graph(const Tokens& tokens, const std::vector<Function>& functions) {
  CallGraph graph;
  for (const Function& function : functions) {
    Callee& callee = graph[function.name];
    if (callee.with_pipes == nullptr && !function.pipes.empty()) callee.with_pipes = &function;
  }
  for (const Function& function : functions) {
    Callee& callee = graph[function.name];
    callee.is_overloaded |= callee.with_pipes != nullptr && !same_pipes(*callee.with_pipes, function);
    PipeEnds ends;
    for (const PipeDeclaration& pipe : function.pipes) ends[pipe.index] = pipe.type.writes;
    callee.overloads.insert(std::move(ends));
    if (function.body) read_body(tokens, *function.body, callee, graph);
  }
  // What another unit defines could do anything.
  for (auto& [name, callee] : graph) {
    const bool elsewhere = !callee.is_defined || callee.is_overloaded;
    callee.may_watch |= elsewhere;
    callee.broadcasts |= elsewhere && callee.with_pipes != nullptr;
  }
  spread_to_callers(graph, &Callee::broadcasts);
  spread_to_callers(graph, &Callee::may_watch);
  return graph;
}

}  // namespace forebay::pipes
