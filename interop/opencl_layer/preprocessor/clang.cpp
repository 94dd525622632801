// All that includes clang's headers is in this file, since they are slow to compile.
#include <clang/Basic/Builtins.h>
#include <clang/Basic/FileManager.h>
#include <clang/Basic/TargetInfo.h>
#include <clang/Basic/TargetOptions.h>
#include <clang/Lex/HeaderSearch.h>
#include <clang/Lex/HeaderSearchOptions.h>
#include <clang/Lex/MacroArgs.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Lex/PreprocessorOptions.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Support/VirtualFileSystem.h>

#include "preprocessor/process.hpp"

namespace forebay::pipes {
namespace {

using clang::SourceLocation;
using llvm::StringRef;

constexpr const char* headers_folder = "/<headers>/";
constexpr std::size_t max_log_bytes = std::size_t{1} << 16;

/// Builds the reply, and takes clang's diagnostics.
class Output : public clang::DiagnosticConsumer {
 public:
  Reply reply;
  llvm::StringSet<> names;
  const clang::SourceManager* sources = nullptr;

  void add_token(std::string text, SourceLocation at) {
    count_bytes(text.size(), at);
    if (reply.tokens.size() > max_tokens) {
      give_up(at, "macros expand to more than " + std::to_string(max_tokens) + " tokens");
    }
    Token token = locate_next(at);
    token.text = std::move(text);
    token.directives = std::exchange(directives_, {});
    reply.tokens.push_back(std::move(token));
  }

  void add_directive(const std::string& line, SourceLocation at) {
    count_bytes(line.size(), at);
    directives_ += line + "\n";
  }

  void report_limit(SourceLocation at, const std::string& why) {
    reply.log += message(at, "error", why + ", which is the limit for programs that use pipes");
    reply.failed = true;
  }

  [[noreturn]] void give_up(SourceLocation at, const std::string& why) {
    report_limit(at, why);
    reply.gave_up = true;
    reply.tokens.clear();
    for (const StringRef name : names.keys()) reply.names.push_back(name.str());
    answer(reply);
  }

  void HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& info) override {
    using Engine = clang::DiagnosticsEngine;
    const bool first_error = level >= Engine::Error && !std::exchange(reply.failed, level >= Engine::Error);
    if (reply.log.size() > max_log_bytes && !first_error) return;
    llvm::SmallString<128> text;
    info.FormatDiagnostic(text);
    const char* const mild = level == Engine::Warning ? "warning" : "note";
    reply.log += message(info.getLocation(), level >= Engine::Error ? "error" : mild, text.str().str());
  }

 private:
  void count_bytes(std::size_t bytes, SourceLocation at) {
    bytes_ += bytes;
    if (bytes_ > max_output_bytes) {
      give_up(at, "macros expand to more than " + std::to_string(max_output_bytes >> 20) + " MiB");
    }
  }

  /// Clang finds a column on a file's last line by scanning back, and many kernels are all one line.
  Token locate_next(SourceLocation at) {
    const auto [file, offset] = sources->getDecomposedExpansionLoc(at);
    const auto [last_file, last_offset] = std::exchange(last_place_, {file, offset});
    if (file.isInvalid() || file != last_file || offset < last_offset ||
        sources->getBufferData(file).slice(last_offset, offset).find_first_of("\r\n") != StringRef::npos) {
      return locate(at);
    }
    const Token& last = reply.tokens.back();
    return {.file = last.file, .line = last.line, .column = last.column + offset - last_offset};
  }

  Token locate(SourceLocation at) {
    const clang::PresumedLoc place = at.isValid() ? sources->getPresumedLoc(at) : clang::PresumedLoc{};
    StringRef name = place.isValid() ? place.getFilename() : main_file_name;
    name.consume_front(headers_folder);
    const auto [entry, is_new] = files_.try_emplace(name, static_cast<std::uint32_t>(reply.files.size()));
    if (is_new) reply.files.push_back(name.str());
    if (place.isInvalid()) return {.file = entry->second, .line = 1, .column = 1};
    return {.file = entry->second, .line = place.getLine(), .column = place.getColumn()};
  }

