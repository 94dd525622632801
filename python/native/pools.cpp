#include <forebay/buffer.hpp>
#include <forebay/label.hpp>
#include <forebay/texture.hpp>

#include "base/borrowed_labels.hpp"
#include "binding.hpp"
#include "buffer/ordering.hpp"
#include "pool/named_groups.hpp"

namespace forebay::python {
namespace {

using HeldBuffer = Held<Buffer>;
using Block = std::tuple<Address, Size, std::string, Device, int, bool, bool>;

/// For a function that gives copies of labels, and so need not keep them for the life of the process.
constexpr nb::call_guard<Interruptibly, detail::BorrowedLabels> copies_labels;

Block tuple_of(const BlockInfo& block) {
  return {address(block.base),
          block.bytes,
          std::string{block.label},
          block.device,
          static_cast<int>(block.memory),
          block.locked,
          block.managed};
}

std::vector<Block> tuples_of(const std::vector<BlockInfo>& blocks) {
  std::vector<Block> list;
  list.reserve(blocks.size());
  for (const BlockInfo& block : blocks) list.push_back(tuple_of(block));
  return list;
}

auto tuples_of(const std::vector<LabelTotal>& totals) {
  std::vector<std::tuple<std::string, Size, Size>> list;
  list.reserve(totals.size());
  for (const LabelTotal& total : totals) list.emplace_back(total.label, total.bytes, total.blocks);
  return list;
}

auto stats_of(const HeldPool& pool) {
  const PoolStats is = pool->stats();
  const PageStats pages = pool->page_stats();
  const ElasticStats away = pool->elastic_stats();
  return std::vector{
      is.in_use_bytes,         is.in_use_blocks,    is.reserved_bytes,       is.reserved_blocks,
      is.locked_bytes,         is.locked_blocks,    is.peak_in_use_bytes,    is.peak_reserved_bytes,
      is.driver_calls,         is.metadata_bytes,   pages.handles_created,   pages.moved_bytes,
      pages.stall_nanoseconds, away.spilled_bytes,  away.peak_spilled_bytes, away.spills,
      away.host_bytes,         away.sleeping_bytes, away.kept_bytes,         away.exported_blocks};
}

HeldPool create_pool(const Device& device, std::string_view options) {
  return Pool::from_options(device, options);
}

HeldPool default_pool(const Device& device, int memory) {
  return device.default_pool(static_cast<MemoryKind>(memory));
}

Address allocate(const HeldPool& pool, Size bytes, const HeldStream& stream) {
  const std::optional<Group> group = detail::thread_group_in(*pool);
  return address(group ? group->allocate(bytes, *stream) : pool->allocate(bytes, *stream));
}

Address allocate_aligned(const HeldPool& pool, Size bytes, Size alignment, const HeldStream& stream) {
  const std::optional<Group> group = detail::thread_group_in(*pool);
  return address(group ? group->allocate_aligned(bytes, alignment, *stream)
                       : pool->allocate_aligned(bytes, alignment, *stream));
}

void free_block(const HeldPool& pool, Address block, const HeldStream& stream) {
  pool->free(pointer(block), *stream);
}

HeldBuffer make_buffer(const HeldPool& pool, Size bytes, std::string_view label, const HeldStream& stream) {
  const std::optional<Group> group = detail::thread_group_in(*pool);
  return group ? group->buffer(bytes, label, *stream) : pool->buffer(bytes, label, *stream);
}

void set_handler(const HeldPool& pool, nb::handle function) {
  const SharedObject shared = function.is_none() ? nullptr : share(function.ptr());
  const WithoutGil unlocked;
  std::function<bool(Size)> handler;
  if (shared) handler = [shared](Size bytes) { return call(shared, bytes); };
  pool->set_out_of_memory_handler(std::move(handler));
}

void bind_pool(nb::module_& module) {
  nb::class_<HeldPool>{module, "Pool"}
      .def_static("create", create_pool, no_gil)
      .def_static("default", default_pool, no_gil)
      .def("c_handle", [](const HeldPool& pool) { return address(pool->c_handle()); })
      .def("memory", [](const HeldPool& pool) { return static_cast<int>(pool->memory()); })
      .def("allocate", allocate, no_gil)
      .def("allocate_aligned", allocate_aligned, no_gil)
      .def("free", free_block, no_gil)
      .def("buffer", make_buffer, no_gil)
      .def("collect", method(&Pool::collect), no_gil)
      .def("set_out_of_memory_handler", set_handler, nb::arg().none())
      .def("limit", method(&Pool::limit))
      .def("spill", method(&Pool::spill))
      .def("set_spill", method(&Pool::set_spill), no_gil)
      .def("step", method(&Pool::step))
      .def("set_limit", method(&Pool::set_limit), no_gil)
      .def("set_step", method(&Pool::set_step), no_gil)
      .def("stats", stats_of, no_gil)
      .def("reset_peaks", method(&Pool::reset_peaks), no_gil)
      .def(
          "blocks", [](const HeldPool& pool) { return tuples_of(pool->blocks()); }, copies_labels)
      .def(
          "labels", [](const HeldPool& pool) { return tuples_of(pool->labels()); }, copies_labels)
      .def("validate", method(&Pool::validate), no_gil);
}

std::optional<Block> block_at(Address inside) {
  const std::optional<BlockInfo> block = forebay::find(pointer(inside));
  return block ? std::optional{tuple_of(*block)} : std::nullopt;
}

auto list_live_blocks(const std::optional<Device>& device, std::optional<int> memory) {
  return tuples_of(live_blocks({device, enum_if_given<MemoryKind>(memory)}));
}

auto list_live_labels(const std::optional<Device>& device, std::optional<int> memory) {
  return tuples_of(live_labels({device, enum_if_given<MemoryKind>(memory)}));
}

void bind_blocks(nb::module_& module) {
  module.def("find", block_at, copies_labels)
      .def(
          "record_use", [](Address inside, const HeldStream& by) { record_use(pointer(inside), *by); },
          no_gil)
      .def(
          "lock", [](Address inside) { lock(pointer(inside)); }, no_gil)
      .def(
          "unlock", [](Address inside) { unlock(pointer(inside)); }, no_gil)
      .def("live_blocks", list_live_blocks, nb::arg().none(), nb::arg().none(), copies_labels)
      .def("live_labels", list_live_labels, nb::arg().none(), nb::arg().none(), copies_labels)
      .def("current_label", [] { return std::string{current_label()}; }, copies_labels);
  bind_scope<LabelScope>(module, "LabelScope", [](Held<LabelScope>* self, std::string_view label) {
    new (self) Held<LabelScope>{std::in_place, label};
  });
}

HeldBuffer adopt(Address data, Size bytes, std::string_view label, const HeldStream& stream, int memory,
                 nb::handle owner) {
  const SharedObject shared = share(owner.ptr());
  const WithoutGil unlocked;
  return Buffer::adopt(
      pointer(data), bytes, label, *stream, [shared](void* /*data*/) {}, static_cast<MemoryKind>(memory));
}

std::optional<HeldBuffer> buffer_at(Address inside) {
  Buffer buffer = Buffer::find(pointer(inside));
  if (!buffer) return std::nullopt;
  return HeldBuffer{std::move(buffer)};
}

auto texture_of(const HeldBuffer& buffer, Address first, Size element_bytes) {
  const forebay_texture view = detail::make_texture(pointer(first), element_bytes, *buffer);
  return std::tuple{view.size, view.native_handle, view.first_texel};
}

Held<detail::OrderedMemory> memory_of_buffer(const HeldBuffer& buffer) {
  return detail::ordered_memory_of(*buffer);
}

void bind_buffer(nb::module_& module) {
  nb::class_<HeldBuffer>{module, "Buffer"}
      .def_static("adopt", adopt, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_static("find", buffer_at, no_gil)
      .def("c_handle", [](const HeldBuffer& buffer) { return address(buffer->c_handle()); })
      .def("address", [](const HeldBuffer& buffer) { return address(buffer->data()); })
      .def("nbytes", method(&Buffer::bytes))
      .def("device", method(&Buffer::device))
      .def("use_count", method(&Buffer::use_count))
      .def(
          "label", [](const HeldBuffer& buffer) { return std::string{buffer->label()}; }, copies_labels)
      .def(
          "memory", [](const HeldBuffer& buffer) { return static_cast<int>(buffer->memory()); }, no_gil)
      .def(
          "stream", [](const HeldBuffer& buffer) { return HeldStream{buffer->stream()}; }, no_gil)
      .def("lock", method(&Buffer::lock), no_gil)
      .def("unlock", method(&Buffer::unlock), no_gil)
      .def("locked", method(&Buffer::locked), no_gil)
      .def("ordered_memory", memory_of_buffer, no_gil)
      .def("texture", texture_of, no_gil);
}

}  // namespace

void bind_pools(nb::module_& module) {
  bind_pool(module);
  bind_blocks(module);
  bind_buffer(module);
}

}  // namespace forebay::python
