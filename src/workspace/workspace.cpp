#include <forebay/workspace.hpp>

#include <mutex>
#include <utility>

#include "base/fail.hpp"
#include "workspace/workspace_state.hpp"

namespace forebay {

using detail::state_of;
using Reference = detail::Counted<forebay_workspace>;

void detail::retain(forebay_workspace* workspace) noexcept {
  state_of(workspace).references.retain();
}

void detail::release(forebay_workspace* workspace) noexcept {
  if (state_of(workspace).references.release()) delete &state_of(workspace);
}

Workspace::Workspace(const Stream& stream, const WorkspaceOptions& options)
    : Handle{Reference{new detail::WorkspaceState{stream, options}}} {}

Workspace Workspace::adopt(forebay_workspace* c_handle) {
  if (c_handle == nullptr) {
    detail::fail(ErrorCode::invalid_argument, "cannot adopt a null workspace; check the call that made it");
  }
  return Workspace{Reference{c_handle}};
}

std::optional<Workspace> Workspace::current() noexcept {
  detail::ThreadState& thread = detail::this_thread();
  const std::lock_guard guard{thread.scopes_lock};
  if (thread.scopes.empty()) return std::nullopt;
  return std::optional<Workspace>{std::in_place, thread.scopes.back()};
}

Workspace::Scope Workspace::open() const {
  return Scope{*this};
}

void Workspace::reset() const {
  state_of(*this).reset();
}

void* Workspace::allocate_slowly(forebay_workspace* workspace, Side side, std::size_t bytes,
                                 std::size_t alignment) {
  return state_of(workspace).arena(side).allocate_unwatched(bytes, alignment);
}

std::shared_ptr<void> Workspace::keep(const void* memory) const {
  if (auto token = state_of(*this).keep(detail::address_of(memory))) return token;
  detail::fail(ErrorCode::invalid_argument,
               "cannot keep {}: it is in no block that workspace \"{}\" took from a pool or a file", memory,
               name());
}

WorkspaceStats Workspace::stats() const noexcept {
  return state_of(*this).stats();
}

const std::string& Workspace::name() const noexcept {
  return state_of(*this).name();
}

const Stream& Workspace::stream() const noexcept {
  return state_of(*this).stream();
}

Workspace::Scope::Scope(const Workspace& workspace) : workspace_{workspace} {
  const detail::ScopeId opened = state_of(workspace).open();
  depth_ = opened.depth;
  serial_ = opened.serial;
}

Workspace::Scope::Scope(Scope&& other) noexcept
    : workspace_{other.workspace_},  // NOLINT(performance-move-constructor-init): moving a handle copies it
      depth_{other.depth_},
      serial_{std::exchange(other.serial_, 0)} {}

void Workspace::Scope::close() noexcept {
  if (serial_ != 0) state_of(workspace_).close(depth_, std::exchange(serial_, 0));
}

}  // namespace forebay
