#include <forebay/pipe.hpp>

#include "binding.hpp"

namespace forebay::python {
namespace {

using HeldPipe = Held<AnyPipe>;

/// Python drops a reservation that an exception has left behind as it does any other, so only `commit`
/// commits.
struct Uncommitted {
  explicit Uncommitted(AnyReservation made) noexcept : open{std::move(made)} {}
  Uncommitted(Uncommitted&&) noexcept = default;
  ~Uncommitted() { open.cancel(); }

  mutable AnyReservation open;
};
using HeldReservation = Held<Uncommitted>;

HeldPipe create_pipe(const HeldPool& pool, Size packet_bytes, Size capacity, const HeldStream& stream) {
  return AnyPipe{*pool, packet_bytes, capacity, *stream};
}

Size write_packets(const HeldPipe& pipe, Address from, Size count, double seconds) {
  return pipe->write(pointer(from), count, Timeout{seconds});
}

Size read_packets(const HeldPipe& pipe, Address to, Size count, double seconds) {
  return pipe->read(pointer(to), count, Timeout{seconds});
}

Size fill_pipe(const HeldPipe& pipe, Address from, Size count, const HeldStream& stream) {
  return pipe->fill(pointer(from), count, *stream);
}

Size drain_pipe(const HeldPipe& pipe, Address to, Size count, const HeldStream& stream) {
  return pipe->drain(pointer(to), count, *stream);
}

std::optional<HeldReservation> reserve(const HeldPipe& pipe, bool to_write, Size count, double seconds) {
  AnyReservation made =
      to_write ? pipe->reserve_write(count, Timeout{seconds}) : pipe->reserve_read(count, Timeout{seconds});
  if (!made) return std::nullopt;
  return HeldReservation{std::in_place, std::move(made)};
}

auto parts_of(const HeldReservation& reservation) {
  const forebay_reservation& open = reservation->open.c_view();
  return std::vector{std::tuple{address(open.parts[0]), open.counts[0]},
                     std::tuple{address(open.parts[1]), open.counts[1]}};
}

}  // namespace

void bind_pipes(nb::module_& module) {
  nb::class_<HeldReservation>{module, "Reservation"}
      .def("parts", parts_of)
      .def(
          "commit", [](const HeldReservation& held) { held->open.commit(); }, no_gil)
      .def("cancel", [](const HeldReservation& held) { held->open.cancel(); }, no_gil);
  nb::class_<HeldPipe>{module, "Pipe"}
      .def_static("create", create_pipe, no_gil)
      .def("c_handle", [](const HeldPipe& pipe) { return address(pipe->c_handle()); })
      .def("write", write_packets, no_gil)
      .def("read", read_packets, no_gil)
      .def("fill", fill_pipe, no_gil)
      .def("drain", drain_pipe, no_gil)
      .def("reserve", reserve, no_gil)
      .def("size", method(&AnyPipe::size), no_gil)
      .def("close", method(&AnyPipe::close), no_gil)
      .def("closed", method(&AnyPipe::closed), no_gil)
      .def("finished", method(&AnyPipe::finished), no_gil)
      .def("range",
           [](const HeldPipe& pipe) { return std::tuple{address(pipe->range().data), pipe->range().bytes}; })
      .def("device_ring", [](const HeldPipe& pipe) { return address(pipe->device_ring()); }, no_gil);
}

}  // namespace forebay::python
