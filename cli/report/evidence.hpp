#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "report/history.hpp"

// The evidence that a file must have for each claim of the report. Only this part decides that.
namespace forebay::cli {

struct FailedRequest;

inline constexpr std::size_t min_steps_for_growth = 3;

/// For each claim, a sentence that says why the file does not support it. The sentence is empty if the file
/// does.
struct Doubts {
  std::string peak;    ///< The recorded peak is all that was live then.
  std::string waste;   ///< What was reserved beyond it was never live.
  std::string fit;     ///< A replay stands for what Forebay would do. Without this there is none.
  std::string limit;   ///< A limit that serves the replay serves the program.
  std::string growth;  ///< A rise is a leak, and not one phase of the program.
  /// With no steps, a rise is still worth a mention if the program went through its memory several times.
  bool repeats{};
};

[[nodiscard]] Doubts doubts_about(const History& history);

/// Gives the failure its cause, and the memory that the program had.
void judge(FailedRequest& failure);

}  // namespace forebay::cli
