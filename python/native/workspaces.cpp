#include <forebay/array.hpp>

#include <memory>

#include "binding.hpp"

namespace forebay::python {
namespace {

using HeldWorkspace = Held<Workspace>;
using HeldArray = Held<AnyArray>;
using HeldToken = Held<std::shared_ptr<void>>;
/// The kind and the bytes of an element, the extents, and the order.
using Form = std::tuple<int, std::uint16_t, std::vector<std::int64_t>, int>;

ElementType type_in(const Form& form) {
  return {static_cast<ElementType::Kind>(std::get<0>(form)), std::get<1>(form)};
}

Shape shape_in(const Form& form) {
  return Shape{std::span<const std::int64_t>{std::get<2>(form)}, static_cast<Order>(std::get<3>(form))};
}

std::optional<Pool> pool_if_given(const HeldPool* pool) {
  return pool != nullptr ? std::optional{**pool} : std::nullopt;
}

HeldWorkspace create_workspace(const HeldStream& stream, std::string_view text, const std::string& name,
                               const nb::bytes& file, const HeldPool* device_pool,
                               const HeldPool* host_pool) {
  WorkspaceOptions options = WorkspaceOptions::parse(text);
  options.name = name;
  options.file = {file.c_str(), file.size()};
  const Interruptibly unlocked;
  options.device_pool = pool_if_given(device_pool);
  options.host_pool = pool_if_given(host_pool);
  return Workspace{*stream, options};
}

Address allocate_scratch(const HeldWorkspace& workspace, int side, Size bytes, Size alignment) {
  return address(static_cast<Side>(side) == Side::host ? workspace->allocate_host(bytes, alignment)
                                                       : workspace->allocate_device(bytes, alignment));
}

auto counters_of(const HeldWorkspace& workspace) {
  const WorkspaceStats stats = workspace->stats();
  const auto list = [](const ArenaStats& is) {
    return std::vector{is.capacity_bytes, is.offset_bytes,        is.peak_bytes,
                       is.spilled_bytes,  is.total_spilled_bytes, is.growths};
  };
  return std::tuple{list(stats.device), list(stats.host), stats.cycles, stats.open_scopes};
}

void bind_workspace(nb::module_& module) {
  const nb::class_<HeldToken> token{module, "Token"};
  nb::class_<HeldWorkspace>{module, "Workspace"}
      .def_static("create", create_workspace, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
                  nb::arg().none())
      .def("c_handle", [](const HeldWorkspace& workspace) { return address(workspace->c_handle()); })
      .def("name", [](const HeldWorkspace& workspace) { return workspace->name(); })
      .def(
          "reset", [](const HeldWorkspace& workspace) { workspace->reset(); }, no_gil)
      .def("allocate", allocate_scratch, no_gil)
      .def(
          "keep",
          [](const HeldWorkspace& workspace, Address at) { return HeldToken{workspace->keep(pointer(at))}; },
          no_gil)
      .def("stats", counters_of);
  bind_scope<Workspace::Scope>(module, "Scope", [](Held<Workspace::Scope>* self, const HeldWorkspace& of) {
    new (self) Held<Workspace::Scope>{of->open()};
  });
}

/// Filled from `data` unless that is 0.
HeldArray create_array(const Form& form, const ArrayPlace& place, const ArrayOptions& options, Address data) {
  const ElementType type = type_in(form);
  const Shape shape = shape_in(form);
  if (data == 0) return AnyArray{type, shape, place, options};
  const std::span bytes{static_cast<const std::byte*>(pointer(data)), shape.size() * type.bytes};
  return AnyArray{type, shape, bytes, place, options};
}

HeldArray in_workspace(const Form& form, Address data, const HeldWorkspace& workspace) {
  return create_array(form, *workspace, {}, data);
}

HeldArray in_pool(const Form& form, Address data, const HeldPool& pool, const HeldStream& stream,
                  const HeldPool* host_pool) {
  return create_array(form, {*pool, *stream}, {.host_pool = pool_if_given(host_pool)}, data);
}

Address side_of(const HeldArray& array, int side, int access) {
  return address(array->data(static_cast<Side>(side), static_cast<Access>(access)));
}

void move_array(const HeldArray& array, const HeldPool& pool, const HeldPool* host_pool) {
  array->move_to(*pool, {.host_pool = pool_if_given(host_pool)});
}

/// The C handle of the workspace that it is in afterwards, or 0.
Address move_outward(const HeldArray& array) {
  array->move_to_outer_scope();
  const std::optional<Workspace> workspace = array->workspace();
  return workspace ? address(workspace->c_handle()) : 0;
}

void bind_array(nb::module_& module) {
  nb::class_<HeldArray>{module, "Array"}
      .def_static("in_workspace", in_workspace, no_gil)
      .def_static("in_pool", in_pool, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), no_gil)
      .def_static("workspace_bytes",
                  [](const Form& form) { return AnyArray::workspace_bytes(type_in(form), shape_in(form)); })
      .def("c_handle", [](const HeldArray& array) { return address(array->c_handle()); })
      .def("valid", [](const HeldArray& array) { return array->valid(); })
      .def(
          "stats",
          [](const HeldArray& array) { return std::tuple{array->stats().uploads, array->stats().downloads}; })
      .def("data", side_of, no_gil)
      .def(
          "device_shape", [](const HeldArray& array) { return address(array->device_shape()); }, no_gil)
      .def(
          "read", [](const HeldArray& array, Size at, Address to) { array->read_range(at, 1, pointer(to)); },
          no_gil)
      .def(
          "write",
          [](const HeldArray& array, Size at, Address from) { array->write_range(at, 1, pointer(from)); },
          no_gil)
      .def("move_to", move_array, nb::arg(), nb::arg().none(), no_gil)
      .def(
          "move_to_workspace", [](const HeldArray& array, const HeldWorkspace& to) { array->move_to(*to); },
          no_gil)
      .def("move_to_outer_scope", move_outward, no_gil)
      .def(
          "lock", [](const HeldArray& array) { return address(array->lock()); }, no_gil)
      .def(
          "unlock", [](const HeldArray& array) { array->unlock(); }, no_gil)
      .def("locked", [](const HeldArray& array) { return array->locked(); }, no_gil);
}

}  // namespace

void bind_workspaces(nb::module_& module) {
  bind_workspace(module);
  bind_array(module);
}

}  // namespace forebay::python
