#include <forebay/workspace.hpp>

#include "c_api/arguments.hpp"

using forebay::Workspace;
using namespace forebay::detail;

struct forebay_workspace_scope {
  Workspace::Scope scope;
};

namespace {

Workspace workspace_of(forebay_workspace* workspace) {
  return Workspace{required(workspace, "workspace")};
}

}  // namespace

forebay_status forebay_workspace_create(forebay_stream* stream, const char* options,
                                        const forebay_workspace_memory* memory, forebay_workspace** out) {
  return produce(out, [&] {
    auto parsed = forebay::WorkspaceOptions::parse(text_or_empty(options));
    if (memory != nullptr) {
      parsed.device_pool = pool_if_given(memory->device_pool);
      parsed.host_pool = pool_if_given(memory->host_pool);
      parsed.device_memory = memory->device_memory;
      parsed.host_memory = memory->host_memory;
    }
    const bool of_pool = stream == nullptr && parsed.device_pool;
    return hand_over(Workspace{
        of_pool ? parsed.device_pool->device().default_stream() : stream_or_default(stream), parsed});
  });
}

void forebay_workspace_destroy(forebay_workspace* workspace) {
  if (workspace != nullptr) release(workspace);
}

forebay_status forebay_workspace_open(forebay_workspace* workspace, forebay_workspace_scope** out) {
  return produce(out, [&] { return new forebay_workspace_scope{workspace_of(workspace).open()}; });
}

void forebay_workspace_scope_close(forebay_workspace_scope* scope) {
  delete scope;
}

forebay_status forebay_workspace_reset(forebay_workspace* workspace) {
  return guarded([&] { workspace_of(workspace).reset(); });
}

forebay_status forebay_workspace_allocate(forebay_workspace* workspace, forebay_side side, size_t bytes,
                                          size_t alignment, void** out) {
  return produce(out, [&] {
    const Workspace scratch = workspace_of(workspace);
    const std::size_t unit = alignment != 0 ? alignment : alignof(std::max_align_t);
    return side_of(side) == forebay::Side::host ? scratch.allocate_host(bytes, unit)
                                                : scratch.allocate_device(bytes, unit);
  });
}

forebay_status forebay_workspace_stat(forebay_workspace* workspace, const char* name, uint64_t* out) {
  return produce(out, [&] {
    const auto [device, host, cycles, open_scopes] = workspace_of(workspace).stats();
    return value_named(name, "counter",
                       {{"device_capacity_bytes", device.capacity_bytes},
                        {"device_offset_bytes", device.offset_bytes},
                        {"device_peak_bytes", device.peak_bytes},
                        {"device_spilled_bytes", device.spilled_bytes},
                        {"device_total_spilled_bytes", device.total_spilled_bytes},
                        {"device_growths", device.growths},
                        {"host_capacity_bytes", host.capacity_bytes},
                        {"host_offset_bytes", host.offset_bytes},
                        {"host_peak_bytes", host.peak_bytes},
                        {"host_spilled_bytes", host.spilled_bytes},
                        {"host_total_spilled_bytes", host.total_spilled_bytes},
                        {"host_growths", host.growths},
                        {"cycles", cycles},
                        {"open_scopes", open_scopes}});
  });
}
