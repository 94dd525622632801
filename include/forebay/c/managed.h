/* Managed memory: one pointer whose pages follow their use. A range lies within one managed allocation, is
 * not empty, and is widened to pages of 4 KiB. The numbers are those of CUDA and HIP. */
#ifndef FOREBAY_C_MANAGED_H
#define FOREBAY_C_MANAGED_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  FOREBAY_ADVICE_SET_READ_MOSTLY = 1,
  FOREBAY_ADVICE_UNSET_READ_MOSTLY = 2,
  FOREBAY_ADVICE_SET_PREFERRED_LOCATION = 3,
  FOREBAY_ADVICE_UNSET_PREFERRED_LOCATION = 4,
  FOREBAY_ADVICE_SET_ACCESSED_BY = 5,
  FOREBAY_ADVICE_UNSET_ACCESSED_BY = 6,
  FOREBAY_ADVICE_SET_COARSE_GRAIN = 100,
  FOREBAY_ADVICE_UNSET_COARSE_GRAIN = 101
};
enum {
  FOREBAY_ATTRIBUTE_READ_MOSTLY = 1,
  FOREBAY_ATTRIBUTE_PREFERRED_LOCATION = 2,
  FOREBAY_ATTRIBUTE_ACCESSED_BY = 3,
  FOREBAY_ATTRIBUTE_LAST_PREFETCH = 4,
  FOREBAY_ATTRIBUTE_COHERENCY = 100 /* 0 fine, 1 coarse, 2 mixed */
};
/** In an answer a device is the N of its name, or one of these. */
enum { FOREBAY_ID_HOST = -1, FOREBAY_ID_NONE = -2 };

typedef struct forebay_managed_scope forebay_managed_scope;

/** Sets `out` to 0 or 1 for "available", "migrates", "concurrent_access" or "observable". */
FOREBAY_API forebay_status forebay_managed_support(const char* device, const char* name, uint64_t* out);
/** Page-aligned memory that commits nothing until it is touched. Options are pairs such as
 * "attach=host,trap=protection,largest_fault=64KiB". */
FOREBAY_API forebay_status forebay_managed_allocate(const char* device, size_t bytes, const char* options,
                                                    void** out);
/** The memory lasts for the work queued on `stream` so far; with null, only for work that declared it. */
FOREBAY_API forebay_status forebay_managed_free(void* ptr, forebay_stream* stream);
/** The same memory for the stream's device, as a buffer: its last release frees it, after the work queued on
 * `stream`. A null label is the thread's. */
FOREBAY_API forebay_status forebay_managed_buffer(size_t bytes, const char* label, forebay_stream* stream,
                                                  const char* options, forebay_buffer** out);
/** `device` is read only when setting the preferred location and by the accessed-by advices. */
FOREBAY_API forebay_status forebay_managed_advise(const void* ptr, size_t bytes, int advice,
                                                  const char* device);
/** Queues a move. A null stream is the default one of `device`; for "host", of the allocation's device. */
FOREBAY_API forebay_status forebay_managed_prefetch(const void* ptr, size_t bytes, const char* device,
                                                    forebay_stream* stream);
/** `result` is one int32_t. For accessed-by it is one or more: as many as fit, then FOREBAY_ID_NONE. */
FOREBAY_API forebay_status forebay_managed_query(const void* ptr, size_t bytes, int attribute, void* result,
                                                 size_t result_bytes);
/** Several queries at once. If any is bad, nothing is written. */
FOREBAY_API forebay_status forebay_managed_query_many(const void* ptr, size_t bytes, const int* attributes,
                                                      void* const* results, const size_t* result_bytes,
                                                      size_t count);
/** Makes a range contiguous at `*data` on the stream's device, for the work queued there until this thread
 * closes the scope. FOREBAY_OVERWRITE acts as FOREBAY_WRITE. A null stream is the default one of the
 * allocation's device. */
FOREBAY_API forebay_status forebay_managed_open(const void* ptr, size_t bytes, forebay_access access,
                                                forebay_stream* stream, void** data,
                                                forebay_managed_scope** out);
/** Does not wait; ignores null. */
FOREBAY_API void forebay_managed_scope_close(forebay_managed_scope* scope);
/** Bounds the memory that managed pages take on a device. SIZE_MAX removes the bound. */
FOREBAY_API forebay_status forebay_managed_set_limit(const char* device, size_t bytes);
/** The places that hold the page of `ptr` now, written as an accessed-by answer is, into `count` slots. */
FOREBAY_API forebay_status forebay_managed_residence(const void* ptr, int32_t* ids, size_t count);
/** "faults", "migrations", "bytes_to_device", "bytes_to_host", "evictions" or "thrashing". */
FOREBAY_API forebay_status forebay_managed_stat(const void* ptr, const char* name, uint64_t* out);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
