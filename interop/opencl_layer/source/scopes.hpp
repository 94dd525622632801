#pragma once

#include <map>

#include "source/call_graph.hpp"

namespace forebay::pipes {

/// By the index of the token.
using PipeMentions = std::map<std::size_t, const PipeDeclaration*>;

/// Where the body of `function` has the name of one of its pipes, outside the scope of any declaration that
/// hides it.
///
/// Telling `n * p;` or `f(*p);` from a declaration takes types. Neither is a valid expression if `p` is a
/// pipe, so both count as declarations. If that is wrong, the device's compiler refuses them.
[[nodiscard]] PipeMentions find_mentions(const Tokens& tokens, const Function& function,
                                         const CallGraph& graph);

}  // namespace forebay::pipes
