#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "source/tokens.hpp"

namespace forebay::pipes {

struct PipeType {
  std::string spelling;  ///< names the packet's type in the rewritten source
  std::string packet;    ///< the same, with a typedef of the pipe resolved
  bool writes = false;
};

struct PipeDeclaration {
  PipeType type;
  std::string name;  ///< empty in some prototypes
  unsigned index = 0;
  std::size_t name_at = 0;
};

/// A prototype or a definition.
struct Function {
  std::string name;
  Span whole;
  std::size_t name_at = 0;  ///< the parameters open just after it
  std::optional<Span> body;
  bool is_kernel = false;
  std::vector<PipeDeclaration> pipes;
};

[[nodiscard]] bool is_attribute(std::string_view word);
[[nodiscard]] bool is_typeof(std::string_view word);
[[nodiscard]] bool is_tag(std::string_view word);
[[nodiscard]] bool is_size_operator(std::string_view word);
[[nodiscard]] bool is_kernel_keyword(std::string_view word);

/// Whether `pipe` is used as a keyword. It may also be a name, in a program that was written for OpenCL 1.
[[nodiscard]] bool declares_pipes(const Reply& reply);

/// Lists the functions, and edits each pipe parameter into a pointer to its packets and each pipe typedef
/// into one of the packet. Throws `SourceError` for any other mention of a pipe type.
[[nodiscard]] std::vector<Function> outline(Tokens& tokens);

}  // namespace forebay::pipes
