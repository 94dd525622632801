#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "source/outline.hpp"

namespace forebay::pipes {

/// Which parameters are pipes, and whether each is written.
using PipeEnds = std::map<std::size_t, bool>;

/// What is known of the functions of one name, through all that they call.
struct Callee {
  const Function* with_pipes = nullptr;  ///< the first declaration that has pipes
  bool is_overloaded = false;            ///< with other pipes, or with none
  std::set<PipeEnds> overloads;
  bool is_defined = false;
  bool is_called = false;
  bool has_local_variables = false;
  bool broadcasts = false;  ///< it may reserve for a work-group
  bool may_watch = false;   ///< it may loop or count packets, and so notice when a commit takes effect
  std::vector<Callee*> callers;
};

using CallGraph = std::map<std::string, Callee, std::less<>>;

/// `functions` must outlive the result.
[[nodiscard]] CallGraph call_graph(const Tokens& tokens, const std::vector<Function>& functions);

}  // namespace forebay::pipes
