#include "trace/snapshot_labels.hpp"

#include "trace/limits.hpp"

namespace forebay::cli {

std::uint32_t SnapshotLabels::of_stack(Pickle::Value frames) {
  if (labels_[frames] != unnamed) return labels_[frames];
  Pickle::Value best = Pickle::none;
  Frame::Worth best_worth = Frame::Worth::none;
  for (const Pickle::Value value : pickle_.items(frames)) {
    if (worth(value) <= best_worth) continue;
    best = value;
    best_worth = worth(value);
    if (best_worth == Frame::Worth::own) break;
  }
  return labels_[frames] = best == Pickle::none ? 0 : of_frame(best);
}

Frame SnapshotLabels::frame(Pickle::Value value, std::string_view line) const {
  const auto text = [&](std::string_view key) {
    return pickle_.text(pickle_.member(value, key)).substr(0, limits::foreign_label_bytes);
  };
  return {text("filename"), line, text("name")};
}

Frame::Worth SnapshotLabels::worth(Pickle::Value value) {
  if (worths_[value] == unjudged) worths_[value] = static_cast<std::uint8_t>(frame(value, "").worth());
  return static_cast<Frame::Worth>(worths_[value]);
}

std::uint32_t SnapshotLabels::of_frame(Pickle::Value value) {
  if (labels_[value] == unnamed) {
    const std::string line = std::to_string(pickle_.number(pickle_.member(value, "line")).value_or(0));
    labels_[value] = builder_.label(frame(value, line).label());
  }
  return labels_[value];
}

}  // namespace forebay::cli
