#pragma once

#include <cstdint>
#include <vector>

#include "trace/builder.hpp"
#include "trace/frames.hpp"
#include "trace/pickle.hpp"

namespace forebay::cli {

/// Names a snapshot's call stacks. PyTorch shares stacks and frames, so each is judged once.
class SnapshotLabels {
 public:
  SnapshotLabels(const Pickle& pickle, TraceBuilder& builder)
      : pickle_{pickle},
        builder_{builder},
        worths_(pickle.values(), unjudged),
        labels_(pickle.values(), unnamed) {}

  /// The innermost frame of the user's own code or, failing that, of the next best kind.
  std::uint32_t of_stack(Pickle::Value frames);

 private:
  static constexpr std::uint8_t unjudged = UINT8_MAX;
  static constexpr std::uint32_t unnamed = UINT32_MAX;

  [[nodiscard]] Frame frame(Pickle::Value value, std::string_view line) const;
  Frame::Worth worth(Pickle::Value value);
  std::uint32_t of_frame(Pickle::Value value);

  const Pickle& pickle_;
  TraceBuilder& builder_;
  std::vector<std::uint8_t> worths_;   ///< By value.
  std::vector<std::uint32_t> labels_;  ///< By value: a stack's or a frame's.
};

}  // namespace forebay::cli
