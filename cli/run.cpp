#include "run.hpp"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "failure.hpp"
#include "install_paths.hpp"
#include "layer_check.hpp"
#include "output/format.hpp"
#include "output/words.hpp"

namespace forebay::cli {
namespace {

/// Puts `path` first in a variable that lists paths with colons between.
void prepend_path(const char* variable, const std::string& path) {
  if (path.find_first_of(":;") != std::string::npos) {
    throw BadInput{
        text_of("{} cannot hold {}; move the install to a path with no ':' or ';'", variable, path)};
  }
  // NOLINTBEGIN(concurrency-mt-unsafe): the command has one thread here
  const char* const before = std::getenv(variable);
  setenv(variable, (before != nullptr && *before != '\0' ? path + ":" + before : path).c_str(), 1);
  // NOLINTEND(concurrency-mt-unsafe)
}

void use_hip() {
  const std::string folder = interop_folder() + "/hip";
  std::error_code missing;
  if (std::filesystem::is_empty(folder, missing) || missing) {
    throw BadInput{text_of("Forebay's libamdhip64 is not in {}; build with -DFOREBAY_HIP=ON", folder)};
  }
  prepend_path("LD_LIBRARY_PATH", folder);
}

/// First in the list is nearest the driver, so that other layers see a device with pipes.
void use_pipes() {
  const std::string folder = interop_folder();
  for (const char* part : {"libforebay_pipes.so", "forebay-preprocess"}) {
    std::error_code missing;
    if (!std::filesystem::exists(folder + "/" + part, missing)) {
      throw BadInput{text_of("{} is not in {}; build with -DFOREBAY_PIPES=ON", part, folder)};
    }
  }
  const std::string layer = folder + "/libforebay_pipes.so";
  prepend_path("OPENCL_LAYERS", layer);
  require_layer_loads(layer);
}

/// The option for a recording. The path is absolute, since the program may change its directory first.
std::string trace_option(const std::string& file) {
  if (file.empty()) throw BadInput{"--trace needs the name of a file"};
  std::string option = "trace=\"";
  for (const char letter : std::filesystem::absolute(file).string())
    option.append(letter == '"' ? 2 : 1, letter);
  return option + '"';
}

// NOLINTBEGIN(concurrency-mt-unsafe): the command has one thread here

/// Of two values for one option, the later counts.
void surround_options(const std::string& before, const std::string& after) {
  const char* const given = std::getenv("FOREBAY_OPTIONS");
  std::string options;
  for (const std::string& part : {before, std::string{given != nullptr ? given : ""}, after}) {
    if (!part.empty()) options.append(options.empty() ? "" : ",").append(part);
  }
  setenv("FOREBAY_OPTIONS", options.c_str(), 1);
}

void use_kokkos() {
  const std::string tool = interop_folder() + "/libforebay_kokkos.so";
  std::error_code missing;
  if (!std::filesystem::exists(tool, missing))
    throw BadInput{text_of("{} is missing; install Forebay again", tool)};
  // Kokkos 3 reads only the second. Later releases abort if the two differ.
  for (const char* variable : {"KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"}) {
    const char* const other = std::getenv(variable);
    if (other != nullptr && *other != '\0' && other != tool) {
      throw BadInput{
          text_of("{} names {}, and Kokkos loads only one tool; unset it", variable, in_quotes(other))};
    }
    unsetenv(variable);
    prepend_path(variable, tool);
  }
  surround_options(trace_option("kokkos.csv"), "");
}

// NOLINTEND(concurrency-mt-unsafe)

[[noreturn]] void become(const std::vector<std::string>& command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(words.front(), words.data());
  throw BadInput{text_of("cannot run {}: {}", command.front(), std::generic_category().message(errno))};
}

}  // namespace

void run_program(const RunRequest& request) {
  if (request.dry.gpu) become(dry_run_command(request.dry, request.command));
  if (!(request.hip || request.pipes || request.kokkos || request.trace) || request.command.empty()) {
    throw BadInput{
        "name a library and a program, as in: forebay run --hip -- PROGRAM, forebay run --pipes -- "
        "PROGRAM, forebay run --kokkos -- PROGRAM, or forebay run --dry-gpu 24GiB -- PROGRAM\n"
        "See 'forebay run --help'."};
  }
  if (request.hip) use_hip();
  if (request.pipes) use_pipes();
  if (request.kokkos) use_kokkos();
  if (request.trace) surround_options("", trace_option(*request.trace));
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the command has one thread here
  setenv("FOREBAY_RUN_BEGAN", std::to_string(now.count()).c_str(), 1);
  become(request.command);
}

}  // namespace forebay::cli
