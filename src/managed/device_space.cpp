#include "managed/device_space.hpp"

#include <forebay/managed.hpp>
#include <forebay/size.hpp>

#include <map>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"
#include "managed/host_copy.hpp"
#include "pool/registry.hpp"

namespace forebay::detail::paging {

std::unique_lock<std::mutex> Pager::lock() {
  auto& pager = immortal<Pager>();
  if (pager.made_at_depth != fork_depth()) {
    fail(ErrorCode::invalid_state,
         "cannot use managed memory in the forked child of a process that has used it; start the child with "
         "exec or spawn");
  }
  return std::unique_lock{pager.mutex};
}

void Pager::wait(std::unique_lock<std::mutex>& held) {
  immortal<Pager>().changed.wait(held);
}

bool Pager::wait_until(std::unique_lock<std::mutex>& held, std::chrono::steady_clock::time_point deadline) {
  return immortal<Pager>().changed.wait_until(held, deadline) == std::cv_status::no_timeout;
}

void Pager::notify() noexcept {
  immortal<Pager>().changed.notify_all();
}

Window::Window(DeviceSpace& in, WindowOwner& of, Span pages, void* start) noexcept
    : AddressOwner{in.device(), MemoryKind::device, this},
      space{in},
      owner{of},
      span{pages},
      address{address_of(start)} {}

DeviceSpace& DeviceSpace::of(DeviceState& device) {
  return immortal<std::map<DeviceState*, DeviceSpace>>().try_emplace(&device, device).first->second;
}

DeviceSpace::DeviceSpace(DeviceState& device)
    : device_{device},
      memory_{device.backend().memory(MemoryKind::device)},
      limit_{process_options().managed_limit} {
  device.set_evictor(*this);
}

void DeviceSpace::set_limit(std::optional<std::size_t> bytes) {
  while (held_bytes_ > bytes.value_or(SIZE_MAX) && evict_one()) {
  }
  limit_ = bytes;
}

std::size_t DeviceSpace::pinned_bytes(Evictable evictable) const noexcept {
  std::size_t bytes = 0;
  for (const Window& each : windows_) {
    if ((evictable == Evictable::unclaimed ? each.claims : each.open_claims) != 0) bytes += each.span.bytes();
  }
  return bytes;
}

std::size_t DeviceSpace::room(std::size_t wanted, Evictable evictable) {
  const std::size_t pinned = pinned_bytes(evictable);
  const std::size_t allowed = limit_.value_or(SIZE_MAX);
  wanted = std::min({wanted, allowed - std::min(allowed, pinned), memory_.abilities().largest_allocation});
  std::size_t free = memory_.info().free_bytes;
  if (free < wanted && take_from_pools()) free = memory_.info().free_bytes;
  return align_down(std::min(wanted, free + held_bytes_ - pinned), managed::page_bytes);
}

Window* DeviceSpace::open(WindowOwner& owner, Span span) {
  const std::size_t bytes = span.bytes();
  while (held_bytes_ + bytes > limit_.value_or(SIZE_MAX)) {
    if (!evict_one()) return nullptr;
  }
  void* start = nullptr;
  while ((start = memory_.allocate(bytes, managed::page_bytes)) == nullptr) {
    if (!take_from_pools() && !evict_one()) return nullptr;
  }
  try {
    std::list<Window> one;
    Window& window = one.emplace_back(*this, owner, span, start);
    claim_addresses(window.address, bytes, window);
    window.position = one.begin();
    windows_.splice(windows_.end(), one);
  } catch (...) {
    succeeds_with_retries([&] { memory_.release(start, bytes); });
    throw;
  }
  held_bytes_ += bytes;
  return &windows_.back();
}

void DeviceSpace::close(Window& window) noexcept {
  const std::size_t bytes = window.span.bytes();
  disclaim_addresses(window.address, bytes);
  rcu_synchronize();
  succeeds_with_retries([&] { memory_.release(pointer_to(window.address), bytes); });
  held_bytes_ -= bytes;
  windows_.erase(window.position);
}

bool DeviceSpace::has_work_in_flight() const noexcept {
  return pinned_bytes(Evictable::unclaimed) != pinned_bytes(Evictable::after_queued_work);
}

void DeviceSpace::fail_to_fit(std::size_t bytes, std::string_view allocation) {
  const std::size_t acquired = pinned_bytes(Evictable::after_queued_work);
  throw OutOfMemory{
      {bytes, limit_, acquired, held_bytes_},
      text("cannot acquire {} of {} on {}: open scopes hold {}, the limit is {}, the device has {} free and "
           "its largest allocation is {}; acquire a part at a time, close other scopes, or raise the limit",
           format_size(bytes), allocation, device_.name(), format_size(acquired),
           limit_ ? format_size(*limit_) : "none", format_size(memory_.info().free_bytes),
           format_size(memory_.abilities().largest_allocation))};
}

bool DeviceSpace::evict_some() noexcept {
  bool evicted = false;
  succeeds([&] {
    const auto held = Pager::lock();
    evicted = evict_one();
  });
  return evicted;
}

bool DeviceSpace::evict_one() {
  Window* victim = nullptr;
  auto least = WindowOwner::Usage::preferred_pages;
  for (Window& each : windows_) {
    if (each.claims != 0) continue;
    if (const auto stake = each.owner.usage_of(each); victim == nullptr || stake < least) {
      victim = &each;
      least = stake;
    }
    if (least == WindowOwner::Usage::no_pages) break;
  }
  if (victim == nullptr) return false;
  victim->owner.vacate(*victim);
  close(*victim);
  return true;
}

bool DeviceSpace::take_from_pools() {
  std::size_t yielded = 0;
  for (const auto& pool : all_pools()) {
    if (pool->settings().source == &memory_) yielded += pool->yield_memory();
  }
  return yielded != 0;
}

void DeviceSpace::transfer(const Operand& to, const Operand& from, std::size_t bytes) {
  if (host_accessible()) {
    PieceWork nothing;
    copy_on_host(to.address, from.address, bytes, nothing);
    return;
  }
  complete([&] { device_.backend().copy(queue(), to, from, bytes); });
}

void DeviceSpace::zero(const Operand& to, std::size_t bytes) {
  complete([&] { device_.backend().fill(queue(), to, 0, bytes); });
}

NativeStream DeviceSpace::queue() {
  if (!queue_) queue_ = device_.backend().create_stream();
  return *queue_;
}

// A fault has no caller to report to, and the kernel behind a scope's first step runs even if that step
// failed. So a transient driver failure is retried, which is safe for a transfer.
void DeviceSpace::complete(const std::function<void()>& enqueue) {
  const auto wait = [&] { device_.backend().synchronize(queue()); };
  try {
    with_retries([&] {
      enqueue();
      wait();
    });
  } catch (...) {
    // It must not be left running, into memory that is about to be reused.
    succeeds(wait);
    throw;
  }
}

}  // namespace forebay::detail::paging
