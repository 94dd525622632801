#pragma once

#include "cuda/fixture.hpp"

namespace forebay::test {

/// A capture in the strictest mode, and then its graph.
class Graph {
 public:
  explicit Graph(CUstream stream) : stream_{stream} {
    EXPECT_CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { EXPECT_CU(cuGraphExecDestroy(instance_)); }

  /// Expects that the capture is still valid.
  void end() {
    CUgraph graph = nullptr;
    EXPECT_CU(cuStreamEndCapture(stream_, &graph));
    ASSERT_NE(graph, nullptr);
    EXPECT_CU(cuGraphInstantiateWithFlags(&instance_, graph, 0));
    EXPECT_CU(cuGraphDestroy(graph));
  }

  void launch() const { EXPECT_CU(cuGraphLaunch(instance_, stream_)); }

  void run() const {
    launch();
    EXPECT_CU(cuStreamSynchronize(stream_));
  }

 private:
  CUstream stream_;
  CUgraphExec instance_{};
};

}  // namespace forebay::test
