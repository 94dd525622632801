#pragma once

#include <string>

#include "source/call_graph.hpp"

namespace forebay::pipes {

/// A work-group's leader tells the others its reservation through local memory, which only a kernel can
/// declare. So every other function that takes a pipe takes a pointer to that memory too, under this name.
inline constexpr const char* broadcast_word = "__forebay_word";

/// PoCL gives all work-groups one copy of the local variables of a kernel that another one calls. So such
/// calls go to a twin that is an ordinary function, unless the kernel has local variables of its own.
[[nodiscard]] bool has_twin(const Callee& callee);
[[nodiscard]] std::string twin_name(const std::string& kernel);

/// Checks and edits the calls in the body of `function`. Renames its pipes, and each use of them that the
/// language allows. Throws `SourceError`.
void rewrite_calls(Tokens& tokens, const Function& function, const CallGraph& graph, bool has_sub_groups);

}  // namespace forebay::pipes
