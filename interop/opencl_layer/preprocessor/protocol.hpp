#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

// forebay-preprocess reads a `Request` from its standard input, and writes a `Reply` to its standard output.
namespace forebay::pipes {

// docs/opencl-pipes.md states these.
inline constexpr std::size_t max_source_bytes = std::size_t{16}
                                                << 20;  ///< a file counts each time it is read
inline constexpr std::size_t max_include_depth = 64;
inline constexpr std::size_t max_tokens = 2'000'000;
inline constexpr std::size_t max_expansions = 1'000'000;
inline constexpr std::size_t max_argument_token_bytes = std::size_t{1} << 20;
inline constexpr std::size_t max_output_bytes = std::size_t{64} << 20;
inline constexpr std::size_t max_memory_bytes = std::size_t{1} << 30;
inline constexpr unsigned max_cpu_seconds = 20;

/// What messages call the text that was given to `clCreateProgramWithSource`.
inline constexpr const char* main_file_name = "<source>";

/// The exit status when there is no reply.
enum class Exhausted { stack = 10, memory, time };

struct Header {
  std::string name;
  std::string text;

  static auto fields(auto& self) { return std::tie(self.name, self.text); }
};

struct Request {
  std::string source;
  std::string predefines;       ///< directives that come before the source
  std::vector<Header> headers;  ///< those of `clCompileProgram`, which are found before any folder's
  std::vector<std::string> folders;
  bool hides_warnings = false;
  bool fails_on_warnings = false;

  static auto fields(auto& self) {
    return std::tie(self.source, self.predefines, self.headers, self.folders, self.hides_warnings,
                    self.fails_on_warnings);
  }
};

struct Token {
  std::string text;
  std::string directives;  ///< whole lines, such as pragmas, that came just before it
  std::uint32_t file = 0;
  std::uint32_t line = 0;
  std::uint32_t column = 0;

  static auto fields(auto& self) {
    return std::tie(self.text, self.directives, self.file, self.line, self.column);
  }
};

struct Reply {
  std::vector<Token> tokens;  ///< the last one is empty, and marks the end
  std::vector<std::string> files;
  std::vector<std::string> names;  ///< every identifier, those in skipped lines and pasted ones too
  std::string log;
  bool failed = false;
  bool gave_up = false;          ///< it met a limit, and there are no tokens
  bool tests_macros = false;     ///< a conditional, # or ## was evaluated
  bool skipped_include = false;  ///< a conditional left an #include out

  static auto fields(auto& self) {
    return std::tie(self.tokens, self.files, self.names, self.log, self.failed, self.gave_up,
                    self.tests_macros, self.skipped_include);
  }
};

}  // namespace forebay::pipes