  std::string message(SourceLocation at, const char* level, const std::string& text) {
    const Token place = locate(at);
    return reply.files[place.file] + ":" + std::to_string(place.line) + ":" + std::to_string(place.column) +
           ": " + level + ": " + text + "\n";
  }

  llvm::StringMap<std::uint32_t> files_;
  std::pair<clang::FileID, unsigned> last_place_;
  std::string directives_;
  std::size_t bytes_ = 0;
};

/// Passes a pragma through to the device's compiler.
class PassPragma : public clang::PragmaHandler {
 public:
  PassPragma(Output& output, std::string prefix) : output_{output}, prefix_{std::move(prefix)} {}

  void HandlePragma(clang::Preprocessor& preprocessor, clang::PragmaIntroducer introducer,
                    clang::Token& token) override {
    std::string line = "#pragma " + prefix_;
    // An extension's name is a macro too; the count of `unroll` often is one.
    const std::string first = token.is(clang::tok::eod) ? "" : preprocessor.getSpelling(token);
    const bool expands = first != "OPENCL" && first != "STDC";
    while (!token.isOneOf(clang::tok::eod, clang::tok::eof)) {
      line += " " + preprocessor.getSpelling(token);
      expands ? preprocessor.Lex(token) : preprocessor.LexUnexpandedToken(token);
    }
    output_.add_directive(line, introducer.Loc);
  }

 private:
  Output& output_;
  std::string prefix_;
};

/// Enforces the limits, and notes what the device's own macros could change.
class Watcher : public clang::PPCallbacks {
 public:
  Watcher(Output& output, clang::Preprocessor& preprocessor) : output_{output}, preprocessor_{preprocessor} {}

  void LexedFileChanged(clang::FileID file, LexedFileChangeReason reason,
                        clang::SrcMgr::CharacteristicKind /*kind*/, clang::FileID /*previous*/,
                        SourceLocation from) override {
    if (file == preprocessor_.getPredefinesFileID()) return;
    if (reason == LexedFileChangeReason::ExitFile) return;
    const clang::SourceManager& sources = preprocessor_.getSourceManager();
    std::size_t depth = 0;
    for (auto at = sources.getIncludeLoc(file); at.isValid(); ++depth) {
      at = sources.getIncludeLoc(sources.getFileID(sources.getExpansionLoc(at)));
    }
    // It goes on, to clang's own limit, since source that turns out to have no pipes is not refused.
    if (depth > max_include_depth && !std::exchange(too_deep_, true)) {
      output_.report_limit(from,
                           "#include is nested more than " + std::to_string(max_include_depth) + " deep");
    }
    const llvm::MemoryBufferRef text = sources.getBufferOrFake(file);
    bytes_ += text.getBufferSize();
    collect_names(clang::Lexer{file, text, sources, preprocessor_.getLangOpts()});
    if (bytes_ > max_source_bytes) refuse_size(from);
  }

  void InclusionDirective(SourceLocation at, const clang::Token& /*directive*/, StringRef /*name*/,
                          bool /*angled*/, clang::CharSourceRange /*range*/, clang::OptionalFileEntryRef file,
                          StringRef /*folder*/, StringRef /*path*/, const clang::Module* /*module*/,
                          bool /*imported*/, clang::SrcMgr::CharacteristicKind /*kind*/) override {
    if (file && static_cast<std::size_t>(file->getSize()) > max_output_bytes) refuse_size(at);
  }

  void MacroExpands(const clang::Token& name, const clang::MacroDefinition& macro,
                    clang::SourceRange /*range*/, const clang::MacroArgs* arguments) override {
    if (++expansions_ > max_expansions) {
      output_.give_up(name.getLocation(),
                      "macros are expanded more than " + std::to_string(max_expansions) + " times");
    }
    if (arguments != nullptr) check_lengths(*arguments, name.getLocation());
    if (output_.reply.tests_macros) return;
    for (const clang::Token& token : macro.getMacroInfo()->tokens()) {
      if (token.isOneOf(clang::tok::hash, clang::tok::hashhash)) output_.reply.tests_macros = true;
    }
  }

  void MacroUndefined(const clang::Token& name, const clang::MacroDefinition& /*macro*/,
                      const clang::MacroDirective* /*undefinition*/) override {
    // It may be one of the device's.
    output_.add_directive("#undef " + preprocessor_.getSpelling(name), name.getLocation());
  }

