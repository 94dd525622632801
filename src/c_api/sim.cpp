#include <forebay/sim.hpp>
#include <forebay/size.hpp>

#include <chrono>

#include "base/fail.hpp"
#include "base/option_syntax.hpp"
#include "c_api/guard.hpp"

namespace sim = forebay::sim;
using namespace forebay::detail;

struct forebay_sim_hold {
  sim::Hold hold;
};

forebay_status forebay_sim_add_device(const char* options, const char** out) {
  return produce(out, [&] {
    sim::DeviceOptions to;
    apply_options(
        text_or_empty(options), "a simulated device",
        {{"memory", [&](std::string_view value) { to.memory = forebay::parse_size(value); }},
         {"strict", [&](std::string_view value) { to.strict = parse_switch(value); }},
         {"virtual_memory", [&](std::string_view value) { to.virtual_memory = parse_switch(value); }}});
    return sim::add_device(to).name().c_str();
  });
}

forebay_status forebay_sim_fail_call(const char* device, uint64_t n) {
  return guarded([&] { sim::fail_call(device_or_default(device), n); });
}

forebay_status forebay_sim_driver_calls(const char* device, uint64_t* out) {
  return produce(out, [&] { return sim::driver_calls(device_or_default(device)); });
}

forebay_status forebay_sim_delay(forebay_stream* stream, double seconds) {
  return guarded([&] {
    const std::chrono::duration<double> pause{seconds};
    const bool in_range = seconds >= 0 && pause <= std::chrono::days{1};  // False for NaN.
    if (!in_range) {
      fail(forebay::ErrorCode::invalid_argument, "a delay is from 0 seconds to a day, not {} seconds",
           seconds);
    }
    sim::delay(stream_or_default(stream), std::chrono::round<std::chrono::microseconds>(pause));
  });
}

forebay_status forebay_sim_hold_create(forebay_stream* stream, forebay_sim_hold** out) {
  return produce(out, [&] { return new forebay_sim_hold{sim::Hold{stream_or_default(stream)}}; });
}

void forebay_sim_hold_destroy(forebay_sim_hold* hold) {
  delete hold;
}
