#include <forebay/block.hpp>
#include <forebay/buffer.hpp>

#include <vector>

#include "c_api/arguments.hpp"
#include "device/lookup.hpp"

using namespace forebay::detail;

namespace {

forebay_block_info c_record_of(const forebay::BlockInfo& block) noexcept {
  return {block.base,
          block.bytes,
          block.label.data(),
          block.device.name().c_str(),
          kind_name(block.memory),
          block.locked ? 1 : 0,
          block.managed ? 1 : 0};
}

forebay_label_total c_record_of(const forebay::LabelTotal& total) noexcept {
  return {total.label.data(), total.bytes, total.blocks};
}

template <class Item, class Record>
void visit_each(const std::vector<Item>& items, void (*visit)(const Record*, void*), void* arg) {
  if (visit == nullptr) fail_null_argument("visit");
  for (const Item& item : items) {
    const Record record = c_record_of(item);
    visit(&record, arg);
  }
}

}  // namespace

forebay_status forebay_find_info(const void* ptr, forebay_block_info* out) {
  return produce(out, [&] {
    const std::optional<forebay::BlockInfo> block = forebay::find(ptr);
    if (!block) fail_not_in_block(address_of(ptr), "find");
    return c_record_of(*block);
  });
}

forebay_status forebay_pool_blocks(forebay_pool* pool,
                                   void (*visit)(const forebay_block_info* block, void* arg), void* arg) {
  return guarded([&] { visit_each(pool_of(pool).blocks(), visit, arg); });
}

forebay_status forebay_pool_labels(forebay_pool* pool,
                                   void (*visit)(const forebay_label_total* total, void* arg), void* arg) {
  return guarded([&] { visit_each(pool_of(pool).labels(), visit, arg); });
}

forebay_status forebay_live_blocks(const char* device, const char* memory,
                                   void (*visit)(const forebay_block_info* block, void* arg), void* arg) {
  return guarded([&] { visit_each(forebay::live_blocks(filter_of(device, memory)), visit, arg); });
}

forebay_status forebay_live_labels(const char* device, const char* memory,
                                   void (*visit)(const forebay_label_total* total, void* arg), void* arg) {
  return guarded([&] { visit_each(forebay::live_labels(filter_of(device, memory)), visit, arg); });
}