  void Endif(SourceLocation /*at*/, SourceLocation /*opening*/) override {
    output_.reply.tests_macros = true;
  }

  void SourceRangeSkipped(clang::SourceRange range, SourceLocation /*end*/) override {
    const StringRef text = clang::Lexer::getSourceText(clang::CharSourceRange::getCharRange(range),
                                                       *output_.sources, preprocessor_.getLangOpts());
    if (text.contains("include")) output_.reply.skipped_include = true;
  }

  void PragmaDiagnosticPush(SourceLocation at, StringRef space) override { diagnostic(at, space, "push"); }
  void PragmaDiagnosticPop(SourceLocation at, StringRef space) override { diagnostic(at, space, "pop"); }
  void PragmaDiagnostic(SourceLocation at, StringRef space, clang::diag::Severity severity,
                        StringRef option) override {
    using clang::diag::Severity;
    const char* const mild = severity == Severity::Ignored ? "ignored" : "warning";
    diagnostic(at, space, (severity >= Severity::Error ? "error" : mild) + (" \"" + option.str() + "\""));
  }

 private:
  void diagnostic(SourceLocation at, StringRef space, const std::string& words) {
    output_.add_directive("#pragma " + space.str() + " diagnostic " + words, at);
  }

  [[noreturn]] void refuse_size(SourceLocation at) {
    output_.give_up(at, "the source and what it includes are larger than " +
                            std::to_string(max_source_bytes >> 20) + " MiB");
  }

  /// Pasting can double a token with each expansion.
  void check_lengths(const clang::MacroArgs& arguments, SourceLocation at) {
    if (arguments.getNumMacroArguments() == 0) return;
    const clang::Token* token = arguments.getUnexpArgument(0);
    for (unsigned left = arguments.getNumMacroArguments(); left > 0; ++token) {
      if (token->is(clang::tok::eof)) {
        --left;
      } else if (!token->isAnnotation() && token->getLength() > max_argument_token_bytes) {
        output_.give_up(at, "a macro is given a token longer than " +
                                std::to_string(max_argument_token_bytes >> 20) + " MiB");
      }
    }
  }

  void collect_names(clang::Lexer&& lexer) {
    clang::Token token{};
    do {
      lexer.LexFromRawLexer(token);
      if (token.is(clang::tok::raw_identifier)) output_.names.insert(preprocessor_.getSpelling(token));
    } while (token.isNot(clang::tok::eof));
  }

  Output& output_;
  clang::Preprocessor& preprocessor_;
  std::size_t bytes_ = 0;
  std::size_t expansions_ = 0;
  bool too_deep_ = false;
};

/// Shows only files and folders: opening a FIFO would block, and a device has no end.
class PlainFiles : public llvm::vfs::ProxyFileSystem {
 public:
  PlainFiles() : ProxyFileSystem{llvm::vfs::getRealFileSystem()} {}

