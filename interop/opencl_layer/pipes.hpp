#pragma once

#include "sharing.hpp"
#include "table.hpp"

namespace forebay::pipes {

/// To the driver, a pipe is a buffer.
struct PipeRecord {
  cl_context context = nullptr;
  cl_mem_flags flags = 0;
  cl_uint packet_size = 0;
  cl_uint max_packets = 0;
  bool has_properties = false;
  Sharing sharing{};
};

[[nodiscard]] inline Table<cl_mem, PipeRecord>& pipe_table() {
  return immortal<Table<cl_mem, PipeRecord>>();
}

void override_memory_calls(Dispatch& layer);

}  // namespace forebay::pipes
