// Which file is this process's, when many are given the same name.
#include "trace/file_names.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/fork.hpp"
#include "base/options.hpp"
#include "base/text.hpp"

namespace forebay::detail {
namespace {

// Process ids repeat across the containers and machines that share a folder.
constexpr int max_namesakes = 1000;

template <class Number = unsigned>
std::optional<Number> number_in(const char* variable) {
  const char* const value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  const std::string_view digits = value != nullptr ? value : "";
  Number number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  return error == std::errc{} && end == digits.end() ? std::optional{number} : std::nullopt;
}

/// A file that was written since then is another process's of this run, and is not replaced.
timespec run_began;

[[gnu::constructor]] void note_start_of_run() {
  constexpr std::int64_t second = 1'000'000'000;
  clock_gettime(CLOCK_REALTIME, &run_began);
  // `forebay run` sets it, since its command may run several programs in turn.
  if (const auto given = number_in<std::int64_t>("FOREBAY_RUN_BEGAN"))
    run_began = {*given / second, *given % second};
}

struct Rank {
  unsigned index{};
  unsigned count{};  ///< 0 if the launcher does not say.
};

/// Nothing for a lone process.
std::optional<Rank> own_rank() {
  // The innermost launcher first: torchrun often runs under Slurm.
  constexpr std::array<std::pair<const char*, const char*>, 4> launchers{{
      {"RANK", "WORLD_SIZE"},
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"PMI_RANK", "PMI_SIZE"},
      {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
  }};
  for (const auto& [rank_variable, count_variable] : launchers) {
    const std::optional<unsigned> rank = number_in(rank_variable);
    const unsigned count = number_in(count_variable).value_or(0);
    if (rank && (*rank != 0 || count > 1)) return Rank{*rank, count};
  }
  return std::nullopt;
}

std::string rank_suffix() {
  const std::optional<Rank> rank = own_rank();
  return rank ? text(".rank{}", rank->index) : std::string{};
}

std::string with_suffix(const std::string& path, std::string_view suffix) {
  const std::filesystem::path whole{path};
  return (whole.parent_path() / whole.stem()).string().append(suffix) + whole.extension().string();
}

bool names_a_stream(const std::string& path) noexcept {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && is_stream(status);
}

Output output_of_process(std::string path, OutputKind kind) {
  return {.path = std::move(path), .kind = kind, .force = process_options().trace_force};
}

}  // namespace

std::string absolute_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute.string();
}

std::unique_ptr<OutputFile> claim_file(const std::string& path, OutputKind kind) {
  const auto claim = [&](const std::string& name) {
    return std::make_unique<OutputFile>(output_of_process(name, kind), run_began);
  };
  if (names_a_stream(path)) {
    // It can take no suffix, and two processes' rows must not mix in it.
    if (fork_depth() != 0)
      throw OutputRefused{OutputRefused::Reason::taken, "it is busy with the parent's rows"};
    return claim(path);
  }
  if (std::filesystem::is_directory(path))
    throw std::system_error{make_error_code(std::errc::is_a_directory)};
  const std::string rank = rank_suffix();
  for (int attempt = fork_depth() == 0 ? 0 : 1;; ++attempt) {
    const std::string process = attempt == 0 ? "" : text(".pid{}", getpid());
    try {
      return claim(with_suffix(path, rank + process + (attempt > 1 ? text("-{}", attempt) : "")));
    } catch (const OutputRefused& refusal) {
      // The user did not choose a name with the process's id in it, so another name will do.
      const bool go_on = attempt != 0 || refusal.reason() == OutputRefused::Reason::taken;
      if (go_on && attempt != max_namesakes) continue;
      if (rank.empty()) throw;
      throw OutputRefused{refusal.reason(),
                          text("this rank's file is '{}', and {}", with_suffix(path, rank), refusal.what())};
    }
  }
}

unsigned rank_count() {
  return own_rank().value_or(Rank{}).count;
}

std::string path_of_rank(const std::string& path) {
  return names_a_stream(path) ? path : with_suffix(path, rank_suffix());
}

void check_claim(const std::string& path, OutputKind kind) {
  check_output(output_of_process(path_of_rank(path), kind));
}

}  // namespace forebay::detail
