#pragma once

#include <cstdint>
#include <unordered_map>

#include "trace/builder.hpp"
#include "trace/frames.hpp"
#include "trace/pickle.hpp"

namespace forebay::cli {

/// Reads a snapshot's call stacks. PyTorch's pickle shares stacks and frames, so each is read only once.
class SnapshotStacks {
 public:
  struct Read {
    std::uint32_t stack{};
    /// The innermost frame of the user's own code or, failing that, of the next best kind.
    std::uint32_t label{};
  };

  SnapshotStacks(const Pickle& pickle, TraceBuilder& builder) : pickle_{pickle}, builder_{builder} {}

  Read read(Pickle::Value frames);

 private:
  struct KnownFrame {
    std::uint32_t number{};
    std::uint32_t label{};
    Frame::Worth worth{};
    bool generated{};
  };

  const KnownFrame& frame(Pickle::Value value);

  const Pickle& pickle_;
  TraceBuilder& builder_;
  std::unordered_map<Pickle::Value, KnownFrame> frames_;
  std::unordered_map<Pickle::Value, Read> stacks_;
};

}  // namespace forebay::cli
