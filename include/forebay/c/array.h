/* Arrays. One thread at a time may use an array. */
#ifndef FOREBAY_C_ARRAY_H
#define FOREBAY_C_ARRAY_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>
#include <forebay/c/workspace.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct forebay_array forebay_array;

/** A kind in the high 16 bits, and an element's bytes in the low 16. A number from 1 to 65,535 is therefore
 * an opaque element of that many bytes, such as a struct. */
typedef uint32_t forebay_type;
enum {
  FOREBAY_BOOL = 0x10001,
  FOREBAY_INT8 = 0x20001,
  FOREBAY_INT16 = 0x20002,
  FOREBAY_INT32 = 0x20004,
  FOREBAY_INT64 = 0x20008,
  FOREBAY_UINT8 = 0x30001,
  FOREBAY_UINT16 = 0x30002,
  FOREBAY_UINT32 = 0x30004,
  FOREBAY_UINT64 = 0x30008,
  FOREBAY_FLOAT16 = 0x40002,
  FOREBAY_FLOAT32 = 0x40004,
  FOREBAY_FLOAT64 = 0x40008,
  FOREBAY_BFLOAT16 = 0x50002,
  FOREBAY_COMPLEX64 = 0x60008,
  FOREBAY_COMPLEX128 = 0x60010
};

typedef enum forebay_order { FOREBAY_ORDER_C = 0, FOREBAY_ORDER_FORTRAN = 1 } forebay_order;
enum { FOREBAY_MAX_RANK = 8 };

typedef struct forebay_layout {
  forebay_type type;
  size_t rank;
  int64_t extents[FOREBAY_MAX_RANK];
  forebay_order order;
} forebay_layout;

/** Give a workspace, or a pool, a stream or both. With none, the array goes to this thread's current
 * workspace, else to the default pool of the default device. */
typedef struct forebay_array_options {
  forebay_workspace* workspace;
  forebay_pool* pool;
  forebay_stream* stream;
  forebay_pool* host_pool; /* for the host side in a pool; null is the device's default pinned pool */
  int upload;              /* non-zero: bring the device side up to date at once */
} forebay_array_options;

/** Copies `data` before it returns; null with 0 bytes gives zeros. `options` may be null. */
FOREBAY_API forebay_status forebay_array_create(const forebay_layout* layout, const void* data,
                                                size_t data_bytes, const forebay_array_options* options,
                                                forebay_array** out);
FOREBAY_API void forebay_array_destroy(forebay_array* array);
/** The most that such an array takes of each arena. The figures of several arrays add up. */
FOREBAY_API forebay_status forebay_array_workspace_bytes(const forebay_layout* layout, size_t* out);
FOREBAY_API forebay_status forebay_array_layout(forebay_array* array, forebay_layout* out);
/** One side's elements, copied first if they are stale. The host side is ready on return; the device side is
 * ready for work queued on the array's stream. After its scope has closed: FOREBAY_ERROR_INVALID_STATE. */
FOREBAY_API forebay_status forebay_array_data(forebay_array* array, forebay_side side, forebay_access access,
                                              void** out);
/** The stream that orders the array's work, valid while it is the array's. Do not destroy it. */
FOREBAY_API forebay_status forebay_array_stream(forebay_array* array, forebay_stream** out);
/** The shape record of <forebay/shape.h>, in device memory. */
FOREBAY_API forebay_status forebay_array_device_shape(forebay_array* array, const int64_t** out);
/** The position in storage of the element that has these `count` indices. */
FOREBAY_API forebay_status forebay_array_flat_index(forebay_array* array, const int64_t* indices,
                                                    size_t count, size_t* out);
/** Reads one element as `type`. A value that the type cannot hold is an error. */
FOREBAY_API forebay_status forebay_array_element(forebay_array* array, size_t flat_index, forebay_type type,
                                                 void* out);
/** These copy `count` elements from or to the position `first`, and finish before they return. */
FOREBAY_API forebay_status forebay_array_read_range(forebay_array* array, size_t first, size_t count,
                                                    void* out);
FOREBAY_API forebay_status forebay_array_write_range(forebay_array* array, size_t first, size_t count,
                                                     const void* values);
/** Moves the data to a pool, so that it outlives its scope. `host_pool` may be null, as in the options. */
FOREBAY_API forebay_status forebay_array_move_to(forebay_array* array, forebay_pool* pool,
                                                 forebay_pool* host_pool);
/** Moves the data to a workspace's innermost open scope. The array takes that workspace's stream. */
FOREBAY_API forebay_status forebay_array_move_to_workspace(forebay_array* array,
                                                           forebay_workspace* workspace);
/** Moves the data to the scope around the array's own, or to its workspace's pools if there is none. */
FOREBAY_API forebay_status forebay_array_move_to_outer_scope(forebay_array* array);
/** Locks the device side, which then outlives the array until forebay_unlock. `block` may be null. */
FOREBAY_API forebay_status forebay_array_lock(forebay_array* array, void** block);
FOREBAY_API forebay_status forebay_array_unlock(forebay_array* array);
/** A counter by name: "uploads", "downloads", "bytes", "valid" or "locked". */
FOREBAY_API forebay_status forebay_array_stat(forebay_array* array, const char* name, uint64_t* out);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
