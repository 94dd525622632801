// Work on streams, and the order of the memory that it uses.
#include <forebay/copy.hpp>

#include <array>
#include <atomic>
#include <memory>

#include "binding.hpp"
#include "device/ordered_memory.hpp"

namespace forebay::python {
namespace {

using detail::OrderedMemory;
using detail::OrderedRange;
using HeldMemory = Held<OrderedMemory>;
using Operand = std::tuple<const HeldMemory*, Address, Size>;

/// What a stream holds of Python's. The stream needs the GIL until this has gone, since so does dropping it.
class Queued {
 public:
  explicit Queued(nb::handle object) : object_{share(object.ptr())} { ++count; }
  Queued(const Queued&) = delete;
  Queued& operator=(const Queued&) = delete;
  ~Queued() {
    object_.reset();
    --count;
  }

  void run() const { call(object_); }

  static inline std::atomic<std::size_t> count;

 private:
  SharedObject object_;
};

OrderedRange range_of(const Operand& operand) {
  const auto& [memory, start, bytes] = operand;
  return {**memory, bytes != 0 ? pointer(start) : nullptr};
}

const Stream* stream_if_given(const HeldStream* stream) noexcept {
  return stream != nullptr ? &**stream : nullptr;
}

void queue_call(const HeldStream& stream, nb::handle function) {
  const auto queued = std::make_shared<Queued>(function);
  const Interruptibly unlocked;
  stream->call([queued] { queued->run(); });
}

void queue_launch(const HeldStream& stream, nb::handle function, const std::vector<Operand>& operands,
                  Size read_count) {
  const auto queued = std::make_shared<Queued>(function);
  const Interruptibly unlocked;
  std::vector<OrderedRange> ranges;
  std::vector<Range> reads;
  std::vector<Range> writes;
  for (const Operand& each : operands) {
    ranges.push_back(range_of(each));
    (reads.size() < read_count ? reads : writes).push_back({ranges.back().data, std::get<2>(each)});
  }
  queue_in_order(ranges, &*stream,
                 [&](const Stream& chosen) { chosen.launch([queued] { queued->run(); }, reads, writes); });
}

void queue_copy(const Operand& to, const Operand& from, Size bytes, const HeldStream* stream,
                nb::handle owner) {
  const SharedObject shared = share(owner.ptr());
  const Interruptibly unlocked;
  const auto enqueue = [&](const Stream& chosen) {
    copy(pointer(std::get<1>(to)), pointer(std::get<1>(from)), bytes, chosen);
  };
  queue_in_order(std::array{range_of(to), range_of(from)}, stream_if_given(stream), enqueue, shared);
}

void queue_fill(const Operand& to, std::uint8_t value, Size bytes, const HeldStream* stream,
                nb::handle owner) {
  const SharedObject shared = share(owner.ptr());
  const Interruptibly unlocked;
  const auto enqueue = [&](const Stream& chosen) { fill(pointer(std::get<1>(to)), value, bytes, chosen); };
  queue_in_order(std::array{range_of(to)}, stream_if_given(stream), enqueue, shared);
}

struct DeviceExport {
  std::shared_ptr<void> held;
};

Held<DeviceExport> export_range(const Operand& operand, const Device& device, std::optional<Address> stream,
                                nb::handle owner) {
  const SharedObject shared = share(owner.ptr());
  const Interruptibly unlocked;
  const auto native = stream ? std::optional{pointer(*stream)} : std::nullopt;
  return DeviceExport{export_to_device(range_of(operand), device, native, shared)};
}

void describe_memory(HeldMemory* self, int kind, const HeldStream* stream, const HeldMemory* same) {
  new (self) HeldMemory{std::in_place, static_cast<OrderedMemory::Kind>(kind),
                        stream != nullptr ? std::optional{**stream} : std::nullopt,
                        same != nullptr ? &**same : nullptr};
}

void add_work(const HeldMemory& memory, const HeldStream& stream) {
  memory->add_work(*stream);
}

void add_user(const HeldMemory& memory, Address data, const HeldStream& stream) {
  memory->add_user(pointer(data), *stream);
}

}  // namespace

void bind_work(nb::module_& module) {
  const nb::class_<Held<DeviceExport>> exported{module, "DeviceExport"};
  nb::class_<HeldMemory>{module, "OrderedMemory"}
      .def("__init__", describe_memory, nb::arg(), nb::arg().none(), nb::arg().none())
      .def("add_work", add_work, no_gil)
      .def("add_user", add_user, no_gil)
      .def("wait", method(&OrderedMemory::wait), no_gil);
  module.def("call", queue_call)
      .def("launch", queue_launch)
      .def("copy", queue_copy, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("fill", queue_fill, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def("export_to_device", export_range, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("streams_need_gil", [] { return Queued::count != 0; });
}

}  // namespace forebay::python
