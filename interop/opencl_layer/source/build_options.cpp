#include "source/build_options.hpp"

#include <algorithm>

namespace forebay::pipes {
namespace {

constexpr std::string_view option_blanks = " \t\r\n";

struct OptionWord {
  std::string_view written;
  std::string value;
};

/// As drivers read them: double quotes group and are dropped, and \" is a quote.
std::vector<OptionWord> option_words(std::string_view text) {
  std::vector<OptionWord> words;
  std::size_t at = 0;
  while ((at = text.find_first_not_of(option_blanks, at)) != std::string_view::npos) {
    const std::size_t start = at;
    std::string value;
    for (bool quoted = false; at < text.size(); ++at) {
      const bool blank = option_blanks.find(text[at]) != std::string_view::npos;
      if (blank && !quoted) break;
      if (text.substr(at, 2) == "\\\"") {
        value += text[++at];
      } else if (text[at] == '"') {
        quoted = !quoted;
      } else {
        value += blank ? ' ' : text[at];
      }
    }
    words.push_back({text.substr(start, at - start), std::move(value)});
  }
  return words;
}

std::string definition_of(std::string text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos) return "#define " + text + " 1\n";
  text[equals] = ' ';
  // The second newline ends the directive even if the value ends in a backslash.
  return "#define " + text + "\n\n";
}

}  // namespace

BuildOptions::BuildOptions(std::string_view text) {
  const std::vector<OptionWord> words = option_words(text);
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i].value;
    std::string operand;
    // A flag with no operand is left for the driver to refuse.
    const auto is = [&](std::string_view flag) {
      if (!word.starts_with(flag) || (word == flag && i + 1 == words.size())) return false;
      operand = word == flag ? words[++i].value : word.substr(flag.size());
      return true;
    };
    if (is("-D")) {
      predefines += definition_of(operand);
    } else if (is("-U")) {
      predefines += "#undef " + operand + "\n";
    } else if (is("-I")) {
      folders.push_back(operand);
    } else if (is("-include")) {
      predefines += "#include \"" + operand + "\"\n";
    } else if (word != "-cl-std=" && is("-cl-std=")) {
      standard = operand;
    } else {
      hides_warnings |= word == "-w";
      fails_on_warnings |= word == "-Werror";
      others.append(others.empty() ? "" : " ").append(words[i].written);
    }
  }
}

bool BuildOptions::predates_pipes() const {
  return standard.starts_with("CL1") || standard.starts_with("cl1");
}

std::string BuildOptions::for_compiler(const std::string& version) const {
  if (version.empty()) return others;
  return "-cl-std=" + version + (others.empty() ? "" : " ") + others;
}

}  // namespace forebay::pipes
