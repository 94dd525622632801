#include "replay/script.hpp"

namespace forebay::cli {

Script make_script(const Trace& trace) {
  Script script{.calls = {}, .slots = 0, .streams = trace.streams};
  script.calls.reserve(2 * trace.allocations.size());
  std::vector<std::uint32_t> slot_of(trace.allocations.size());
  std::vector<Call> last_call;  // By slot.
  std::vector<std::uint32_t> vacant;

  for (const Trace::Event& event : trace.events) {
    const bool frees = event.kind == Trace::Event::Kind::free;
    if (!frees && event.kind != Trace::Event::Kind::allocate && event.kind != Trace::Event::Kind::hold)
      continue;
    std::uint32_t& slot = slot_of[event.index];
    if (frees) {
      vacant.push_back(slot);
    } else if (vacant.empty()) {
      slot = static_cast<std::uint32_t>(last_call.size());
      last_call.emplace_back();
    } else {
      slot = vacant.back();
      vacant.pop_back();
    }
    last_call[slot] = {trace.allocations[event.index].bytes, slot, event.stream, frees};
    script.calls.push_back(last_call[slot]);
  }

  for (const Call& call : last_call) {
    if (!call.frees) script.calls.push_back({call.bytes, call.slot, call.stream, true});
  }
  script.slots = last_call.size();
  return script;
}

}  // namespace forebay::cli
