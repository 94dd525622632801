#pragma once

#include <forebay/opencl.hpp>

#include <cstddef>
#include <functional>
#include <vector>

#include "support/fixtures.hpp"
#include "support/streams.hpp"

namespace forebay::test {

using Kind = Finding::Kind;

/// Whether there has been one finding since they were last taken, of this kind, whose report has the words.
[[nodiscard]] testing::AssertionResult found(Kind kind, Words words = {});
[[nodiscard]] testing::AssertionResult found_nothing();

/// A kernel with a fault: it writes near a block, or to what was one, and Forebay does not see where.
class StrayKernel {
 public:
  /// The block is live. Under `sim.strict` the kernel reaches only the system pages of `declared`.
  StrayKernel(void* block, Range declared);

  void write(std::ptrdiff_t offset, std::size_t bytes, const Stream& stream) const;

 private:
  void* block_;
  Range declared_;
  BlockInfo info_;
  opencl::Location location_;
};

/// Runs `body` inside a capture of the stream, which is also the driver's own where it has graphs. It then
/// launches the graph.
void capture_and_run(const Stream& stream, const GraphMemory& memory, const std::function<void()>& body);

/// Each test must take the findings that it causes.
class Checked : public Conformance {
 public:
  void SetUp() override;
  void TearDown() override;

  [[nodiscard]] void* labelled(std::string_view label, std::size_t bytes) const;
  /// A kernel that can still reach the start of this small block after its free.
  [[nodiscard]] StrayKernel outliving(void* block);

 private:
  std::vector<void*> neighbours_;
};

}  // namespace forebay::test
