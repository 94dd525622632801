#include "replay/script.hpp"

#include <utility>

namespace forebay::cli {
namespace {

class ScriptWriter {
 public:
  explicit ScriptWriter(const Trace& trace) : script_{.calls = {}, .slots = 0, .streams = trace.streams} {
    script_.calls.reserve(2 * trace.allocations.size());
  }

  std::uint32_t allocate(std::uint64_t bytes, std::uint16_t stream) {
    if (vacant_.empty()) {
      vacant_.push_back(static_cast<std::uint32_t>(last_call_.size()));
      last_call_.emplace_back();
    }
    const std::uint32_t slot = vacant_.back();
    vacant_.pop_back();
    script_.calls.push_back(last_call_[slot] = {bytes, slot, stream});
    return slot;
  }

  void free(std::uint32_t slot, std::uint16_t stream) {
    script_.calls.push_back(last_call_[slot] = {last_call_[slot].bytes, slot, stream, true});
    vacant_.push_back(slot);
  }

  void use(std::uint32_t slot, std::uint16_t stream) {
    script_.calls.push_back({.slot = slot, .stream = stream, .uses = true});
    ++script_.uses;
  }

  Script finish() && {
    for (const Call& call : last_call_) {
      if (!call.frees) free(call.slot, call.stream);
    }
    script_.slots = last_call_.size();
    return std::move(script_);
  }

 private:
  Script script_;
  std::vector<Call> last_call_;  ///< By slot; uses aside.
  std::vector<std::uint32_t> vacant_;
};

}  // namespace

Script make_script(const Trace& trace, FailedRequests failed) {
  using Kind = Trace::Event::Kind;
  ScriptWriter writer{trace};
  std::vector<std::uint32_t> slot_of(trace.allocations.size());
  for (const Trace::Event& event : trace.events) {
    if (event.kind == Kind::hold || event.kind == Kind::allocate) {
      slot_of[event.index] = writer.allocate(trace.allocations[event.index].bytes, event.stream);
    } else if (event.kind == Kind::free) {
      writer.free(slot_of[event.index], event.stream);
    } else if (event.kind == Kind::use) {
      writer.use(slot_of[event.index], event.stream);
    } else if (event.kind == Kind::fail && failed == FailedRequests::retry) {
      writer.free(writer.allocate(trace.failures[event.index].bytes, event.stream), event.stream);
    }
  }
  return std::move(writer).finish();
}

}  // namespace forebay::cli
