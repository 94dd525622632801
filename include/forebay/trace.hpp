#pragma once

#include <forebay/export.h>

#include <forebay/pool.hpp>

#include <string>
#include <string_view>

// Traces, which `forebay report` and `forebay replay` read. The option `trace=FILE` records every pool of the
// process; see docs/recording.md. All of these are thread-safe. The first two start the recording if no pool
// has, and throw `Error` if the options are malformed or the file cannot be created.
namespace forebay {

/// Ends an iteration of the program in the recording. Does nothing if there is none.
FOREBAY_API void mark_step(std::string_view label = {});

/// The file that this process records in, with its rank's or its own suffix. Empty without `trace`.
[[nodiscard]] FOREBAY_API std::string trace_path();

/// Trims the file to its rows, for other tools and before `_exit`. The recording goes on.
FOREBAY_API void flush_trace();

/// Writes the pool's live blocks, and the memory that it holds, as a trace. Needs no recording.
/// Throws `Error` if the file cannot be written.
FOREBAY_API void write_state(const Pool& pool, const std::string& path);

}  // namespace forebay
