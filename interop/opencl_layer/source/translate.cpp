#include "source/translate.hpp"

#include <algorithm>
#include <set>

#include "source/built_ins.hpp"
#include "source/outline.hpp"
#include "source/preprocess.hpp"

namespace forebay::pipes {
namespace {

constexpr std::string_view feature_macro = "__opencl_c_pipes";

/// Each round can bring in files that the one before had skipped.
constexpr std::size_t max_rounds = max_include_depth;

[[noreturn]] void refuse(const std::string& why) {
  throw SourceError{std::string{main_file_name} + ": error: " + why + "\n"};
}

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [&](auto part) { return text.find(part) != std::string_view::npos; });
}

/// False for most programs, which are then not even preprocessed.
bool could_spell_pipes(std::string_view text) {
  return contains_any(
      text, {"pipe", "reserve_id", "RESERVE_ID", "include", "#import", "##", "%:%:", "\\\n", "\\\r", "??"});
}

/// For source of which the preprocessor could tell nothing.
bool looks_like_pipes(std::string_view text) {
  return contains_any(text, {"read_pipe", "write_pipe", "get_pipe_", "_only pipe", "(pipe ", ", pipe "});
}

bool is_pipe_word(const std::string& name) {
  return name == "pipe" || name == feature_macro || find_built_in(name) != nullptr ||
         is_reservation_word(name);
}

bool has_name(const Reply& reply, std::string_view name) {
  return std::find(reply.names.begin(), reply.names.end(), name) != reply.names.end();
}

/// The source as one device sees it.
struct Variant {
  Reply reply;
  Macros macros;
  bool uses_pipes = false;
  std::string text;
};

class Translator {
 public:
  Translator(const std::string& preprocessor, const std::string& source, const std::vector<Header>& headers,
             const BuildOptions& options)
      : preprocessor_{preprocessor},
        options_{options},
        request_{source, "", headers, options.folders, options.hides_warnings, options.fails_on_warnings} {}

  /// Asks the device's compiler whether each identifier is a macro, until preprocessing reveals no new
  /// identifier.
  Variant variant_for(const Target& target) {
    Variant variant;
    std::set<std::string> asked{"defined", "__VA_ARGS__", "__VA_OPT__"};
    for (std::size_t round = 0; round <= max_rounds; ++round) {
      variant.reply = run(variant.macros);
      std::vector<std::string> names;
      if (depends_on_device(variant.reply)) {
        for (const std::string& name : variant.reply.names) {
          const bool is_operator = name.starts_with("__has_") || name.starts_with("__is_");
          if (!is_pipe_word(name) && !is_operator && asked.insert(name).second) names.push_back(name);
        }
      }
      Macros found = names.empty() ? Macros{} : target.macros(names);
      if (found.empty()) {
        variant.uses_pipes = uses_pipes(variant.reply);
        return variant;
      }
      variant.macros.merge(found);
    }
    refuse("conditionals on the device's macros are nested more than " + std::to_string(max_rounds) +
           " deep");
  }

 private:
  Reply run(const Macros& macros) {
    std::string& lines = request_.predefines;
    lines = "#line 1 \"<device>\"\n";
    // Only once the source is seen to name it, since a program that does must be rewritten.
    if (wants_feature_) lines += "#define " + std::string{feature_macro} + " 1\n";
    for (const auto& [name, value] : macros)
      lines.append("#define ").append(name).append(" ").append(value) += '\n';
    lines += "#line 1 \"<options>\"\n" + options_.predefines;
    Reply reply = preprocess(preprocessor_, request_);
    if (wants_feature_ || !has_name(reply, feature_macro)) return reply;
    wants_feature_ = true;
    return run(macros);
  }

  [[nodiscard]] bool depends_on_device(const Reply& reply) const {
    const bool may_have_pipes = std::any_of(reply.names.begin(), reply.names.end(), is_pipe_word) ||
                                (reply.skipped_include && !options_.standard.empty());
    // The version is the one macro that the layer changes.
    return !reply.gave_up && may_have_pipes &&
           (reply.tests_macros || has_name(reply, "__OPENCL_C_VERSION__"));
  }

