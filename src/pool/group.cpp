// The creation and destruction of groups, and the public class `Group`.
#include <algorithm>

#include "base/option_syntax.hpp"
#include "device/deferred.hpp"
#include "pool/group_state.hpp"

namespace forebay {
namespace detail {
namespace {

[[noreturn]] void fail_to_allocate_asleep(const char* group) {
  fail(ErrorCode::invalid_state, "cannot allocate in the group \"{}\", which is asleep; wake it first",
       group);
}

/// A sleeping group releases the address ranges of its freed blocks when it wakes. One that was dropped never
/// wakes, so they are released here.
void release_dropped_sleepers(PoolState& pool) {
  if (pool.closed()) return;
  for (const auto& each : groups_of(pool)) {
    if (each->references == 0 && each->asleep()) each->collect();
  }
  const Locked supplying{pool.supply().pages.mutex};
  if (!pool.closed()) pool.supply().shrink(0, Donors::retired);
}

}  // namespace

void Heap::fail_asleep() const {
  fail_to_allocate_asleep(group->name());
}

const char* Region::sleeping_group() const noexcept {
  return heap_.sleep_state == SleepState::asleep ? heap_.group->name() : nullptr;
}

const char* GroupState::checked_name(std::string_view name, const GroupOptions& options) {
  if (name.empty()) fail(ErrorCode::invalid_argument, "a group needs a name, for its errors to give");
  if (options.shareable && options.host) {
    fail(ErrorCode::invalid_argument,
         "the group \"{}\" cannot be both shareable and on the host, whose pages cannot be exported; choose "
         "one",
         name);
  }
  const HeldLabel label{name};
  return label_text(label.id()).data();
}

GroupState& GroupState::create(PoolState& pool, const char* name, const GroupOptions& options,
                               const GroupName* named) {
  PageKind pages = options.shareable ? PageKind::shareable : PageKind::device;
  if (options.host) pages = PageKind::host;
  check_pages(pool.device(), pool.settings(), pages,
              text("create the {}group \"{}\"", options.shareable ? "shareable " : "", name));
  if (pages == PageKind::shareable && pool.settings().source->abilities().exports_any_page)
    pages = PageKind::device;
  const auto group = std::make_shared<GroupState>(pool, name, pages, named);
  Storage& storage = pool.storage();
  const Locked guard{storage.lock};
  for (const Heap& each : storage.other_heaps) {
    if (named != nullptr && each.group && each.group->named_ == named) return *each.group;
  }
  group->heap_ = &storage.other_heaps.emplace_back(pool.settings().traits, storage.regions);
  group->heap_->pages = pages;
  group->heap_->group = group;
  return *group;
}

GroupState* GroupState::find(PoolState& pool, const GroupName& name) noexcept {
  Storage& storage = pool.storage();
  const Locked guard{storage.lock};
  for (const Heap& each : storage.other_heaps) {
    if (each.group && each.group->named_ == &name) return each.group.get();
  }
  return nullptr;
}

GroupState& GroupState::named(PoolState& pool, const GroupName& name) {
  if (GroupState* const known = find(pool, name)) return *known;
  if (name.asleep) fail_to_allocate_asleep(name.text);
  return create(pool, name.text, name.options, &name);
}

Heap& GroupState::heap() const {
  require_own_pages("allocate in");
  return *heap_;
}

void GroupState::add_heap(Heap& heap) {
  const Locked guard{pool_.storage().lock};
  heap.pages = pages_;
  heap.group = shared_from_this();
  heap.sleep_state = SleepState{sleep_state_};
}

void GroupState::require_own_pages(std::string_view action) const {
  if (pages_ != PageKind::shareable || fork_depth_ == fork_depth()) return;
  fail(ErrorCode::invalid_state,
       "cannot {} the shareable group \"{}\" in a forked child, since its pages are the parent's; make a "
       "group here",
       action, name_);
}

// NOLINTNEXTLINE(bugprone-exception-escape): a `shared_ptr` owns every group and every pool
void GroupState::close() noexcept {
  const std::shared_ptr<GroupState> self = shared_from_this();
  if (pool_.device().lost_in_fork()) return;
  pool_.retire_heap(*heap_);
  const auto forget = [self, pool = pool_.shared_from_this()] {
    self->forget_contents();
    if (self->asleep()) succeeds([&] { release_dropped_sleepers(*pool); });
  };
  // Deferred, since releasing pinned memory would invalidate a capture.
  succeeds([&] { run_after(pool_.device(), {}, forget); });
}

std::vector<std::shared_ptr<GroupState>> groups_of(PoolState& pool) {
  std::vector<std::shared_ptr<GroupState>> groups;
  Storage& storage = pool.storage();
  const Locked guard{storage.lock};
  for (const Heap& each : storage.other_heaps) {
    if (each.group && std::find(groups.begin(), groups.end(), each.group) == groups.end())
      groups.push_back(each.group);
  }
  return groups;
}

void retain(forebay_group* group) noexcept {
  ++group->references;
  retain(&state_of(group).pool());
}

void release(forebay_group* group) noexcept {
  PoolState& pool = state_of(group).pool();
  if (--group->references == 0) state_of(group).close();
  release(&pool);
}

}  // namespace detail

using detail::GroupState;
using detail::state_of;

GroupOptions GroupOptions::parse(std::string_view text) {
  GroupOptions options;
  detail::apply_options(
      text, "a group",
      {{"shareable", [&](std::string_view value) { options.shareable = detail::parse_switch(value); }},
       {"host", [&](std::string_view value) { options.host = detail::parse_switch(value); }}});
  return options;
}

Group::Group(const Pool& pool, std::string_view name, const GroupOptions& options)
    : Handle{detail::Counted<forebay_group>{
          &GroupState::create(state_of(pool), GroupState::checked_name(name, options), options)}} {
  detail::retain(pool.c_handle());
}

void* Group::allocate(std::size_t bytes, const Stream& stream) const {
  return allocate_aligned(bytes, 1, stream);
}

void* Group::allocate(std::size_t bytes) const {
  GroupState& group = state_of(*this);
  return group.pool().allocate(bytes, 1, group.pool().stream_or_default(nullptr), &group.heap());
}

void* Group::allocate_aligned(std::size_t bytes, std::size_t alignment, const Stream& stream) const {
  GroupState& group = state_of(*this);
  return group.pool().allocate(bytes, alignment, state_of(stream), &group.heap());
}

void Group::sleep(Contents contents) const {
  state_of(*this).sleep(contents);
}

void Group::wake() const {
  state_of(*this).wake();
}

bool Group::asleep() const noexcept {
  return state_of(*this).asleep();
}

std::string_view Group::name() const noexcept {
  return state_of(*this).name();
}

Pool Group::pool() const noexcept {
  return Pool{&state_of(*this).pool()};
}

}  // namespace forebay
