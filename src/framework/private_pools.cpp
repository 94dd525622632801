#include "framework/private_pools.hpp"

#include <algorithm>
#include <climits>
#include <ranges>

#include "base/fail.hpp"
#include "framework/captures.hpp"
#include "pool/group_state.hpp"

namespace forebay::detail::framework {
namespace {

// Paired with the driver's id of a capture, it makes a pool id that no framework uses. PyTorch's ids count up
// from 1.
constexpr unsigned long long drivers_graph = LLONG_MAX;

}  // namespace

PrivateHeap::PrivateHeap(std::shared_ptr<SharedPool> shared, PoolId id, Home& home, GroupState* group)
    : shared_{std::move(shared)},
      home_{home.shared_from_this()},
      heap_{shared_->state().add_exclusive_heap(std::make_shared<HeapOwner>(HeapOwner{id, home.handle}))} {
  if (group != nullptr) group->add_heap(heap_);
}

// The last replay may still be running.
PrivateHeap::~PrivateHeap() {
  shared_->state().retire_heap(heap_, shared_->all_work());
}

PrivatePools::~PrivatePools() {
  for (Route& each : routes_) end_capture(each);
}

const std::shared_ptr<PrivatePool>& PrivatePools::add_reference(PoolId id) {
  auto found = pools_.find(id);
  if (found == pools_.end()) found = pools_.emplace(id, std::make_shared<PrivatePool>(PrivatePool{id})).first;
  ++found->second->references;
  return found->second;
}

void PrivatePools::drop_reference(PoolId id) {
  const auto found = pools_.find(id);
  if (found == pools_.end() || --found->second->references != 0) return;
  found->second->heaps.clear();
  found->second->awake_heaps.clear();
  pools_.erase(found);
  abandoned_.erase(id);
  may_release_ = !held_.empty();
  note_change();
}

void PrivatePools::retain(PoolId id) {
  const Locked guard{mutex_};
  add_reference(id);
}

void PrivatePools::release(PoolId id) {
  if (shared_->state().device().lost_in_fork()) return;
  const Locked guard{mutex_};
  drop_reference(id);
}

std::shared_ptr<PrivatePool> PrivatePools::find(PoolId id) {
  const Locked guard{mutex_};
  const auto found = pools_.find(id);
  if (found == pools_.end()) {
    fail(ErrorCode::invalid_argument, "there is no private pool ({}, {}); it may have lost its last graph",
         id.first, id.second);
  }
  return found->second;
}

int PrivatePools::references(PoolId id) {
  const Locked guard{mutex_};
  const auto found = pools_.find(id);
  return found != pools_.end() ? found->second->references : 0;
}

void PrivatePools::with_pool(PoolId id, const std::function<void(PrivatePool&)>& use) {
  const std::shared_ptr<PrivatePool> pool = find(id);
  const Locked guard{mutex_};
  use(*pool);
}

bool PrivatePools::begin_route(PoolId id, std::function<bool(void*)> filter, Home& current) {
  end_failed_routes();
  const bool capture = !current.is_default() && (!filter(current.handle) || current.capture_status().state !=
                                                                                CaptureStatus::State::none);
  if (capture) shared_->state().trim_retired_heaps();
  GroupState* const group = shared_->current_group();
  const Locked guard{mutex_};
  if (std::any_of(routes_.begin(), routes_.end(), [&](const Route& each) { return each.pool->id == id; })) {
    fail(ErrorCode::invalid_state,
         "cannot route to the private pool ({}, {}): already recording to mempool_id; end that first",
         id.first, id.second);
  }
  routes_.reserve(routes_.size() + 1);
  routes_.push_back({.pool = add_reference(id), .filter = std::move(filter)});
  if (PrivatePool& pool = *routes_.back().pool; pool.heaps.empty()) pool.group = group;
  if (capture) {
    announce_capture(current, weak_from_this());
    routes_.back().captured = &current;
  }
  note_change();
  return capture;
}

void PrivatePools::end_capture(Route& route) noexcept {
  if (const Home* const home = std::exchange(route.captured, nullptr)) withdraw_capture(*home);
}

void PrivatePools::end_route(PoolId id) {
  const Locked guard{mutex_};
  const auto found =
      std::find_if(routes_.begin(), routes_.end(), [&](const Route& each) { return each.pool->id == id; });
  if (found != routes_.end()) {
    end_capture(*found);
    routes_.erase(found);
    note_change();
  } else if (const auto late = abandoned_.find(id); late != abandoned_.end()) {
    abandoned_.erase(late);
    add_reference(id);
  }
}

// A thread makes no other call here between beginning a route and beginning its capture, nor between ending
// the two. So an open route whose capture is over has failed. A route that served no stream may never have
// had a capture, so it stays.
bool PrivatePools::end_failed_routes() {
  const Locked guard{mutex_};
  bool ended = false;
  for (auto route = routes_.begin(); route != routes_.end();) {
    const bool over = route->captured != nullptr && route->thread == std::this_thread::get_id() &&
                      route->captured->capture_status().state == CaptureStatus::State::none;
    ended |= over;
    if (over) end_capture(*route);
    if (!over || route->joined.empty()) {
      ++route;
      continue;
    }
    const PoolId id = route->pool->id;
    abandoned_.insert(id);
    route = routes_.erase(route);
    drop_reference(id);
  }
  note_change();
  return ended;
}

Destination PrivatePools::heap_in(const std::shared_ptr<PrivatePool>& pool, Home& home) {
  if (pool->delegated) return {pool};
  if (pool->references == 0) {
    fail(ErrorCode::invalid_state,
         "cannot allocate in the private pool ({}, {}), which has lost its last graph", pool->id.first,
         pool->id.second);
  }
  if (pool->heaps.empty() && pool->group == nullptr) pool->group = shared_->current_group();
  auto found = pool->heaps.find(&home);
  if (found == pool->heaps.end())
    found =
        pool->heaps.emplace(&home, std::make_shared<PrivateHeap>(shared_, pool->id, home, pool->group)).first;
  return {pool, found->second, pool->group};
}

Destination PrivatePools::awake_destination_in(const std::shared_ptr<PrivatePool>& pool, Home& home) {
  const Locked guard{mutex_};
  std::shared_ptr<PrivateHeap>& heap = pool->awake_heaps[&home];
  if (!heap) heap = std::make_shared<PrivateHeap>(shared_, pool->id, home, nullptr);
  return {pool, heap};
}

bool PrivatePools::has_reserves() {
  const Locked guard{mutex_};
  return !held_.empty() || !routes_.empty() ||
         std::any_of(pools_.begin(), pools_.end(), [](const auto& each) { return each.second->lends; });
}

Destination PrivatePools::destination_in(const std::shared_ptr<PrivatePool>& pool, Home& home) {
  const Locked guard{mutex_};
  return heap_in(pool, home);
}

// Under the mutex, since a filter may point into a graph that is destroyed once its route has ended.
Destination PrivatePools::follow_routes(Home& home, bool captures_only) {
  const Locked guard{mutex_};
  for (Route& route : std::views::reverse(routes_)) {
    if (captures_only && (route.captured == nullptr || route.pool->delegated)) continue;
    if (!route.filter(home.handle)) continue;
    std::vector<const Home*>& joined = route.joined;
    if (std::find(joined.begin(), joined.end(), &home) == joined.end()) joined.push_back(&home);
    return heap_in(route.pool, home);
  }
  return {};
}

Destination PrivatePools::destination_in_others_capture(Home& home) const {
  if (home.capture_status().state != CaptureStatus::State::capturing) return {};
  for (const OpenCapture& each : open_captures()) {
    const std::shared_ptr<PrivatePools> others = each.routes.lock();
    if (!others || others.get() == this || others->shared_ != shared_) continue;
    if (Destination found = others->follow_routes(home, true); found.pool) return found;
  }
  return {};
}

Destination PrivatePools::destination_for(Home& home, bool ask_driver) {
  Destination found = is_busy() ? follow_routes(home, false) : Destination{};
  if (found.pool || !ask_driver) return found;
  if (found = destination_in_others_capture(home); found.pool) return found;
  const std::shared_ptr<PrivatePool> graph = graph_of(home);
  return graph ? destination_in(graph, home) : Destination{};
}

std::vector<Destination> PrivatePools::lenders_for(const Home& home) {
  const Locked guard{mutex_};
  std::vector<Destination> lenders;
  for (const auto& [id, pool] : pools_) {
    const auto found = pool->heaps.find(&home);
    if (pool->lends && pool->group == nullptr && found != pool->heaps.end())
      lenders.push_back({pool, found->second});
  }
  return lenders;
}

std::shared_ptr<PrivatePool> PrivatePools::graph_of(const Home& home) {
  const CaptureStatus status = home.capture_status();
  if (status.state != CaptureStatus::State::capturing) return nullptr;
  const PoolId id{drivers_graph, status.id};
  std::shared_ptr<PrivatePool> pool;
  {
    const Locked guard{mutex_};
    if (const auto found = pools_.find(id); found != pools_.end()) return found->second;
    pool = add_reference(id);
  }
  const std::shared_ptr<void> reference{nullptr, [id, weak = weak_from_this()](void* /*nothing*/) {
                                          const std::shared_ptr<PrivatePools> self = weak.lock();
                                          if (!self) return;
                                          const Locked guard{self->mutex_};
                                          self->graph_destroyed_ = true;
                                          self->drop_reference(id);
                                        }};
  return state_of(home.stream).device().backend().keep_for_graph(home.handle, reference) ? pool : nullptr;
}

std::shared_ptr<PrivatePool> PrivatePools::routed_capture_of(const Home& home) {
  const Locked guard{mutex_};
  for (const Route& each : routes_) {
    const bool takes_part = each.thread == std::this_thread::get_id() ||
                            std::find(each.joined.begin(), each.joined.end(), &home) != each.joined.end();
    if (each.captured != nullptr && takes_part) return each.pool;
  }
  return nullptr;
}

void PrivatePools::hold(BusyBlock block, bool yields) {
  const Locked guard{mutex_};
  held_.push_back({block, yields});
  may_release_ = true;
  note_change();
}

std::vector<BusyBlock> PrivatePools::take_released(bool shortage) {
  std::vector<BusyBlock> released;
  if (!shortage && !is_busy()) return released;
  const Locked guard{mutex_};
  if (shared_->state().device().capturing() || !(may_release_ || shortage)) return released;
  released.reserve(held_.size());
  std::erase_if(held_, [&](const Held& each) {
    const auto& graphs = each.block->entry.details->graphs;
    const bool kept =
        !(shortage && each.yields) &&
        std::any_of(graphs.begin(), graphs.end(), [](auto& graph) { return graph->references != 0; });
    if (!kept) released.push_back(each.block);
    return !kept;
  });
  may_release_ = false;
  note_change();
  return released;
}

bool PrivatePools::take_graph_destroyed() {
  const Locked guard{mutex_};
  const bool died = std::exchange(graph_destroyed_, false);
  note_change();
  return died;
}

}  // namespace forebay::detail::framework
