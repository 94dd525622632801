/* What the parts of the C API share. <forebay/forebay.h> has the rules that they all keep. */
#ifndef FOREBAY_C_COMMON_H
#define FOREBAY_C_COMMON_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/export.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum forebay_status {
  FOREBAY_OK = 0,
  FOREBAY_ERROR_OUT_OF_MEMORY = 1,
  FOREBAY_ERROR_INVALID_ARGUMENT = 2, /* a bad size, option, device name or pointer; a double free */
  FOREBAY_ERROR_INVALID_STATE = 3,    /* not allowed in a stream callback, a capture or a forked child */
  FOREBAY_ERROR_UNSUPPORTED = 4,      /* this device cannot do it */
  FOREBAY_ERROR_UNAVAILABLE = 5,      /* the back end was left out, or has no driver or no device */
  FOREBAY_ERROR_DRIVER = 6,
  FOREBAY_ERROR_CALLBACK = 7, /* a function that the user supplied threw */
  FOREBAY_ERROR_INTERNAL = 8
} forebay_status;

typedef struct forebay_pool forebay_pool;
typedef struct forebay_stream forebay_stream;
typedef struct forebay_buffer forebay_buffer;
typedef struct forebay_event forebay_event;
typedef struct forebay_graph_memory forebay_graph_memory;

typedef struct forebay_range {
  const void* data;
  size_t bytes;
} forebay_range;

typedef enum forebay_access {
  FOREBAY_READ = 0,
  FOREBAY_WRITE = 1,    /* may read too; other copies become stale */
  FOREBAY_OVERWRITE = 2 /* writes all of it, so the old values need not be fetched */
} forebay_access;

/** The message of this thread's last failed call, valid until its next one; "" if none has failed. */
FOREBAY_API const char* forebay_last_error(void);
/** How many failures in this process had no caller to be reported to. The option log_errors prints each. */
FOREBAY_API uint64_t forebay_suppressed_errors(void);
/** The library's version, as "major.minor.patch". */
FOREBAY_API const char* forebay_version(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
