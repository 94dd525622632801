/* Traces, which `forebay report` and `forebay replay` read. */
#ifndef FOREBAY_C_TRACE_H
#define FOREBAY_C_TRACE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Ends an iteration in the recording that the option `trace` asks for. `label` may be null. */
FOREBAY_API forebay_status forebay_mark_step(const char* label);
/** The file that this process records in, with its rank's or its own suffix; "" without that option. */
FOREBAY_API forebay_status forebay_trace_path(const char** out);
/** Whether this process has recorded an allocation. Until then its file may hold an earlier run's. */
FOREBAY_API forebay_status forebay_trace_has_allocations(int* out);
/** Trims the recording's file to its rows, for other tools and before `_exit`. */
FOREBAY_API forebay_status forebay_flush_trace(void);
/** Writes the pool's live blocks, and the memory that it holds, as a trace for `forebay report`. It replaces
 * only an earlier state. */
FOREBAY_API forebay_status forebay_pool_write_state(forebay_pool* pool, const char* path);
/** The same, but it also replaces a file of another kind. */
FOREBAY_API forebay_status forebay_pool_write_state_forced(forebay_pool* pool, const char* path);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
