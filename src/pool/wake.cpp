// Waking a group: room for it, new handles at its addresses, and its contents.
#include <forebay/size.hpp>

#include <algorithm>

#include "base/fail.hpp"
#include "pool/group_state.hpp"
#include "pool/recovery.hpp"

namespace forebay::detail {
namespace {

// A driver's cost is per physical handle, but only a wholly free handle can be released. So a small group
// gets small handles, and a large or scattered one gets about a thousand.
constexpr std::size_t handles_in_a_large_group = 1024;
constexpr std::size_t min_whole_handles = 64;

}  // namespace

/// One attempt to wake a group.
class GroupState::Waking {
 public:
  explicit Waking(GroupState& group) noexcept
      : group_{group}, pool_{group.pool_}, pages_{pool_.supply().pages} {}

  /// Makes room first, so that a wake which cannot fit does not briefly take all the free memory.
  void prepare() {
    for (plan(); !fits(); plan()) make_room();
  }

  /// Each handle's copies run while the next is mapped.
  void run() {
    Transfers transfers{pool_};
    const bool zeroes =
        group_.contents_ == Contents::drop && !pool_.settings().source->abilities().zeroed_pages;
    for (const Backed& each : handles_) {
      const Span span = each.span;
      for (step_ = 0; !map(each);) make_room();
      if (is_on_device(each.kind)) missing_ -= span.bytes();
      zeroes ? transfers.zero(span) : group_.backup_.restore(span, transfers);
      transfers.rotate();
    }
    transfers.finish();
  }

 private:
  void plan() {
    std::vector<Backed> spans;
    {
      const Locked supplying{pages_.mutex};
      const Locked guard{pool_.storage().lock};
      group_.drop_free_pages();
      spans = group_.backed();
    }
    std::size_t total = 0;
    needed_ = 0;
    for (const Backed& each : spans) {
      total += each.span.bytes();
      needed_ += is_on_device(each.kind) ? each.span.bytes() : 0;
    }
    missing_ = needed_;
    // Each span ends in a handle that may be short.
    const std::size_t whole =
        handles_in_a_large_group - std::min(spans.size(), handles_in_a_large_group - min_whole_handles);
    // Handles are no larger than growth would have made them, or a sleep would change what fits afterwards.
    const std::size_t grown = HandleSizes{pool_.settings(), pages_.limit(), total, 0}.largest();
    const std::size_t size = align_up(std::max(grown, total / whole), page_bytes);
    handles_.clear();
    group_.mapped_.clear();
    for (const Backed& each : spans) {
      group_.mapped_.push_back(each.span);
      for (Address at = each.span.begin; at < each.span.end; at += size)
        handles_.push_back({{at, std::min(at + size, each.span.end)}, each.kind});
    }
  }

  [[nodiscard]] bool fits() {
    refused_kind_ = PageKind::device;
    refusal_ = Supplied::at_limit;
    if (const Locked supplying{pages_.mutex}; needed_ > pages_.headroom()) return false;
    refusal_ = Supplied::device_full;
    return pool_.settings().traits.cpu_written || needed_ <= free_bytes();
  }

  [[nodiscard]] std::size_t free_bytes() {
    ++pool_.storage().driver_calls;
    return pool_.settings().source->info().free_bytes;
  }

  [[nodiscard]] bool map(const Backed& wanted) {
    const std::size_t bytes = wanted.span.bytes();
    const bool filled = group_.backup_.bytes_in(wanted.span) > bytes / 2;
    PageHandle handle{.bytes = bytes, .for_large_block = filled, .kind = wanted.kind, .filled_next = filled};
    const Locked supplying{pages_.mutex};
    refused_kind_ = wanted.kind;
    refusal_ = Supplied::at_limit;
    if (bytes > pages_.headroom_for(wanted.kind)) return false;
    refusal_ = Supplied::device_full;
    if (!pages_.map(wanted.span.begin, {&handle, 1})) return false;
    if (wanted.kind == PageKind::spilled) pool_.supply().report_spilled();
    return true;
  }

