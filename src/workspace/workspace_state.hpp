#pragma once

#include <forebay/workspace.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/counted.hpp"
#include "workspace/arena.hpp"

namespace forebay::detail {

/// The arenas that a cycle allocates from. A cyclic workspace has several, which take turns.
struct ScratchSlot {
  ScratchSlot(const BlockSource& device_source, const ScratchArena::Settings& device_settings,
              const BlockSource& host_source, const ScratchArena::Settings& host_settings)
      : device{device_source, device_settings}, host{host_source, host_settings} {}

  [[nodiscard]] ScratchArena& arena(Side side) noexcept { return side == Side::host ? host : device; }

  ScratchArena device;
  ScratchArena host;
  std::uint64_t generation{};  ///< How often it has been emptied.
};

/// Names one opening of a scope. Depth 0 is the time when none is open.
struct ScopeId {
  std::size_t depth{};
  std::uint64_t serial{};
  ScratchSlot* slot{};
  std::uint64_t generation{};

  friend bool operator==(const ScopeId&, const ScopeId&) = default;
};

struct WorkspaceScope {
  Workspace workspace;
  ScopeId scope;
};

class WorkspaceState final : public forebay_workspace {
 public:
  /// By `Side`.
  using Positions = std::array<ScratchArena::Position, 2>;

  WorkspaceState(const Stream& stream, const WorkspaceOptions& options);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }
  [[nodiscard]] bool cyclic() const noexcept { return cyclic_; }
  /// Whether both sides of an array are one piece of the host arena: a file, on a device that is the host.
  [[nodiscard]] bool shares_sides() const noexcept { return shares_sides_; }
  [[nodiscard]] ScratchArena& arena(Side side) noexcept { return slot_->arena(side); }
  [[nodiscard]] Positions positions() const noexcept {
    return {slot_->device.position(), slot_->host.position()};
  }
  [[nodiscard]] WorkspaceStats stats() const noexcept;
  /// Null unless `memory` is in one of its blocks.
  [[nodiscard]] std::shared_ptr<void> keep(Address memory);

  [[nodiscard]] ScopeId open();
  void close(std::size_t depth, std::uint64_t serial) noexcept;
  void reset();
  [[nodiscard]] ScopeId innermost() const noexcept { return scope_at(frames_.size() - 1); }
  /// The scope that was this thread's innermost when it opened `scope`. Empty if `scope` is not open.
  [[nodiscard]] std::optional<WorkspaceScope> enclosing(const ScopeId& scope);
  /// Whether what the scope allocates lasts until its slot is emptied, and not just until it closes.
  [[nodiscard]] bool lasts_for_cycle(const ScopeId& scope) const noexcept {
    return scope.depth <= (cyclic_ ? 1U : 0U);
  }
  [[nodiscard]] bool is_live(const ScopeId& scope) const noexcept {
    return lasts_for_cycle(scope) ? scope.slot->generation == scope.generation
                                  : is_open(scope.depth, scope.serial);
  }
  /// Stops the scopes inside `scope` from taking back what that side's arena holds now.
  void keep_for(const ScopeId& scope, Side side) noexcept;
  /// Makes what was allocated since `before` last as long as `scope`.
  void give_to(const ScopeId& scope, const Positions& before) noexcept;

  ReferenceCount references;

 private:
  struct Frame {
    std::uint64_t serial{};
    Positions start;
    ThreadState* opener{};
  };

  [[nodiscard]] ScopeId scope_at(std::size_t depth) const noexcept {
    return {depth, frames_[depth].serial, slot_, slot_->generation};
  }
  [[nodiscard]] bool is_open(std::size_t depth, std::uint64_t serial) const noexcept {
    return depth < frames_.size() && frames_[depth].serial == serial;
  }
  /// Empties the next slot, which is the same one unless it is cyclic, and allocates from it.
  void advance() noexcept;
  void begin_cycle(const ScratchSlot& previous);

  const Stream stream_;
  const std::string name_;
  const bool cyclic_;
  const bool shares_sides_;
  const std::size_t learning_cycles_;
  const double headroom_;
  const std::size_t max_slot_bytes_;
  std::deque<ScratchSlot> slots_;
  std::size_t slot_index_{};
  ScratchSlot* slot_{};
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
