// Any kernel source is left untouched, rewritten, or refused with a reason. Each run of the preprocessor is a
// process, so with FOREBAY_FUZZ_TOKENS set the bytes go straight to the rewriter, which is far quicker.
#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>

#include "source/tokens.hpp"
#include "source/translate.hpp"

namespace forebay::pipes {

std::string_view prelude() {
  return "";
}

namespace {

void insist_that(bool holds, const std::string& fault) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", fault.c_str());
  std::abort();
}

Macros some_macros(const std::vector<std::string>& names) {
  Macros macros;
  for (const std::string& name : names) {
    if (name.starts_with("cl_") || name.starts_with("FLT_") || name == "INT_MAX") macros[name] = "24";
  }
  return macros;
}

void fuzz_source(const std::string& text) {
  // The last line is options too.
  const BuildOptions options{"-cl-std=CL2.0 -DPACKET=int " + text.substr(text.rfind('\n') + 1)};
  const std::vector<Header> headers{
      {"ends.h", "#define OUTPUT(p) write_only pipe int p\ntypedef pipe int Input;\n"}};
  const Translation translation = translate(PREPROCESSOR, text, headers, options, {{true, some_macros}});
  insist_that((translation.outcome == Translation::Outcome::refused) == translation.source.empty() ||
                  translation.outcome == Translation::Outcome::untouched,
              "a source came with a refusal");
  if (translation.outcome != Translation::Outcome::refused) return;
  insist_that(translation.log.find("error: ") != std::string::npos, "a refusal has no reason");
  for (const char* crash : {"without a result", "cannot run"}) {
    insist_that(translation.log.find(crash) == std::string::npos, translation.log);
  }
}

/// Words and single characters. Brackets are made to pair, or few inputs would get any further.
Reply split_into_tokens(std::string_view text) {
  const auto in_word = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
  };
  Reply reply;
  reply.files = {"fuzz"};
  std::string open;
  std::uint32_t line = 1;
  const auto add = [&](std::string word) { reply.tokens.push_back({std::move(word), "", 0, line, 1}); };
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    end = std::max<std::size_t>(at + 1,
                                std::find_if_not(text.begin() + at, text.end(), in_word) - text.begin());
    const char first = text[at];
    line += first == '\n' ? 1 : 0;
    if (const auto kind = std::string_view{"([{"}.find(first); kind != std::string_view::npos)
      open += ")]}"[kind];
    if (first == ')' || first == ']' || first == '}') {
      if (open.empty()) continue;
      add({open.back()});
      open.pop_back();
    } else if (first != ' ' && first != '\n') {
      add(std::string{text.substr(at, end - at)});
    }
  }
  for (; !open.empty(); open.pop_back()) add({open.back()});
  add("");
  return reply;
}

void fuzz_tokens(std::string_view text) {
  try {
    const std::string rewritten = rewrite(split_into_tokens(text), true).text;
    insist_that(std::count(rewritten.begin(), rewritten.end(), '{') ==
                    std::count(rewritten.begin(), rewritten.end(), '}'),
                "the braces no longer pair");
  } catch (const SourceError& error) {
    insist_that(std::string_view{error.what()}.starts_with("fuzz:"), "an error has no place");
  }
}

}  // namespace
}  // namespace forebay::pipes

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const bool tokens_only = std::getenv("FOREBAY_FUZZ_TOKENS") != nullptr;
  const std::string text{reinterpret_cast<const char*>(data), size};
  tokens_only ? forebay::pipes::fuzz_tokens(text) : forebay::pipes::fuzz_source(text);
  return 0;
}