  llvm::ErrorOr<std::unique_ptr<llvm::vfs::File>> openFileForRead(const llvm::Twine& path) override {
    const auto found = status(path);
    if (found && found->isOther()) return std::make_error_code(std::errc::not_supported);
    return ProxyFileSystem::openFileForRead(path);
  }
};

llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem> file_system_of(const Request& request) {
  auto both =
      llvm::makeIntrusiveRefCnt<llvm::vfs::OverlayFileSystem>(llvm::makeIntrusiveRefCnt<PlainFiles>());
  auto headers = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
  both->pushOverlay(headers);
  for (const Header& header : request.headers) {
    const std::string path = header.name.starts_with('/') ? header.name : headers_folder + header.name;
    headers->addFile(path, 0, llvm::MemoryBuffer::getMemBufferCopy(header.text));
  }
  return both;
}

void add_folders(clang::HeaderSearch& search, const Request& request) {
  std::vector<std::string> folders{headers_folder};
  folders.insert(folders.end(), request.folders.begin(), request.folders.end());
  folders.emplace_back(".");
  for (const std::string& path : folders) {
    if (const auto folder = search.getFileMgr().getOptionalDirectoryRef(path)) {
      search.AddSearchPath({*folder, clang::SrcMgr::C_User, /*isFramework=*/false}, /*isAngled=*/true);
    }
  }
}

clang::LangOptions opencl_language(const llvm::Triple& triple) {
  clang::LangOptions language;
  std::vector<std::string> includes;
  clang::LangOptions::setLangDefaults(language, clang::Language::OpenCL, triple, includes,
                                      clang::LangStandard::lang_opencl30);
  language.Trigraphs = 1;
  return language;
}

void pass_pragmas(clang::Preprocessor& preprocessor, Output& output) {
  preprocessor.AddPragmaHandler(new PassPragma{output, ""});
  for (const char* space : {"clang", "GCC"})
    preprocessor.AddPragmaHandler(space, new PassPragma{output, space});
}

void lex_all(clang::Preprocessor& preprocessor, Output& output) {
  preprocessor.EnterMainSourceFile();
  clang::Token token{};
  for (preprocessor.Lex(token); token.isNot(clang::tok::eof); preprocessor.Lex(token)) {
    if (token.isAnnotation()) continue;
    const char* const punctuator = clang::tok::getPunctuatorSpelling(token.getKind());  // not as a digraph
    output.add_token(punctuator != nullptr ? punctuator : preprocessor.getSpelling(token),
                     token.getLocation());
  }
  output.add_token("", token.getLocation());
}

/// Runs the preprocessor. The names that it adds to its table are the pasted ones, and those of options.
void run(clang::Preprocessor& preprocessor, Output& output) {
  llvm::StringSet<>& names = output.names;
  preprocessor.addPPCallbacks(std::make_unique<Watcher>(output, preprocessor));
  pass_pragmas(preprocessor, output);

  llvm::StringSet<> known;
  for (const auto& entry : preprocessor.getIdentifierTable()) known.insert(entry.getKey());
  lex_all(preprocessor, output);
  for (const auto& entry : preprocessor.getIdentifierTable()) {
    if (!known.contains(entry.getKey())) names.insert(entry.getKey());
  }
  for (const StringRef name : names.keys()) {
    const clang::MacroInfo* const macro = preprocessor.getMacroInfo(preprocessor.getIdentifierInfo(name));
    if (macro == nullptr || !macro->isBuiltinMacro()) output.reply.names.push_back(name.str());
  }
}

}  // namespace

void preprocess_with_clang(const Request& request) {
  llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { exit_for(Exhausted::memory); });
  Output output;
  clang::DiagnosticsEngine diagnostics{llvm::makeIntrusiveRefCnt<clang::DiagnosticIDs>(),
                                       llvm::makeIntrusiveRefCnt<clang::DiagnosticOptions>(), &output,
                                       /*ShouldOwnClient=*/false};
  diagnostics.setIgnoreAllWarnings(request.hides_warnings);
  diagnostics.setWarningsAsErrors(request.fails_on_warnings);

  clang::FileManager files{{}, file_system_of(request)};
  clang::SourceManager sources{diagnostics, files};
  output.sources = &sources;
  sources.setMainFileID(
      sources.createFileID(llvm::MemoryBuffer::getMemBuffer(request.source, main_file_name)));

  const auto target_options = std::make_shared<clang::TargetOptions>();
  target_options->Triple = "spir64-unknown-unknown";
  const llvm::IntrusiveRefCntPtr<clang::TargetInfo> target{
      clang::TargetInfo::CreateTargetInfo(diagnostics, target_options)};
  const clang::LangOptions language = opencl_language(target->getTriple());
  clang::HeaderSearch search{std::make_shared<clang::HeaderSearchOptions>(), sources, diagnostics, language,
                             target.get()};
  add_folders(search, request);

  clang::TrivialModuleLoader no_modules;
  const auto options = std::make_shared<clang::PreprocessorOptions>();
  options->DisablePragmaDebugCrash = true;
  clang::Preprocessor preprocessor{options, diagnostics, language, sources, search, no_modules};
  preprocessor.Initialize(*target);
  preprocessor.getBuiltinInfo().initializeBuiltins(preprocessor.getIdentifierTable(), language);
  preprocessor.setPredefines(request.predefines);
  run(preprocessor, output);
  answer(output.reply);
}

}  // namespace forebay::pipes
