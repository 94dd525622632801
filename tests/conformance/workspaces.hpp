#pragma once

#include "support/fixtures.hpp"

namespace forebay::test {

/// Gives workspaces pools of the test's own, which must be empty at the end.
class WithWorkspacePools : public Conformance {
 public:
  void TearDown() override {
    device.synchronize();
    EXPECT_TRUE(lost_nothing(pool));
    EXPECT_TRUE(lost_nothing(pinned));
  }

  [[nodiscard]] Workspace make(WorkspaceOptions options, const Stream& on) const {
    options.device_pool = pool;
    options.host_pool = pinned;
    return Workspace{on, options};
  }
  [[nodiscard]] Workspace make(const WorkspaceOptions& options) const { return make(options, stream); }

  Pool pinned{device, {.memory = MemoryKind::pinned}};
};

}  // namespace forebay::test
