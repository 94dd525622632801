/* Pools, and their blocks. */
#ifndef FOREBAY_C_POOL_H
#define FOREBAY_C_POOL_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A live block, as it was when asked. */
typedef struct forebay_block_info {
  void* base;
  size_t bytes; /* as requested */
  const char* label;
  const char* device;
  const char* memory; /* "device" or "pinned" */
  int locked;
  int managed; /* it is a managed allocation, and no pool's */
} forebay_block_info;

/** The live blocks that carry one label. */
typedef struct forebay_label_total {
  const char* label;
  size_t bytes; /* as requested */
  size_t blocks;
} forebay_label_total;

/** Options are pairs such as "limit=2GiB,strategy=exact". */
FOREBAY_API forebay_status forebay_pool_create(const char* device, const char* options, forebay_pool** out);
/** The device's shared pool of "pinned" or, with null too, "device" memory. It lasts as long as the process;
 * destroying the handle is allowed, not needed. */
FOREBAY_API forebay_status forebay_pool_default(const char* device, const char* memory, forebay_pool** out);
/** The pool's memory goes too, live blocks included, once queued work has finished with it. */
FOREBAY_API void forebay_pool_destroy(forebay_pool* pool);
/** The name of its device. */
FOREBAY_API forebay_status forebay_pool_device(forebay_pool* pool, const char** out);
/** Its kind of memory: "device" or "pinned". */
FOREBAY_API forebay_status forebay_pool_memory(forebay_pool* pool, const char** out);
/** Waits for pending frees, empties every thread's cache, and returns all that it can to the driver. */
FOREBAY_API forebay_status forebay_pool_collect(forebay_pool* pool);
/** A counter by name, such as "in_use_bytes", "step", or "limit", which is SIZE_MAX if there is none. An
 * unknown name's error lists the known ones. */
FOREBAY_API forebay_status forebay_pool_stat(forebay_pool* pool, const char* name, uint64_t* out);
/** Starts both peaks again from the present figures. */
FOREBAY_API forebay_status forebay_pool_reset_peaks(forebay_pool* pool);
/** 0 is no limit. Idle memory beyond it goes back first; if live blocks hold more, it fails and the old limit
 * stays. */
FOREBAY_API forebay_status forebay_pool_set_limit(forebay_pool* pool, size_t bytes);
/** The most host memory that requests which would fail may spill to; 0 is none. */
FOREBAY_API forebay_status forebay_pool_set_spill(forebay_pool* pool, size_t bytes);
/** Later requests are rounded up to a multiple of `bytes`. */
FOREBAY_API forebay_status forebay_pool_set_step(forebay_pool* pool, size_t bytes);
/** `handler` runs when all other recovery has failed, and returns non-zero for another try. Null removes it.
 */
FOREBAY_API forebay_status forebay_pool_set_out_of_memory_handler(forebay_pool* pool,
                                                                  int (*handler)(size_t bytes, void* arg),
                                                                  void* arg);
/** Calls `visit` with each live or locked block, by address. The record is valid during its visit. */
FOREBAY_API forebay_status forebay_pool_blocks(forebay_pool* pool,
                                               void (*visit)(const forebay_block_info* block, void* arg),
                                               void* arg);
/** The same, totalled by label, largest first. */
FOREBAY_API forebay_status forebay_pool_labels(forebay_pool* pool,
                                               void (*visit)(const forebay_label_total* total, void* arg),
                                               void* arg);
/** Checks every invariant of the pool's metadata. The error names the first that is broken. */
FOREBAY_API forebay_status forebay_pool_validate(forebay_pool* pool);

/* Blocks */

/** A block that work queued on `stream` from now on may use. Zero bytes, and any failure, give null. */
FOREBAY_HOT_API forebay_status forebay_allocate(forebay_pool* pool, size_t bytes, forebay_stream* stream,
                                                void** out);
/** `alignment` is a power of two, up to 1 GiB. */
FOREBAY_API forebay_status forebay_allocate_aligned(forebay_pool* pool, size_t bytes, size_t alignment,
                                                    forebay_stream* stream, void** out);
/** Gives a block back, after the work queued on `stream` so far. Never waits; ignores null. */
FOREBAY_HOT_API forebay_status forebay_free(forebay_pool* pool, void* ptr, forebay_stream* stream);
/** Declares that `stream` also uses the block that holds `ptr`, so that its reuse waits for that stream too.
 */
FOREBAY_API forebay_status forebay_record_use(const void* ptr, forebay_stream* stream);
/** Keeps the block that holds `ptr` through a free, which then takes effect at the unlock. */
FOREBAY_API forebay_status forebay_lock(const void* ptr);
FOREBAY_API forebay_status forebay_unlock(const void* ptr);
/** The block that holds `ptr`, and its size as requested. Either result may be null. A miss is
 * FOREBAY_ERROR_INVALID_ARGUMENT. */
FOREBAY_HOT_API forebay_status forebay_find(const void* ptr, void** base, size_t* bytes);
/** The same, with all that is known of the block. */
FOREBAY_API forebay_status forebay_find_info(const void* ptr, forebay_block_info* out);
/** Labels the blocks that this thread allocates from now on. Null clears it. */
FOREBAY_API forebay_status forebay_set_label(const char* label);
/** The label that this thread's blocks get now, to set again later; "" if none. */
FOREBAY_API const char* forebay_current_label(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
