#include "output/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "output/format.hpp"

namespace forebay::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t bar_width = 24;

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// Blanks, not an escape sequence, wipe the old line, so that any terminal will do.
void overwrite_line(std::string text) {
  text.resize(terminal_width() - 1, ' ');
  std::fputs(text_of("\r{}\r", text).c_str(), stderr);
}

}  // namespace

Progress::Progress(std::size_t stages)
    : stages_{stages},
      next_drawing_{isatty(STDERR_FILENO) == 1 ? Clock::now() + 500ms : Clock::time_point::max()} {}

Progress::~Progress() {
  if (drawn_) overwrite_line("");
}

void Progress::begin_stage(std::string title) {
  title_ = std::move(title);
  ++begun_;
  fraction_ = 0;
  update(0);
}

void Progress::update(double fraction) {
  // A stage may time several things in turn, and the bar should not run backwards.
  fraction_ = std::clamp(fraction, fraction_, 1.0);
  if (Clock::now() < next_drawing_) return;
  next_drawing_ = Clock::now() + 100ms;
  const double stages_done = static_cast<double>(begun_) - 1 + fraction_;
  const double done = std::clamp(stages_done / static_cast<double>(stages_), 0.0, 1.0);
  const std::string bar(static_cast<std::size_t>(done * bar_width), '#');
  overwrite_line(text_of("[{:<{}}] {:3.0f}%  {}", bar, bar_width, done * 100, title_));
  drawn_ = true;
}

}  // namespace forebay::cli