  /// Takes the next step of an allocation's recovery, or throws if none is left.
  void make_room() {
    const bool full = refusal_ == Supplied::device_full;
    switch (step_++) {
      case 0:
        return release_idle();
      case 1:
        if (const auto on_miss = pool_.frameworks_miss_handler.load()) on_miss();
        run_deferred_tasks();
        wait_for_frees(pool_);
        pool_.spill().release_now();
        return release_idle();
      case 2:
      case 3:
        for (const auto& other :
             full ? competing_pools_of(pool_) : std::vector<std::shared_ptr<PoolState>>{}) {
          if (step_ == 4) wait_for_frees(*other);
          other->yield_memory();
        }
        return;
      default:
        if (full && !pool_.settings().traits.cpu_written && pool_.device().evict_some()) return;
        if (!ask_handler()) give_up();
        step_ = 0;
    }
  }

  void release_idle() {
    pool_.flush(true);
    pool_.storage().poll(pool_.pending_marks());
    Supply& supply = pool_.supply();
    const Locked supplying{supply.pages.mutex};
    const std::size_t room = refusal_ == Supplied::at_limit ? std::min(missing_, supply.pages.headroom()) : 0;
    if (!pool_.device().capturing()) supply.shrink(missing_ - room);
  }

  static void wait_for_frees(PoolState& pool) {
    for (const Mark& each : pool.pending_marks())
      each.timeline->wait(each.sequence, pool.storage().driver_calls);
  }

  [[nodiscard]] bool ask_handler() {
    const auto handler = pool_.handler();
    if (!handler || this_thread().in_handler || fruitless_calls_ == max_fruitless_handler_calls) return false;
    const std::int64_t before = pool_.storage().usage().bytes;
    const HandlerCall call;
    const bool again = (*handler)(missing_);
    if (pool_.storage().usage().bytes >= before) ++fruitless_calls_;
    return again;
  }

  [[noreturn]] void give_up() {
    std::string cause = "the host has no memory for its pages there";
    if (refusal_ == Supplied::at_limit) {
      cause = refused_kind_ == PageKind::spilled
                  ? text("its spilled blocks would pass spill={}", format_size(pages_.spill_limit()))
                  : text("it needs {}, which would pass the pool's limit", format_size(needed_));
    } else if (is_on_device(refused_kind_)) {
      cause = text("it needs {}, and the device has {} free", format_size(needed_),
                   format_size(free_bytes() + (needed_ - missing_)));
    }
    const PoolStats now = pool_.stats();
    const std::size_t reserved = now.reserved_bytes - (needed_ - missing_);
    const std::optional<std::size_t> limit = pool_.limit();
    throw OutOfMemory{
        {needed_, limit, now.in_use_bytes, reserved},
        text("out of memory on {}: cannot wake the group \"{}\", since {}. The pool has {} and {} "
             "reserved. The group stays asleep, and has lost nothing. Try: put another group to "
             "sleep or free blocks, and wake it again.",
             pool_.device().name(), group_.name_, cause,
             limit ? text("a limit of {}", format_size(*limit)) : "no limit", format_size(reserved))};
  }

  GroupState& group_;
  PoolState& pool_;
  PageTable& pages_;
  std::vector<Backed> handles_;
  std::size_t needed_{};   // Of the device's memory.
  std::size_t missing_{};  // The part of that which is not mapped yet.
  Supplied refusal_{};
  PageKind refused_kind_{};
  int step_{};
  int fruitless_calls_{};
};

void GroupState::wake() {
  pool_.device().require_driver("wake a group");
  const TransitionLock transition{*this, "wake"};
  if (!asleep()) return;
  require_no_capture("wake");
  unmap_stale_handles();
  Waking waking{*this};
  waking.prepare();
  has_stale_handles_ = true;
  try {
    waking.run();
  } catch (...) {
    succeeds([&] { unmap_until(SIZE_MAX); });
    throw;
  }
  has_stale_handles_ = false;
  {
    const Locked guard{pool_.storage().lock};
    report("wake");
  }
  become_awake();
  backup_.clear();
  // A GPU's driver takes several times as long to pin and unpin memory as to copy it. So the backup memory is
  // kept for the next sleep, until a `collect`.
  if (!pool_.device().backend().is_gpu()) backup_.trim();
}

}  // namespace forebay::detail
