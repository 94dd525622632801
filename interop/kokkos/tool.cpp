// The Kokkos Tools library. Kokkos looks these functions up by name, so building it needs no Kokkos; their
// signatures are those of Kokkos_Profiling_C_Interface.h.
#include <forebay/trace.hpp>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <utility>

#include "../../src/trace/foreign_rows.hpp"
#include "regions.hpp"
#include "spaces.hpp"

namespace forebay::kokkos {

struct SpaceHandle {
  char name[64];
};

namespace {

constexpr int bad_input = 2;

constinit thread_local RegionPath regions;
constinit thread_local bool in_kernel = false;

std::string_view text_or_empty(const char* text) noexcept {
  return text != nullptr ? text : "";
}

/// Also called wherever a kernel cannot be running, since one that throws is never ended.
void end_kernel() noexcept {
  if (std::exchange(in_kernel, false)) regions.pop();
}

void begin_kernel(const char* name, std::uint64_t* id) noexcept {
  *id = 0;
  end_kernel();
  regions.push(text_or_empty(name));
  in_kernel = true;
}

/// A pool records its own blocks.
template <class Record>
void unless_pooled(const SpaceHandle& handle, const Record& record) {
  const std::string_view space{handle.name, strnlen(handle.name, sizeof handle.name)};
  if (space == pool_space_name) return;
  const SpaceSource source = source_of_space(space);
  record(detail::ForeignPool{source.device, source.allocator});
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void kokkosp_init_library(int /*order*/, std::uint64_t /*version*/, std::uint32_t /*devices*/,
                          void* /*device_info*/) {
  try {
    const std::string path = trace_path();
    if (path.empty()) {
      std::fputs("forebay: Kokkos is not being recorded; set FOREBAY_OPTIONS=trace=FILE\n", stderr);
      return;
    }
    detail::set_region_source([]() noexcept { return regions.text(); });
    std::fprintf(stderr, "forebay: recording Kokkos in %s\n", path.c_str());
  } catch (const std::exception& error) {
    // Now, and not after a long job has run unrecorded. Kokkos is half initialised, so no destructor may run.
    std::fprintf(stderr, "forebay: %s\n", error.what());
    std::fflush(nullptr);
    std::_Exit(bad_input);
  }
}

void kokkosp_finalize_library() {
  flush_trace();
}

/// The settings' first member. Otherwise Kokkos would fence around every kernel.
void kokkosp_request_tool_settings(std::uint32_t /*count*/, bool* requires_global_fencing) {
  *requires_global_fencing = false;
}

void kokkosp_allocate_data(SpaceHandle space, const char* label, const void* pointer, std::uint64_t bytes) {
  unless_pooled(space, [&](detail::ForeignPool pool) {
    detail::record_foreign_allocation(pool, reinterpret_cast<std::uintptr_t>(pointer), bytes,
                                      text_or_empty(label));
  });
}

void kokkosp_deallocate_data(SpaceHandle space, const char* /*label*/, const void* pointer,
                             std::uint64_t /*bytes*/) {
  unless_pooled(space, [&](detail::ForeignPool pool) {
    detail::record_foreign_free(pool, reinterpret_cast<std::uintptr_t>(pointer));
  });
}

void kokkosp_push_profile_region(const char* name) {
  end_kernel();
  regions.push(text_or_empty(name));
}

void kokkosp_pop_profile_region() {
  end_kernel();
  regions.pop();
}

void kokkosp_profile_event(const char* name) {
  // Starting the recording cannot fail here: it has started, or this is a forked child, which only warns.
  if (text_or_empty(name) == "step") mark_step();
}

void kokkosp_begin_parallel_for(const char* name, std::uint32_t /*device*/, std::uint64_t* id) {
  begin_kernel(name, id);
}
void kokkosp_begin_parallel_reduce(const char* name, std::uint32_t /*device*/, std::uint64_t* id) {
  begin_kernel(name, id);
}
void kokkosp_begin_parallel_scan(const char* name, std::uint32_t /*device*/, std::uint64_t* id) {
  begin_kernel(name, id);
}
void kokkosp_end_parallel_for(std::uint64_t /*id*/) {
  end_kernel();
}
void kokkosp_end_parallel_reduce(std::uint64_t /*id*/) {
  end_kernel();
}
void kokkosp_end_parallel_scan(std::uint64_t /*id*/) {
  end_kernel();
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace forebay::kokkos
