#include "workspace/array_home.hpp"

#include <utility>

namespace forebay::detail {

ArrayHome::ArrayHome(const WorkspaceScope& place, Sizes sizes, bool with_host_data)
    : sizes_{sizes},
      workspace_{place.workspace},
      scope_{place.scope},
      shared_{state_of(place.workspace).shares_sides()} {
  WorkspaceState& workspace = state_of(place.workspace);
  ScratchArena& device = workspace.arena(Side::device);
  ScratchArena& host = workspace.arena(Side::host);
  const WorkspaceState::Positions before = workspace.positions();
  // An outer scope's part of the arena cannot grow under the inner scopes' parts.
  const bool outer = scope_.depth != workspace.innermost().depth;
  const auto take = [&](ScratchArena& arena, std::size_t bytes, bool seen_by_user) {
    if (outer && arena.may_spill() && bytes != 0) return arena.spill(bytes, alignment);
    return seen_by_user ? arena.allocate_unwatched(bytes, alignment) : arena.allocate(bytes, alignment);
  };
  try {
    if (shared_) {
      parts_ = {take(host, sizes.record, true), take(host, sizes.data, true)};
    } else {
      parts_ = {take(device, sizes.record, false), take(device, sizes.data, false),
                take(host, sizes.record, false), take(host, with_host_data ? sizes.data : 0, true)};
    }
  } catch (...) {
    device.rewind(before[0]);
    host.rewind(before[1]);
    throw;
  }
  if (outer) workspace.give_to(scope_, before);
}

ArrayHome::ArrayHome(const BlockSource& device, const std::optional<Pool>& host_pool, Sizes sizes)
    : sizes_{sizes}, device_{device} {
  if (host_pool || !is_host_memory(device.pool)) {
    host_ = {host_pool_or_default(host_pool, device.pool.device()), device.stream, device.label};
  }
  shared_ = !host_;
}

ArrayHome::~ArrayHome() {
  for (const Part part : {Part::record, Part::data}) {
    if (device_) device_->free(peek(Side::device, part));
    if (host_) host_->free(peek(Side::host, part));
  }
}

void ArrayHome::swap(ArrayHome& other) noexcept {
  std::swap(sizes_, other.sizes_);
  std::swap(workspace_, other.workspace_);
  std::swap(scope_, other.scope_);
  std::swap(device_, other.device_);
  std::swap(host_, other.host_);
  std::swap(shared_, other.shared_);
  std::swap(parts_, other.parts_);
}

void* ArrayHome::get(Side side, Part part) {
  void*& memory = parts_[index_of(side, part)];
  if (memory != nullptr) return memory;
  const std::size_t bytes = part == Part::data ? sizes_.data : sizes_.record;
  if (workspace_) {
    // Only the host's data is ever missing here. It must last as long as the array, whatever is open now.
    memory = scope_.slot->arena(side).allocate_unwatched(bytes, alignment);
    state_of(*workspace_).keep_for(scope_, side);
  } else {
    memory = (side == Side::host && host_ ? host_ : device_)->allocate(bytes, alignment);
  }
  return memory;
}

void ArrayHome::note_copy(const Mark& mark) noexcept {
  if (workspace_) scope_.slot->arena(Side::host).note_copy(mark);
}

}  // namespace forebay::detail
