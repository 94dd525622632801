#pragma once

#include <forebay/workspace.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/counted.hpp"
#include "workspace/arena.hpp"

namespace forebay::detail {

/// Names one opening of a scope. Depth 0 is the time between two resets.
struct ScopeId {
  std::size_t depth{};
  std::uint64_t serial{};
};

class WorkspaceState final : public forebay_workspace {
 public:
  WorkspaceState(const Stream& stream, const WorkspaceOptions& options);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }
  [[nodiscard]] ScratchArena& arena(Side side) noexcept { return side == Side::host ? host_ : device_; }
  [[nodiscard]] WorkspaceStats stats() const noexcept;

  [[nodiscard]] ScopeId open();
  void close(ScopeId scope) noexcept;
  void reset();
  [[nodiscard]] ScopeId innermost() const noexcept { return {frames_.size() - 1, frames_.back().serial}; }
  [[nodiscard]] bool is_open(ScopeId scope) const noexcept {
    return scope.depth < frames_.size() && frames_[scope.depth].serial == scope.serial;
  }
  /// Stops the scopes inside `scope` from taking back what the host arena holds now.
  void keep_host_for(ScopeId scope) noexcept;

  ReferenceCount references;

 private:
  struct Frame {
    std::uint64_t serial{};
    ScratchArena::Position device;
    ScratchArena::Position host;
    ThreadState* opener{};
  };

  void begin_cycle();

  const Stream stream_;
  const std::string name_;
  const std::size_t learning_cycles_;
  const double headroom_;
  const std::size_t max_bytes_;
  ScratchArena device_;
  ScratchArena host_;
  std::uint64_t last_serial_ = 1;  // No scope has 0.
  std::vector<Frame> frames_;
  std::uint64_t cycles_{};
};

[[nodiscard]] inline WorkspaceState& state_of(forebay_workspace* workspace) noexcept {
  return *static_cast<WorkspaceState*>(workspace);
}

[[nodiscard]] inline WorkspaceState& state_of(const Workspace& workspace) noexcept {
  return state_of(workspace.c_handle());
}

}  // namespace forebay::detail
