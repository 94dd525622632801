#include "source/rewrite.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "source/built_ins.hpp"
#include "source/calls.hpp"

namespace forebay::pipes {
namespace {

/// As `clGetKernelArgInfo` spells it.
std::string reported_type(const std::string& type) {
  if (type == "unsigned") return "uint";
  constexpr std::string_view sign = "unsigned ";
  const std::string_view rest =
      std::string_view{type}.substr(type.starts_with(sign) ? sign.size() : type.size());
  return is_one_of(rest, {"char", "short", "int", "long"}) ? "u" + std::string{rest} : type;
}

/// 0 for any type but a built-in scalar or vector.
std::uint32_t built_in_size(std::string_view type) {
  using Entry = std::pair<std::string_view, std::uint32_t>;
  static constexpr auto scalars = std::to_array<Entry>({{"char", 1},
                                                        {"uchar", 1},
                                                        {"short", 2},
                                                        {"ushort", 2},
                                                        {"half", 2},
                                                        {"int", 4},
                                                        {"uint", 4},
                                                        {"float", 4},
                                                        {"long", 8},
                                                        {"ulong", 8},
                                                        {"double", 8}});
  static constexpr auto widths =
      std::to_array<Entry>({{"", 1}, {"2", 2}, {"3", 4}, {"4", 4}, {"8", 8}, {"16", 16}});
  for (const auto& [scalar, size] : scalars) {
    for (const auto& [suffix, width] : widths) {
      if (type.starts_with(scalar) && type.substr(scalar.size()) == suffix) return size * width;
    }
  }
  return 0;
}

PipeKernel describe(const Function& kernel, const Callee& callee) {
  PipeKernel described{kernel.name, {}, callee.may_watch};
  for (const PipeDeclaration& pipe : kernel.pipes) {
    const std::string type = reported_type(pipe.type.packet);
    described.pipes.push_back(
        {pipe.index, pipe.name, type, pipe.type.spelling, built_in_size(type), pipe.type.writes});
  }
  return described;
}

void add_word_parameter(Tokens& tokens, const Function& function) {
  tokens.edit(tokens.after(function.name_at + 1) - 1)
      .insert(0, std::string{", __local ulong* "} + broadcast_word);
}

std::string word_declaration(bool used) {
  const std::string name = std::string{broadcast_word} + (used ? "[1]" : "") + " __attribute__((unused))";
  return used ? "__local ulong " + name + ";" : "__local ulong* " + name + " = 0;";
}

/// A pipe is now a pointer, to which the device's compiler would apply any operator. So the parameter and its
/// proper uses have another name, and the old one is given to a variable that cannot be used.
void open_body(Tokens& tokens, const Function& function, std::string declarations) {
  if (!function.body) return;
  for (const PipeDeclaration& pipe : function.pipes) {
    if (pipe.name.empty()) continue;
    declarations +=
        " int " + pipe.name +
        R"( __attribute__((unused, unavailable("a pipe can only be passed to a pipe parameter")));)";
  }
  tokens.declare_first(function.body->begin, declarations);
}

/// Prints the kernel again, as an ordinary function. The kernel's own text must be printed already.
void print_twin(Tokens& tokens, const Function& kernel, std::string& out) {
  const std::size_t end = kernel.body ? kernel.body->begin : kernel.whole.end;
  for (std::size_t at = kernel.whole.begin; at < end; at = tokens.after(at)) {
    const bool attribute = is_attribute(tokens[at]);
    if (!attribute && !is_kernel_keyword(tokens[at])) continue;
    for (std::size_t i = at; i < std::min(end, attribute ? tokens.after(at + 1) : at + 1); ++i)
      tokens.edit(i).clear();
  }
  tokens.edit(kernel.name_at) = twin_name(kernel.name);
  add_word_parameter(tokens, kernel);
  open_body(tokens, kernel, "");
  tokens.print(kernel.whole, out);
}

std::string print_with_twins(Tokens& tokens, const std::vector<Function>& functions, const CallGraph& graph) {
  std::string out;
  std::size_t printed = 0;
  for (const Function& function : functions) {
    if (function.whole.begin < printed || !has_twin(graph.find(function.name)->second)) continue;
    tokens.print({printed, function.whole.end}, out);
    printed = function.whole.end;
    print_twin(tokens, function, out);
  }
  tokens.print({printed, tokens.size()}, out);
  return out;
}

}  // namespace

Rewritten rewrite(const Reply& reply, bool has_sub_groups) {
  Tokens tokens{reply};
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    if (is_reservation_word(tokens[at])) tokens.edit(at).insert(0, prefix);
  }
  const std::vector<Function> functions = outline(tokens);
  const CallGraph graph = call_graph(tokens, functions);

  Rewritten result;
  for (const Function& function : functions) {
    rewrite_calls(tokens, function, graph, has_sub_groups);
    if (function.pipes.empty()) continue;
    const Callee& callee = graph.find(function.name)->second;
    if (!function.is_kernel && !callee.with_pipes->is_kernel) {
      add_word_parameter(tokens, function);
      open_body(tokens, function, "");
    } else if (function.body) {
      open_body(tokens, function, word_declaration(callee.broadcasts));
      result.kernels.push_back(describe(function, callee));
    }
  }
  result.text = print_with_twins(tokens, functions, graph);
  return result;
}

}  // namespace forebay::pipes
