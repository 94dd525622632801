#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dry_run.hpp"

namespace forebay::cli {

struct RunRequest {
  bool hip = false;
  bool pipes = false;
  bool kokkos = false;
  std::optional<std::string> trace;
  DryRunRequest dry;
  std::vector<std::string> command;
};

/// Replaces this process with the command, which then loads Forebay's libraries in place of a vendor's or
/// as a Kokkos tool, or with a dry run of it.
/// Throws `BadInput` if none was chosen, one is not installed or does not load, or the program cannot be
/// started.
[[noreturn]] void run_program(const RunRequest& request);

}  // namespace forebay::cli
