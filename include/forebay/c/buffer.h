/* Buffers: counted handles. Each function that gives one adds a reference, which the caller releases. A kind
 * of memory is "device" or "pinned". To lock a buffer or record a use of it, pass its data to the functions
 * of pool.h. */
#ifndef FOREBAY_C_BUFFER_H
#define FOREBAY_C_BUFFER_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>
#include <forebay/c/pool.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The last reference frees the memory on `stream`, which must not be borrowed. A null label is the thread's.
 */
FOREBAY_API forebay_status forebay_buffer_create(forebay_pool* pool, size_t bytes, const char* label,
                                                 forebay_stream* stream, forebay_buffer** out);
/** Tracks memory that something else allocated on the stream's device; a null `memory` is "device".
 * `deleter`, which may be null, runs after the last release and the work queued by then, perhaps on another
 * thread. */
FOREBAY_API forebay_status forebay_buffer_adopt(void* data, size_t bytes, const char* label,
                                                forebay_stream* stream, const char* memory,
                                                void (*deleter)(void* data, void* arg), void* arg,
                                                forebay_buffer** out);
/** The buffer that holds `ptr`. A null `device` or `memory` matches any. A miss is
 * FOREBAY_ERROR_INVALID_ARGUMENT. */
FOREBAY_API forebay_status forebay_buffer_find(const void* ptr, const char* device, const char* memory,
                                               forebay_buffer** out);
/** Returns `buffer`. This and the next six take null as an invalid buffer, and give null, 0 or "". */
FOREBAY_API forebay_buffer* forebay_buffer_retain(forebay_buffer* buffer);
FOREBAY_API void forebay_buffer_release(forebay_buffer* buffer);
FOREBAY_API void* forebay_buffer_data(forebay_buffer* buffer);
FOREBAY_API size_t forebay_buffer_bytes(forebay_buffer* buffer);
FOREBAY_API size_t forebay_buffer_use_count(forebay_buffer* buffer);
FOREBAY_API const char* forebay_buffer_label(forebay_buffer* buffer);
FOREBAY_API const char* forebay_buffer_device(forebay_buffer* buffer);
/** As forebay_pool_blocks and forebay_pool_labels, for every pool and the adopted memory outside them. A null
 * `device` or `memory` matches any. */
FOREBAY_API forebay_status forebay_live_blocks(const char* device, const char* memory,
                                               void (*visit)(const forebay_block_info* block, void* arg),
                                               void* arg);
FOREBAY_API forebay_status forebay_live_labels(const char* device, const char* memory,
                                               void (*visit)(const forebay_label_total* total, void* arg),
                                               void* arg);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
