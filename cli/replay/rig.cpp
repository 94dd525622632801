#include "replay/rig.hpp"

#include <forebay/error.hpp>

#include <tuple>

#include "failure.hpp"
#include "replay/timing.hpp"

namespace forebay::cli {

void throw_status(forebay_status status) {
  if (status == FOREBAY_ERROR_OUT_OF_MEMORY) throw Exhausted{forebay_last_error()};
  throw Error{static_cast<ErrorCode>(status), forebay_last_error()};
}

Rig::Rig(const Setting& setting, std::size_t streams) : pool_{setting.device, setting.options} {
  if (setting.streams == StreamKind::default_first) {
    streams_.push_back(setting.device.default_stream());
    handles_.push_back(nullptr);
  }
  while (streams_.size() < streams) {
    const Stream& stream = streams_.emplace_back(setting.device);
    handles_.push_back(stream.c_handle());
    if (setting.streams == StreamKind::native) std::ignore = stream.native_handle();
  }
}

double Rig::run(const Script& script) const {
  std::vector<void*> slots(script.slots);
  return nanoseconds_of([&] { play(script, slots.data(), allocator()); }) /
         static_cast<double>(script.allocations());
}

}  // namespace forebay::cli
