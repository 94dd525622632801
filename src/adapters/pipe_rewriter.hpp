#pragma once

#include <cstddef>

// What lib/forebay/libforebay_pipes.so offers to libforebay, which finds it with dlopen and dlsym. The layer
// need not be loaded as a layer. This header is not installed.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

/// A `pipe T` parameter of a kernel. After the rewrite it is one `__global` pointer at the same index, which
/// takes a buffer laid out as <forebay/pipe_layout.h> says.
struct forebay_pipe_parameter {
  const char* kernel;
  unsigned index;
  const char* name;
  const char* packet_type;
  std::size_t packet_size;  ///< on the device; 0 if the source does not compile
  bool writes;
};

struct forebay_rewritten_program {
  const char* source;   ///< null if the source is refused; as it was given if it uses no pipe
  const char* options;  ///< to build `source` with
  const char* log;      ///< errors and warnings, with the user's files and lines; never null
  const forebay_pipe_parameter* parameters;
  std::size_t parameter_count;
};

/// Rewrites OpenCL C for `device` (a `cl_device_id`) of `context` (a `cl_context`), whether or not it has
/// pipes of its own, and calls `receive` once with a result that lasts until it returns. Neither function may
/// throw. It may build and run a small kernel, to learn the device's macros. Any thread may call it. The
/// result passes through a loaded layer untouched.
void forebay_pipes_rewrite(void* context, void* device, const char* source, const char* options,
                           void (*receive)(void* user, const forebay_rewritten_program* result), void* user);
}
// NOLINTEND(readability-identifier-naming)