  [[nodiscard]] bool uses_pipes(const Reply& reply) const {
    if (reply.gave_up && reply.names.empty()) {
      return looks_like_pipes(request_.source) || looks_like_pipes(options_.predefines) ||
             std::any_of(request_.headers.begin(), request_.headers.end(),
                         [](const Header& header) { return looks_like_pipes(header.text); });
    }
    if (reply.gave_up) return std::any_of(reply.names.begin(), reply.names.end(), is_pipe_word);
    if (wants_feature_ || declares_pipes(reply)) return true;
    // Before OpenCL 2.0 these are ordinary names.
    return !options_.standard.empty() &&
           std::any_of(reply.tokens.begin(), reply.tokens.end(),
                       [](const Token& token) { return is_reservation_word(token.text); });
  }

  const std::string& preprocessor_;
  const BuildOptions& options_;
  Request request_;
  bool wants_feature_ = false;
};

/// An expression for #if that holds on the device of `variant`, as far as macros can tell devices apart.
std::string condition_for(const Variant& variant, const std::vector<Variant>& all) {
  std::set<std::string> names;
  for (const Variant& other : all) {
    for (const auto& [name, value] : other.macros) names.insert(name);
  }
  std::string condition = "1";
  for (const std::string& name : names) {
    const auto own = variant.macros.find(name);
    condition += (own == variant.macros.end() ? " && !defined " : " && defined ") + name;
    if (own != variant.macros.end() && !own->second.empty() &&
        own->second.find_first_not_of("0123456789") == std::string::npos) {
      condition += " && " + name + " + 0 == " + own->second;
    }
  }
  return condition;
}

std::string join_variants(const std::vector<Variant>& variants) {
  const auto same_text = [&](const Variant& variant) { return variant.text == variants[0].text; };
  if (std::all_of(variants.begin(), variants.end(), same_text)) return variants[0].text;
  std::map<std::string, const std::string*> texts;
  for (const Variant& variant : variants) {
    if (*texts.emplace(condition_for(variant, variants), &variant.text).first->second != variant.text) {
      refuse(
          "this source differs between the devices in a way that no #if can test; make a program for each");
    }
  }
  std::string joined;
  for (const auto& [condition, text] : texts)
    joined += (joined.empty() ? "#if " : "#elif ") + condition + "\n" + *text;
  return joined + "#endif\n";
}

void add_kernels(std::vector<PipeKernel>& kernels, std::vector<PipeKernel> more) {
  if (kernels.empty()) {
    kernels = std::move(more);
    return;
  }
  for (PipeKernel& kernel : more) {
    const auto known =
        std::find_if(kernels.begin(), kernels.end(), [&](auto& one) { return one.name == kernel.name; });
    if (known == kernels.end()) {
      kernels.push_back(std::move(kernel));
    } else {
      known->may_watch |= kernel.may_watch;
    }
  }
}

}  // namespace

Translation translate(const std::string& preprocessor, const std::string& source,
                      const std::vector<Header>& headers, const BuildOptions& options,
                      const std::vector<Target>& targets) {
  Translation result;
  if (options.predates_pipes() || source.starts_with(own_source_mark)) return result;
  if (!could_spell_pipes(source) && !could_spell_pipes(options.predefines)) return result;
  try {
    Translator translator{preprocessor, source, headers, options};
    std::vector<Variant> variants;
    variants.reserve(targets.size());
    for (const Target& target : targets) variants.push_back(translator.variant_for(target));
    if (std::none_of(variants.begin(), variants.end(), [](auto& one) { return one.uses_pipes; }))
      return result;
    if (contains_any(options.standard, {"++"}))
      refuse("pipes are not supported in C++ for OpenCL; use OpenCL C");

    for (std::size_t i = 0; i < variants.size(); ++i) {
      result.log = variants[i].reply.log;
      if (variants[i].reply.failed) throw SourceError{""};
      Rewritten rewritten = rewrite(variants[i].reply, targets[i].has_sub_groups);
      variants[i].text = std::move(rewritten.text);
      add_kernels(result.kernels, std::move(rewritten.kernels));
    }
    result.source = own_source_mark;
    if (std::all_of(targets.begin(), targets.end(), [](const Target& target) { return target.is_cpu; })) {
      result.source += "#define __forebay_on_cpu\n";
    }
    result.source.append(prelude()).append(join_variants(variants));
    result.outcome = Translation::Outcome::rewritten;
  } catch (const SourceError& error) {
    result.log += error.what();
    result.outcome = Translation::Outcome::refused;
  }
  return result;
}

}  // namespace forebay::pipes
