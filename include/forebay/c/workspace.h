/* Workspaces. One thread at a time may use a workspace and its arrays. */
#ifndef FOREBAY_C_WORKSPACE_H
#define FOREBAY_C_WORKSPACE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct forebay_workspace forebay_workspace;
typedef struct forebay_workspace_scope forebay_workspace_scope;
typedef enum forebay_side { FOREBAY_DEVICE = 0, FOREBAY_HOST = 1 } forebay_side;

/** Where a workspace's arenas come from. A null field means the default pool of the stream's device. */
typedef struct forebay_workspace_memory {
  forebay_pool* device_pool;
  forebay_pool* host_pool;
  void* device_memory; /* the caller's own device_bytes, to use as that arena */
  void* host_memory;
} forebay_workspace_memory;

/** Options are pairs such as "name=solver,device_bytes=64MiB,host_bytes=1MiB". `memory` may be null. */
FOREBAY_API forebay_status forebay_workspace_create(forebay_stream* stream, const char* options,
                                                    const forebay_workspace_memory* memory,
                                                    forebay_workspace** out);
/** Its open scopes and its arrays keep it alive. */
FOREBAY_API void forebay_workspace_destroy(forebay_workspace* workspace);
/** Opens a scope, which makes the workspace this thread's current one. */
FOREBAY_API forebay_status forebay_workspace_open(forebay_workspace* workspace,
                                                  forebay_workspace_scope** out);
/** Takes back all that was allocated in the scope, and destroys its handle. Never waits; ignores null. */
FOREBAY_API void forebay_workspace_scope_close(forebay_workspace_scope* scope);
/** Takes back what was allocated with no scope open. */
FOREBAY_API forebay_status forebay_workspace_reset(forebay_workspace* workspace);
/** `alignment` is a power of two, or 0 for that of malloc. Zero bytes give null. */
FOREBAY_API forebay_status forebay_workspace_allocate(forebay_workspace* workspace, forebay_side side,
                                                      size_t bytes, size_t alignment, void** out);
/** A counter by name, such as "device_offset_bytes". An unknown name's error lists the known ones. */
FOREBAY_API forebay_status forebay_workspace_stat(forebay_workspace* workspace, const char* name,
                                                  uint64_t* out);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
