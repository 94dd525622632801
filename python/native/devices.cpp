#include <forebay/event.hpp>
#include <forebay/sim.hpp>

#include <chrono>

#include "binding.hpp"

namespace forebay::python {
namespace {

using HeldEvent = Held<Event>;

auto abilities_of(const Device& device) {
  const Abilities is = device.abilities();
  return std::tuple{is.virtual_memory, is.host_accessible, is.launch,
                    is.graphs,         is.alignment,       is.largest_allocation};
}

auto memory_of(const Device& device) {
  const MemoryInfo memory = device.memory_info();
  return std::tuple{memory.total_bytes, memory.free_bytes};
}

auto list_backends() {
  std::vector<std::tuple<std::string, int, std::string, Size>> list;
  for (const BackendStatus& each : backends()) {
    list.emplace_back(each.name, static_cast<int>(each.state), each.reason, each.devices);
  }
  return list;
}

void bind_device(nb::module_& module) {
  nb::class_<Device>{module, "Device"}
      .def(nb::init<>(), no_gil)
      .def(nb::init<std::string_view>(), no_gil)
      .def_static("all", Device::all, no_gil)
      .def("name", &Device::name)
      .def("description", &Device::description)
      .def("abilities", abilities_of)
      .def("memory_info", memory_of, no_gil)
      .def(
          "default_stream", [](const Device& device) { return HeldStream{device.default_stream()}; }, no_gil)
      .def("synchronize", &Device::synchronize, no_gil)
      .def("synchronize_all", &Device::synchronize_all, no_gil);
  module.def("backends", list_backends, no_gil);
}

void bind_stream(nb::module_& module) {
  nb::class_<HeldEvent>{module, "Event"}
      .def("c_handle", [](const HeldEvent& event) { return address(event->c_handle()); })
      .def("done", method(&Event::done), no_gil)
      .def("synchronize", method(&Event::synchronize), no_gil)
      .def("native_handle", [](const HeldEvent& event) { return address(event->native_handle()); });

  nb::class_<HeldStream>{module, "Stream"}
      .def_static(
          "create", [](const Device& device) { return HeldStream{Stream{device}}; }, no_gil)
      .def_static(
          "wrap",
          [](const Device& on, Address native) { return HeldStream{Stream::wrap(on, pointer(native))}; },
          no_gil)
      .def("c_handle", [](const HeldStream& stream) { return address(stream->c_handle()); })
      .def("device", method(&Stream::device))
      .def(
          "native_handle", [](const HeldStream& stream) { return address(stream->native_handle()); }, no_gil)
      .def(
          "record", [](const HeldStream& stream) { return HeldEvent{stream->record()}; }, no_gil)
      .def(
          "wait", [](const HeldStream& stream, const HeldEvent& event) { stream->wait(*event); }, no_gil)
      .def("synchronize", method(&Stream::synchronize), no_gil);
}

Device add_device(std::optional<Size> memory, std::optional<bool> strict, std::optional<bool> paged) {
  return sim::add_device({memory, strict, paged});
}

void delay(const HeldStream& stream, std::int64_t microseconds) {
  sim::delay(*stream, std::chrono::microseconds{microseconds});
}

void bind_sim(nb::module_& module) {
  module.def("sim_add_device", add_device, nb::arg().none(), nb::arg().none(), nb::arg().none(), no_gil)
      .def("sim_fail_call", sim::fail_call, no_gil)
      .def("sim_driver_calls", sim::driver_calls, no_gil)
      .def("sim_delay", delay, no_gil);
  bind_scope<sim::Hold>(module, "Hold", [](Held<sim::Hold>* self, const HeldStream& stream) {
    new (self) Held<sim::Hold>{std::in_place, *stream};
  });
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_device(module);
  bind_stream(module);
  bind_sim(module);
}

}  // namespace forebay::python
