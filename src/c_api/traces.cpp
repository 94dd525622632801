#include <forebay/trace.hpp>

#include "c_api/guard.hpp"

using namespace forebay::detail;

forebay_status forebay_mark_step(const char* label) {
  return guarded([&] { forebay::mark_step(label != nullptr ? label : ""); });
}

forebay_status forebay_flush_trace(void) {
  return guarded([] { forebay::flush_trace(); });
}

forebay_status forebay_pool_write_state(forebay_pool* pool, const char* path) {
  return guarded(
      [&] { forebay::write_state(forebay::Pool{required(pool, "pool")}, required(path, "path")); });
}
