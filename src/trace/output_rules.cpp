#include "output_rules.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>

#include "format.hpp"

namespace forebay::detail {
namespace {

constexpr std::array names_of_kinds{"a recording", "a pool's state", "a converted trace", "a report's page"};

/// Enough to tell its kind. Empty if it cannot be read.
std::string head_of_file(const std::string& path) {
  std::string head(1024, '\0');
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  const ssize_t length = read(descriptor, head.data(), head.size());
  close(descriptor);
  head.resize(length > 0 ? static_cast<std::size_t>(length) : 0);
  return head;
}

/// The time of a trace's first event shows what wrote it: it is 0 in a state dump, and empty after `convert`.
/// A recording may have no event yet.
OutputKind kind_of_trace(std::string_view rows) {
  if (rows.empty() || rows.front() == '\0') return OutputKind::recording;
  constexpr int cells_before_time = 4;
  for (int cell = 0; cell < cells_before_time; ++cell) {
    if (rows.starts_with('"')) return OutputKind::conversion;
    rows.remove_prefix(std::min(rows.find(','), rows.size()));
    if (!rows.empty()) rows.remove_prefix(1);
  }
  if (rows.empty() || rows.front() == ',') return OutputKind::conversion;
  return rows.front() == '0' ? OutputKind::state : OutputKind::recording;
}

std::optional<OutputKind> kind_of_file(const std::string& path) {
  const std::string head = head_of_file(path);
  for (const std::string_view preamble : {trace_format::preamble, trace_format::preamble_of_version_1}) {
    if (head.starts_with(preamble)) return kind_of_trace(std::string_view{head}.substr(preamble.size()));
  }
  // The command's page, and Python's for a pool with no blocks. Other HTML is somebody's own.
  const bool page = (head.starts_with("<!DOCTYPE html>") &&
                     head.find("href=\"data:,\">\n<title>Memory report") != std::string::npos) ||
                    head.starts_with("<!doctype html><title>Forebay report</title>");
  return page ? std::optional{OutputKind::page} : std::nullopt;
}

bool is_an_input(const struct stat& file, const std::vector<std::string>& inputs) {
  struct stat input{};
  if (fstat(STDIN_FILENO, &input) == 0 && same_file(input, file)) return true;
  return std::ranges::any_of(inputs, [&](const std::string& path) {
    return stat(path.c_str(), &input) == 0 && same_file(input, file);
  });
}

void require_access(const std::filesystem::path& path) {
  if (access(path.c_str(), W_OK) != 0) throw std::system_error{errno, std::generic_category()};
}

void require_same_kind(const Output& output) {
  const std::optional<OutputKind> found = kind_of_file(output.path);
  // In `-o rank*.csv` the shell makes the first trace the output, and that may be an earlier conversion.
  if (found == output.kind && output.kind != OutputKind::conversion) return;
  const auto name = [](OutputKind kind) {
    return std::string{names_of_kinds.at(static_cast<std::size_t>(kind))};
  };
  std::string why = "it exists";
  if (found) {
    why = "it holds " + name(*found);
  } else if (output.kind != OutputKind::conversion) {
    why += ", and is not " + name(output.kind);
  }
  throw OutputRefused{OutputRefused::Reason::needs_force, why};
}

}  // namespace

std::string OutputRefused::with_advice(const std::string& force) const {
  const std::string advice = reason_ == Reason::needs_force ? ", or overwrite it with " + force : "";
  return what() + ("; give another name" + advice);
}

bool is_stream(const struct stat& file) noexcept {
  return S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode) || S_ISCHR(file.st_mode);
}

int own_output_to(const struct stat& file) noexcept {
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    if (struct stat output{}; fstat(descriptor, &output) == 0 && same_file(output, file)) return descriptor;
  }
  return -1;
}

void check_output(const Output& output) {
  struct stat file{};
  if (stat(output.path.c_str(), &file) != 0) {
    if (errno != ENOENT || output.path.empty()) throw std::system_error{errno, std::generic_category()};
    return require_access(std::filesystem::absolute(output.path).parent_path());
  }
  if (S_ISDIR(file.st_mode)) throw std::system_error{EISDIR, std::generic_category()};
  require_access(output.path);
  if (is_stream(file)) return;
  if (!S_ISREG(file.st_mode)) throw OutputRefused{OutputRefused::Reason::in_use, "it is a block device"};
  if (is_an_input(file, output.inputs)) throw OutputRefused{OutputRefused::Reason::in_use, "it is an input"};
  if (file.st_size != 0 && !output.force && own_output_to(file) < 0) require_same_kind(output);
}

}  // namespace forebay::detail
