#pragma once

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <string>

#include "cli/scratch.hpp"

namespace forebay::cli {

/// Writes a trace in our format, one microsecond a row.
class TraceText {
 public:
  static constexpr std::uint64_t mib = 1 << 20;

  explicit TraceText(const std::string& limit = "", const std::string& allocator = "device") {
    text_ += "pool,cuda:0," + limit + ",,0,,0," + allocator + "\n";
  }

  /// Returns the block's id.
  std::string allocate(std::uint64_t bytes, const std::string& label = "", const std::string& op = "alloc") {
    std::string id = "b" + std::to_string(++blocks_);
    row(op, id, std::to_string(bytes), label);
    return id;
  }
  void hold(std::uint64_t bytes, const std::string& label = "") { allocate(bytes, label, "held"); }
  void free(const std::string& id) { row("free", id, "", ""); }
  void reserve(std::uint64_t bytes) { row("reserved", "", std::to_string(bytes), ""); }
  void fail(std::uint64_t bytes, const std::string& label = "") {
    row("fail", "", std::to_string(bytes), label);
  }
  void step() { row("step", "", "", ""); }

  void row(const std::string& op, const std::string& id, const std::string& size, const std::string& label) {
    std::string cell = label.empty() ? "" : "'";
    for (const char byte : label) cell.append(byte == '"' ? 2 : 1, byte);
    text_ += op + "," + id + "," + size + ",0," + std::to_string(1000 * rows_++) + ",1,0,\"" + cell + "\"\n";
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_ = "op,id,size,stream,time,thread,pool,label\nversion,1,,,,,,\n";
  std::size_t blocks_ = 0;
  std::size_t rows_ = 0;
};

class Report : public testing::Test, public Scratch {
 public:
  using Json = nlohmann::json;
  static constexpr std::uint64_t mib = TraceText::mib;

  [[nodiscard]] std::string output(const std::string& line) const {
    const Outcome outcome = run(line);
    EXPECT_EQ(outcome.status, 0) << line << "\n" << outcome.err;
    return outcome.out;
  }

  /// The trace is left in t.csv.
  [[nodiscard]] Json figures(const TraceText& trace, const std::string& flags = "--no-fit") const {
    write("t.csv", trace.text());
    return Json::parse(output("forebay report t.csv --json " + flags));
  }

  /// The sentences of the finding of that kind; empty if there is none.
  static std::string words(const Json& figures, const std::string& kind) {
    std::string text;
    for (const Json& finding : figures.at("findings")) {
      if (finding.at("kind") != kind) continue;
      text += finding.at("headline").get<std::string>() + ".";
      for (const Json& detail : finding.at("details")) text += " " + detail.get<std::string>();
    }
    return text;
  }
};

}  // namespace forebay::cli
