#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "trace/input.hpp"
#include "trace/trace.hpp"

namespace forebay::cli {

/// Turns a file's events, with its own names for blocks and streams, into a `Trace`. An event that
/// contradicts the earlier ones is refused at the input's present line.
class TraceBuilder {
 public:
  explicit TraceBuilder(const Input& input) : input_{input} {}

  /// An id may be used again once it is freed, as an address is. The streams "" and "0" are the default one.
  void allocate(const std::string& id, std::uint64_t bytes, const std::string& stream);
  void free(const std::string& id, std::optional<std::uint64_t> bytes, const std::string& stream);
  void step();

  [[nodiscard]] Trace finish() &&;

 private:
  std::uint16_t stream_number(const std::string& name);

  const Input& input_;
  Trace trace_;
  std::unordered_map<std::string, std::uint32_t> live_;
  std::unordered_map<std::string, std::uint16_t> streams_{{"", 0}, {"0", 0}, {"0x0", 0}};
  std::uint64_t live_bytes_ = 0;
};

}  // namespace forebay::cli
