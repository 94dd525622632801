#include <forebay/trace.hpp>

#include "base/labels.hpp"
#include "c_api/arguments.hpp"

using namespace forebay::detail;

forebay_status forebay_mark_step(const char* label) {
  return guarded([&] { forebay::mark_step(text_or_empty(label)); });
}

forebay_status forebay_trace_path(const char** out) {
  // The path is interned as a label, so that it outlasts the recording. A forked child has a different one.
  return produce(out, [] { return label_text(HeldLabel{forebay::trace_path()}.id()).data(); });
}

forebay_status forebay_trace_has_allocations(int* out) {
  return produce(out, [] { return forebay::trace_has_allocations() ? 1 : 0; });
}

forebay_status forebay_flush_trace() {
  return guarded([] { forebay::flush_trace(); });
}

forebay_status forebay_pool_write_state(forebay_pool* pool, const char* path) {
  return guarded([&] { forebay::write_state(pool_of(pool), required(path, "path")); });
}

forebay_status forebay_pool_write_state_forced(forebay_pool* pool, const char* path) {
  return guarded([&] { forebay::write_state(pool_of(pool), required(path, "path"), true); });
}
