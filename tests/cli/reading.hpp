#pragma once

#include <gmock/gmock.h>

#include "cli/scratch.hpp"
#include "cli/trace_checks.hpp"
#include "failure.hpp"

namespace forebay::cli {

inline std::string sample(const std::string& name) {
  return FOREBAY_SAMPLES "/" + name;
}

/// The events in short: "=500" is held, "+8@1" allocated on stream 1, "-8@0" freed, "~8@1" used, "!8" failed.
/// What the allocator reserved is left out.
inline std::string spell(const Trace& trace) {
  using enum Trace::Event::Kind;
  std::string text;
  for (const Trace::Event& event : trace.events) {
    if (event.kind == step) text += "step ";
    if (event.kind == fail) text += "!" + std::to_string(trace.failures[event.index].bytes) + " ";
    if (!event.names_block()) continue;
    text += "=+-~"[static_cast<int>(event.kind)] + std::to_string(trace.allocations[event.index].bytes);
    text += event.kind == hold ? " " : "@" + std::to_string(event.stream) + " ";
  }
  return text;
}

/// Each allocation's label, held blocks aside, with a bar after it.
inline std::string spell_labels(const Trace& trace) {
  std::string text;
  for (std::size_t i = trace.held_blocks; i < trace.allocations.size(); ++i) {
    text += trace.labels[trace.allocations[i].label] + "|";
  }
  return text;
}

class Reader : public testing::Test, public Scratch {
 public:
  static Trace load(const std::string& file, const std::string& source = "") {
    Trace trace = read_trace(file, {source});
    EXPECT_EQ(broken_promise(trace), "") << file;
    return trace;
  }

  [[nodiscard]] Trace parse(const std::string& text, const std::string& source = "") const {
    write("t.csv", text);
    return load(path("t.csv"), source);
  }

  static std::string refusal_of(const std::string& file, const std::string& source = "") {
    try {
      return "accepted as " + spell(load(file, source));
    } catch (const BadInput& error) {
      return error.what();
    }
  }

  [[nodiscard]] std::string refusal(const std::string& text) const {
    write("t.csv", text);
    return refusal_of(path("t.csv"));
  }

  /// What a shell line prints.
  [[nodiscard]] std::string made_by(const std::string& line) const {
    const Outcome outcome = run(line);
    EXPECT_EQ(outcome.status, 0) << line << "\n" << outcome.err;
    return outcome.out;
  }

  /// Python's pickle of `s`, which is the sample snapshot until `statements` change it.
  [[nodiscard]] std::string pickled(const std::string& statements, int protocol = 4) const {
    write("make.py", "import sys\nfrom make_snapshot import *\ns = snapshot()\n" + statements +
                         "\nsys.stdout.buffer.write(pickle.dumps(s, " + std::to_string(protocol) + "))");
    return made_by("PYTHONPATH='" FOREBAY_SAMPLES "' python3 -B make.py");
  }
};

}  // namespace forebay::cli
