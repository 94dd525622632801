#include "managed/host_view.hpp"

#include <sys/mman.h>

#include <atomic>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/virtual_memory.hpp"
#include "managed/backing_file.hpp"
#include "managed/host_copy.hpp"

namespace forebay::detail::paging {
namespace {

using managed::Trap;

std::atomic<std::uint64_t> view_change_count;

/// Changes each piece's rights by userfaultfd: before it is copied if they shrink, and after if they grow.
class PieceChange final : public PieceWork {
 public:
  PieceChange(Address view, Address alias, Rights from, Rights to) noexcept
      : view_{view}, alias_{alias}, from_{from}, to_{to} {}

  void before(std::size_t offset, std::size_t bytes) noexcept override {
    if (to_ < from_) change(offset, bytes);
  }
  void after(std::size_t offset, std::size_t bytes) noexcept override {
    if (to_ > from_) change(offset, bytes);
  }
  [[nodiscard]] bool failed() const noexcept { return failed_; }

 private:
  void change(std::size_t offset, std::size_t bytes) noexcept {
    if (!succeeds([&] { userfault::change(view_ + offset, alias_ + offset, bytes, from_, to_); }))
      failed_ = true;
  }

  Address view_;
  Address alias_;
  Rights from_;
  Rights to_;
  std::atomic<bool> failed_;
};

int protection_for(Rights rights) noexcept {
  if (rights == Rights::none) return PROT_NONE;
  return rights == Rights::read ? PROT_READ : PROT_READ | PROT_WRITE;
}

}  // namespace

bool serves_system_calls(Trap trap) {
  return trap == Trap::userfaultfd && userfault::serves_kernel();
}

std::uint64_t view_changes() noexcept {
  return view_change_count;
}

std::unique_ptr<HostView> HostView::create(std::size_t bytes, Trap trap) {
  std::unique_ptr<HostView> view{new HostView{align_up(bytes, managed::page_bytes), trap}};
  return view->map() ? std::move(view) : nullptr;
}

bool HostView::map() {
  view_ = address_of(reserve_addresses(addresses(), page_bytes));
  alias_ = address_of(reserve_addresses(bytes_, page_bytes));
  if (view_ == 0 || alias_ == 0) return false;
  file_offset_ = immortal<BackingFile>().take(file_bytes());
  if (!file_offset_) return false;
  const int file = immortal<BackingFile>().descriptor();
  const auto offset = static_cast<off_t>(*file_offset_);
  const auto map_at = [&](Address address) {
    void* at = pointer_to(address);
    if (mmap(at, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_NORESERVE, file, offset) !=
        at) {
      return false;
    }
    // With huge pages, touching one page would commit 512. A kernel without them refuses the advice, which is
    // as good.
    madvise(at, bytes_, MADV_NOHUGEPAGE);
    // A child would share the parent's pages and none of its traps, and a core dump would commit them all.
    return madvise(at, bytes_, MADV_DONTFORK) == 0 && madvise(at, bytes_, MADV_DONTDUMP) == 0;
  };
  mapped_ = map_at(view_) && map_at(alias_);
  return mapped_;
}

HostView::~HostView() {
  if (view_ != 0) release_addresses(pointer_to(view_), addresses());
  if (alias_ == 0) return;
  // Offsets that still hold data must not serve another allocation.
  const bool emptied = !mapped_ || madvise(alias(0), bytes_, MADV_REMOVE) == 0;
  if (file_offset_ && emptied) immortal<BackingFile>().give_back(*file_offset_, file_bytes());
  release_addresses(alias(0), bytes_);
}

std::size_t HostView::addresses() const noexcept {
  return align_up(bytes_, page_bytes);
}

void HostView::restrict(Span span, Rights most) {
  if (trap_ == Trap::none) return;
  if (trap_ == Trap::protection) install_signal_trap();
  if (serves_system_calls(trap_) && !watched_) start_watching();
  for (const auto& run : rights_.in(span)) {
    if (run.value > most) change(run.span, run.value, most);
  }
}

void HostView::grant(Span span, Rights rights) {
  for (const auto& run : rights_.in(span)) {
    if (run.value != rights) change(run.span, run.value, rights);
  }
}

// Protecting or watching a range takes the lock of the whole address space, so pieces would only take turns.
bool HostView::changes_in_pieces(Span span) const {
  return watched_ && rights_.at(span.begin).span.covers(span);
}

void HostView::send(Span span, Rights most, void* to) {
  const Rights before = rights_.at(span.begin).value;
  const Rights after = std::min(before, most);
  PieceChange closing{view_ + span.begin, alias_ + span.begin, before, after};
  copy_on_host(to, alias(span.begin), span.bytes(), closing);
  if (!closing.failed()) {
    last_change_ = ++view_change_count;
    rights_.assign(span, after);
    return;
  }
  // Some of it may still be open, and may have been written since it was copied.
  change(span, before, after);
  PieceWork nothing;
  copy_on_host(to, alias(span.begin), span.bytes(), nothing);
}

// A page that has its rights on record but could not be mapped is mapped by its next fault.
void HostView::receive(Span span, const void* from, Rights rights) noexcept {
  const bool recorded = succeeds([&] { rights_.assign(span, rights); });
  PieceChange opening{view_ + span.begin, alias_ + span.begin, Rights::none,
                      recorded ? rights : Rights::none};
  copy_on_host(alias(span.begin), from, span.bytes(), opening);
  last_change_ = ++view_change_count;
}

void HostView::map_again(Span page) {
  if (const Rights rights = rights_.at(page.begin).value; rights != Rights::none)
    change(page, rights, rights);
}

bool HostView::has_kept_out(const Fault& fault) const {
  const Rights needed = fault.write ? Rights::write : Rights::read;
  return last_change_ <= fault.changes_seen && rights_.at(fault.address - view_).value < needed;
}

std::vector<Span> HostView::touched(Span span) const {
  const BackingFile& file = immortal<BackingFile>();
  const std::size_t start = file_offset_.value_or(0);
  const auto in_view = [&](std::size_t offset) { return std::min(offset - start, bytes_); };
  std::vector<Span> runs;
  for (std::size_t at = in_view(file.next_data(start + span.begin)); at < span.end;
       at = in_view(file.next_data(start + runs.back().end))) {
    runs.push_back({at, in_view(file.next_hole(start + at))});
  }
  return runs;
}

// Pages that the program could use stay usable without a fault. The others are known to be closed.
void HostView::start_watching() {
  RunMap<Rights> rights{bytes_, Rights::none};
  for (const Span run : touched({0, bytes_})) {
    madvise(pointer_to(view_ + run.begin), run.bytes(), MADV_POPULATE_WRITE);
    rights.assign(run, Rights::write);
  }
  userfault::watch(view_, bytes_);
  watched_ = true;
  for (const auto& [span, value] : rights.in({0, bytes_})) {
    if (value == Rights::none) change(span, Rights::write, Rights::none);
  }
}

void HostView::change(Span span, Rights from, Rights to) {
  if (trap_ == Trap::none || (serves_system_calls(trap_) && !watched_)) return;
  if (trap_ == Trap::userfaultfd) {
    userfault::change(view_ + span.begin, alias_ + span.begin, span.bytes(), from, to);
    last_change_ = ++view_change_count;
  } else if (mprotect(pointer_to(view_ + span.begin), span.bytes(), protection_for(to)) != 0) {
    fail(ErrorCode::out_of_memory,
         "cannot protect managed memory: the process has too many mappings; raise vm.max_map_count, or queue "
         "fewer scopes at once");
  }
  rights_.assign(span, to);
}

}  // namespace forebay::detail::paging
