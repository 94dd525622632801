#include "framework/pool_allocator.hpp"

#include <forebay/size.hpp>

#include <algorithm>

#include "device/lookup.hpp"
#include "pool/fast_path.hpp"

namespace forebay::detail::framework {
namespace {

template <class T>
void add_once(std::vector<std::shared_ptr<T>>& list, std::shared_ptr<T> item) {
  if (std::find(list.begin(), list.end(), item) == list.end()) list.push_back(std::move(item));
}

}  // namespace

std::shared_ptr<Allocator> make_allocator(forebay_pool* pool) {
  return std::make_shared<PoolAllocator>(std::make_shared<SharedPool>(pool));
}

PoolAllocator::PoolAllocator(std::shared_ptr<SharedPool> shared)
    : shared_{std::move(shared)},
      host_stream_{pool_.settings().memory == MemoryKind::pinned ? &Device{"host"}.state().default_stream()
                                                                 : nullptr} {}

PoolAllocator::~PoolAllocator() {
  succeeds([&] { shared_->set_share(this, 0); });
}

void* PoolAllocator::allocate(std::size_t bytes, Home& home, const Call& call) {
  if (pool_.early_barriers.load(std::memory_order_relaxed) > 0) [[unlikely]]
    record_early_barrier(home);
  const bool plain = plain_.load(std::memory_order_acquire) && !pools_->is_busy() && call.origin == nullptr &&
                     !call.may_be_captured && call.address == nullptr && !home.mortal &&
                     !pool_.device().capturing() && this_thread().group == nullptr &&
                     pool_.supply().pages.spill_limit() == 0;
  if (!plain) [[unlikely]]
    return allocate_slow(bytes, home, call);
  const std::uint64_t ended_before = captures_ended.load();
  void* block = nullptr;
  try {
    block = allocate_on(pool_, bytes, stream_of(home));
    ledger_.add({address_of(block), bytes, &home}, nullptr);
    return block;
  } catch (const OutOfMemory&) {
    Destination destination;
    block = recover(bytes, home, destination, call, ended_before);
    return enter(block, bytes, home, destination, nullptr);
  } catch (...) {
    if (block != nullptr) free_on(pool_, block, stream_of(home));
    throw;
  }
}

// The stream that the program has just left has made its frees, so that is the time to put a barrier after
// them.
void PoolAllocator::record_early_barrier(const Home& home) {
  Timeline* const now = state_of(home.stream).plain_timeline();
  if (now == nullptr || last_timeline_.load() == now || in_stream_callback() || pool_.device().lost_in_fork())
    return;
  Timeline* const last = last_timeline_.exchange(now);
  --pool_.early_barriers;
  succeeds([&] {
    // A barrier would invalidate a capture that nobody has announced.
    if (last != nullptr && last->affine() && home.capture_status().state == CaptureStatus::State::none)
      static_cast<void>(last->event_after(last->open(), pool_.storage().driver_calls));
  });
}

void* PoolAllocator::allocate_slow(std::size_t bytes, Home& home, const Call& call) {
  pool_.device().require_present("allocate");
  const OriginScope scope{call.origin};
  join_pool();
  const bool ask_driver = host_stream_ == nullptr && (call.may_be_captured || pool_.device().capturing());
  Destination destination = pools_->destination_for(home, ask_driver);
  if (destination.pool && !destination.heap) return nullptr;
  if (!destination.pool && pools_->is_busy()) {
    settle_released(false);
    // No memory can move during a capture, so a program that captures for each request would only grow.
    if (pools_->take_graph_destroyed()) pool_.trim_retired_heaps();
  }
  choose_group(bytes, home, call, destination);
  // The capture that makes this request fail may have ended by the time that it recovers.
  const std::uint64_t ended_before = captures_ended.load();
  void* block = nullptr;
  try {
    check_limit(bytes, destination);
    block = call.address != nullptr ? take(bytes, home, destination, call.address)
                                    : take_sparingly(bytes, home, destination);
  } catch (const OutOfMemory&) {
    block = recover(bytes, home, destination, call, ended_before);
  }
  return enter(block, bytes, home, destination, call.origin);
}

void* PoolAllocator::take(std::size_t bytes, Home& home, const Destination& destination, void* address) {
  Heap* const heap = heap_of(destination);
  if (address != nullptr) {
    pool_.allocate_at(address_of(address), bytes, this_thread_or_throw().label, stream_of(home), heap);
    return address;
  }
  return heap != nullptr ? pool_.allocate(bytes, 1, stream_of(home), heap)
                         : allocate_on(pool_, bytes, stream_of(home));
}

void* PoolAllocator::recover(std::size_t bytes, Home& home, Destination& destination, const Call& call,
                             std::uint64_t captures_ended_before) {
  try {
    const bool ended = pools_->end_failed_routes();
    const bool outwaited =
        !destination.pool && pool_.idle_bytes() >= bytes && wait_for_other_captures(captures_ended_before);
    if (settle_released(true) || ended || outwaited) {
      check_limit(bytes, destination);
      return take(bytes, home, destination, nullptr);
    }
    throw;
  } catch (const OutOfMemory&) {
    if (void* block = borrow(bytes, home, destination)) return block;
    std::size_t device_free = 0;
    succeeds([&] { device_free = pool_.settings().source->info().free_bytes; });
    ledger_.count_failure(bytes, device_free, home, call.origin);
    throw;
  }
}

void* PoolAllocator::enter(void* block, std::size_t bytes, Home& home, const Destination& destination,
                           const Origin* origin) {
  try {
    Entry entry{address_of(block), bytes, &home};
    if (home.mortal) entry.detail().mortal_home = home.shared_from_this();
    if (destination.pool) entry.detail().pool = destination.pool;
    if (origin != nullptr && origin->frames) entry.detail().frames = origin->frames;
    ledger_.add(std::move(entry), origin);
    return block;
  } catch (...) {
    free_on(pool_, block, stream_of(home));
    throw;
  }
}

// The pool's ceiling bounds what is reserved, but other frameworks' shares are in it too.
void PoolAllocator::check_limit(std::size_t bytes, const Destination& destination) {
  const std::size_t limit = limit_.load();
  const auto fits_beside = [&](std::size_t held) {
    return bytes <= limit && held + counted_bytes(bytes) <= limit;
  };
  if (limit == SIZE_MAX || fits_beside(ledger_.allocated()) || fits_beside(allocated_on_device()) ||
      may_pass(limit, destination)) {
    return;
  }
  if (const auto on_miss = on_miss_.load()) {
    on_miss();
    if (fits_beside(allocated_on_device())) return;
  }
  pool_.fail_out_of_memory({.requested = bytes, .label = this_thread().label},
                           text("that would pass the {} allowed to this library", format_size(limit)),
                           "free blocks, or raise the library's own limit or memory fraction");
}

void PoolAllocator::join_pool() {
  if (!has_allocated_.load(std::memory_order_relaxed) && !has_allocated_.exchange(true)) share_pool();
}

void PoolAllocator::share_pool() {
  const Locked guard{limit_mutex_};
  const std::size_t limit = limit_;
  const std::size_t share =
      limit == SIZE_MAX ? limit : limit - std::min<std::size_t>(limit, delegated_bytes_);
  shared_->set_share(this, has_allocated_ ? std::max<std::size_t>(share, 1) : 0);
  plain_ = has_allocated_ && limit == SIZE_MAX && on_miss_ == nullptr;
}

void PoolAllocator::set_limit(std::size_t bytes) {
  limit_ = bytes;
  share_pool();
}

void PoolAllocator::count_delegated(const Metrics& now) {
  ledger_.count_delegated(now);
  const auto reserved = static_cast<std::size_t>(now[reserved_bytes][0].current);
  if (delegated_bytes_.exchange(reserved) != reserved) share_pool();
}

std::size_t PoolAllocator::available_bytes() {
  const auto in_use = static_cast<std::size_t>(pool_.storage().usage().bytes);
  const PageTable& pages = pool_.supply().pages;
  const auto left = [](std::size_t most, std::size_t used) { return most - std::min(most, used); };
  return std::min({pool_.settings().source->info().free_bytes + left(pages.reserved_bytes(), in_use),
                   left(pages.limit(), in_use), left(limit_, allocated_on_device())});
}

bool PoolAllocator::record_use(const void* address, Home& user) {
  if (pool_.device().lost_in_fork()) return false;
  const Address base = look_up(address_of(address)).block.base;
  if (base == 0) return false;
  // A graph copies pinned memory at each launch, where a device's block would be in its private pool.
  const std::shared_ptr<PrivatePool> graph = host_stream_ != nullptr ? pools_->graph_of(user) : nullptr;
  return ledger_.with_entry(base, [&](Entry& entry) {
    if (graph) {
      add_once(entry.detail().graphs, graph);
    } else if (entry.home != &user || host_stream_ != nullptr) {
      add_once(entry.detail().users, user.shared_from_this());
    }
  });
}

std::size_t PoolAllocator::free(void* block, const Call& call) noexcept {
  DeviceState& device = pool_.device();
  // The blocks are the parent's, and its locks may be held.
  if (device.lost_in_fork()) return 1;
  std::size_t bytes = 0;
  succeeds([&] {
    if (call.user != nullptr) record_use(block, *call.user);
    const bool suspect = host_stream_ == nullptr && (call.may_be_captured || device.capturing());
    const Ledger::Removed removed = ledger_.remove(address_of(block), call.origin, suspect);
    bytes = counted_bytes(removed.entry.requested);
    if (removed.busy) [[unlikely]] {
      hold_or_settle(*removed.busy, call);
    } else if (bytes != 0) {
      free_on(pool_, block, stream_of(*removed.entry.home));
    }
  });
  return bytes;
}

std::shared_ptr<PrivatePool> PoolAllocator::graph_of_free(const Entry& entry, const Call& call) {
  const bool is_named = call.user != nullptr && !call.user->any;
  std::shared_ptr<Home> current = is_named ? call.user->shared_from_this() : nullptr;
  // PyTorch names no stream at a free, but its thread may be in a capture that CuPy began.
  for (const OpenCapture& each : is_named ? std::vector<OpenCapture>{} : open_captures()) {
    if (each.thread == std::this_thread::get_id() && each.routes.expired() &&
        &each.device() == &pool_.device())
      current = each.home;
  }
  if (!current) return nullptr;
  const bool is_temporary = entry.pool() != nullptr && !entry.has_users() &&
                            pools_->destination_in_others_capture(*current).pool.get() == entry.pool();
  return is_temporary ? nullptr : pools_->graph_of(*current);
}

// A graph may read a block that was freed during its capture. PyTorch's own allocator keeps such memory
// mapped until it empties its cache or runs short, so a routed block is kept just as long.
void PoolAllocator::hold_or_settle(BusyBlock block, const Call& call) {
  Entry::Details& details = *block->entry.details;
  bool yields = false;
  if (host_stream_ == nullptr) {
    std::shared_ptr<PrivatePool> graph;
    if (call.may_be_captured || is_capturing()) succeeds([&] { graph = graph_of_free(block->entry, call); });
    if (!graph && !details.pool) {
      graph = pools_->routed_capture_of(*block->entry.home);
      yields = true;
    }
    if (graph && (graph != details.pool || !details.users.empty())) details.graphs.push_back(graph);
  }
  // An event that is recorded on a captured stream would become part of its graph.
  const bool deferred = !details.users.empty() && host_stream_ == nullptr && pool_.device().capturing();
  if (details.graphs.empty() && !deferred) return settle(block, call.origin);
  pools_->hold(block, yields);
}

void PoolAllocator::wait_for(const Home& user, Address address) {
  DeviceState& device = state_of(user.stream).device();
  const auto by_event = [&] {
    const Device on{device};
    const Stream stream = user.is_default() ? on.default_stream() : Stream::borrow(on, user.handle);
    pool_.record_use(address, state_of(stream));
  };
  // The barrier also serves where no event can be recorded, as on a stream whose capture has failed.
  if (user.any || !succeeds(by_event)) pool_.record_use(address, state_of(user.stream));
}

// If the uses cannot be recorded, a leak is the safe outcome.
// NOLINTNEXTLINE(bugprone-exception-escape): a `shared_ptr` owns every home
void PoolAllocator::settle(BusyBlock block, const Origin* origin) noexcept {
  const Address address = block->entry.address;
  const std::shared_ptr<Home> home = block->entry.home->shared_from_this();
  const Entry::Details& details = *block->entry.details;
  std::vector<Mark> marks;
  const bool recorded = succeeds([&] {
    for (const auto& each : details.users) wait_for(*each, address);
    // A graph's last launch may be on any stream.
    if (!details.graphs.empty()) wait_for(any_stream(), address);
    if (block->entry.has_users()) pool_.add_marks_of_uses(address, marks);
  });
  ledger_.await(block, marks, origin);
  if (recorded) succeeds([&] { free_on(pool_, pointer_to(address), stream_of(*home)); });
}

bool PoolAllocator::settle_released(bool shortage) {
  const std::vector<BusyBlock> released = pools_->take_released(shortage);
  for (const BusyBlock& each : released) {
    // A stream that its framework destroys may have gone since the free.
    for (std::shared_ptr<Home>& user : each->entry.details->users) {
      if (user->mortal) user = any_stream().shared_from_this();
    }
    settle(each, nullptr);
  }
  return !released.empty();
}

void PoolAllocator::empty_cache(const Origin* origin) {
  if (pool_.device().lost_in_fork()) return;
  const OriginScope scope{origin};
  pools_->end_failed_routes();
  if (pool_.device().capturing()) return;
  settle_released(true);
  ledger_.count_synchronization();
  pool_.collect();
}

void PoolAllocator::empty_pool(PoolId id, const Origin* origin) {
  const auto is_its = [&](const Heap& each) {
    return each.retired && each.tag && static_cast<const HeapOwner*>(each.tag.get())->pool == id;
  };
  if (pool_.device().lost_in_fork() || is_capturing() || !pool_.storage().has_heap(is_its)) return;
  const OriginScope scope{origin};
  settle_released(false);
  const Mark end = shared_->all_work();
  end.timeline->wait(end.sequence, pool_.storage().driver_calls);
  pool_.trim_retired_heaps();
}

// No memory can move during the capture, so memory that a warm-up left idle is released now if the graph may
// need the room.
void PoolAllocator::begin_capture(Home& home) {
  constexpr std::size_t negligible_share = 16;
  settle_released(false);
  const std::size_t idle = pool_.idle_bytes();
  if (!is_capturing() && idle > available_bytes() / negligible_share) pool_.collect();
  pool_.trim_retired_heaps();
  announce_capture(home);
}

// Polling takes no device-wide barrier, since a capture that nobody announced may be under way.
void PoolAllocator::poll() {
  if (pool_.device().capturing()) return;
  std::vector<Mark> marks = ledger_.awaited(nullptr);
  std::erase_if(marks, [](const Mark& each) { return each.timeline->affine(); });
  succeeds([&] { pool_.storage().poll(marks); });
}

Statistics PoolAllocator::statistics() {
  pool_.device().require_present("read an allocator's statistics");
  poll();
  return ledger_.statistics();
}

std::vector<Segment> PoolAllocator::snapshot(PoolId id) {
  pool_.device().require_present("take a snapshot");
  poll();
  return ledger_.snapshot(id);
}

}  // namespace forebay::detail::framework
