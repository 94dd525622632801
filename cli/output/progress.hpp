#pragma once

#include <chrono>
#include <string>

namespace forebay::cli {

/// A bar on standard error, drawn only if that is a terminal and the work has proved long.
class Progress {
 public:
  /// The work comes in `stages` parts that take an equal share of the bar.
  explicit Progress(std::size_t stages);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void begin_stage(std::string title);
  /// How much of the present stage is done, from 0 to 1.
  void update(double fraction);

 private:
  using Clock = std::chrono::steady_clock;

  std::size_t stages_;
  std::size_t begun_ = 0;
  double fraction_ = 0;
  std::string title_;
  Clock::time_point next_drawing_;
  bool drawn_ = false;
};

}  // namespace forebay::cli
