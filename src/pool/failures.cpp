// What a pool says when it cannot do what was asked.
#include <forebay/size.hpp>

#include <algorithm>

#include "base/borrowed_labels.hpp"
#include "base/fail.hpp"
#include "base/words.hpp"
#include "device/lookup.hpp"
#include "pool/pool_state.hpp"

namespace forebay::detail {
namespace {

constexpr std::size_t labels_to_name = 5;

std::string largest_labels(const std::vector<LabelTotal>& totals) {
  std::string list;
  for (std::size_t index = 0; index < std::min(totals.size(), labels_to_name); ++index) {
    append_to_list(list, describe(totals[index]));
  }
  return list.empty() ? list : text(" Largest labels: {}.", list);
}

}  // namespace

std::string describe(const LabelTotal& total) {
  return text("{} {} in {} block{}", total.label.empty() ? "(no label)" : text("\"{}\"", total.label),
              format_size(total.bytes), total.blocks, total.blocks == 1 ? "" : "s");
}

void PoolState::fail_bad_free(Address address) const {
  const BorrowedLabels borrowed;
  const auto [block, device, memory] = look_up(address);
  if (block.owner != nullptr) {
    fail(ErrorCode::invalid_argument,
         "cannot free {:#x}: it belongs to the buffer \"{}\", which frees it; drop that buffer's handles "
         "instead",
         address, label_text(block.label));
  }
  if (block.base != 0 && block.base != address) {
    fail(ErrorCode::invalid_argument,
         "cannot free {:#x}: it is an interior pointer, {} bytes into the block at {:#x}; free the block's "
         "start",
         address, address - block.base, block.base);
  }
  if (device == nullptr) {
    fail(ErrorCode::invalid_argument,
         "cannot free {:#x}: no pool owns it, so it was not allocated by Forebay or was freed already",
         address);
  }
  if (storage_.regions.find(address) == nullptr) {
    fail(ErrorCode::invalid_argument,
         "cannot free {:#x}: it belongs to another pool, on {}; free it through the pool that allocated it",
         address, device->name());
  }
  fail(ErrorCode::invalid_argument,
       "cannot free {:#x}: no live block starts there, so this is a double free or a pointer that was never "
       "allocated",
       address);
}

void PoolState::fail_out_of_memory(const Request& request, std::string_view cause, std::string_view advice) {
  const std::size_t requested = request.requested;
  if (storage_.observer) {
    const Locked guard{storage_.lock};
    storage_.observer->on_failure(requested, request.label, number_of(request.position.timeline));
  }
  pools_observer().on_out_of_memory(*this, requested, request.label);
  const BorrowedLabels borrowed;
  const PoolStats now = stats();
  const std::optional<std::size_t> limit_now = limit();
  const std::string locked =
      now.locked_bytes == 0 ? "" : text(" ({} of it locked)", format_size(now.locked_bytes));
  throw OutOfMemory{
      {requested, limit_now, now.in_use_bytes, now.reserved_bytes},
      text("out of {}memory on {}: cannot allocate {} ({} bytes), since {}. The pool has {}, "
           "{} in use{} and {} "
           "reserved.{} Try: {}.",
           settings().memory == MemoryKind::pinned ? "pinned " : "", device().name(), format_size(requested),
           requested, cause, limit_now ? text("a limit of {}", format_size(*limit_now)) : "no limit",
           format_size(now.in_use_bytes), locked, format_size(now.reserved_bytes), largest_labels(labels()),
           advice)};
}

}  // namespace forebay::detail
