/* The C API of Forebay. The C++ headers beside this one describe the same behaviour at more length.
 *
 * Every function is thread-safe unless its section says otherwise, and none lets an exception out. A call
 * that fails has changed nothing, and forebay_last_error() says why. A null stream is the device's default
 * stream, a null device name is the default device, and null options are none. The destroy functions ignore
 * null. */
#ifndef FOREBAY_FOREBAY_H
#define FOREBAY_FOREBAY_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C */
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

/** The message of this thread's last failed call, valid until its next one; "" if none has failed. */
FOREBAY_API const char* forebay_last_error(void);
/** The library's version, as "major.minor.patch". */
FOREBAY_API const char* forebay_version(void);

/* Devices are named "host", "sim:N", "cuda:N" and "opencl:N". */

/** Either result may be null. Memory that a pool caches does not count as free. */
FOREBAY_API forebay_status forebay_device_memory(const char* device, size_t* total_bytes, size_t* free_bytes);
/** Waits for every stream that Forebay owns or wraps on the device. */
FOREBAY_API forebay_status forebay_device_synchronize(const char* device);

/* Pools */

/** Options are pairs such as "limit=2GiB,strategy=exact". */
FOREBAY_API forebay_status forebay_pool_create(const char* device, const char* options, forebay_pool** out);
/** The device's shared pool. It lasts as long as the process; destroying the handle is allowed, not needed.
 */
FOREBAY_API forebay_status forebay_pool_default(const char* device, forebay_pool** out);
/** The pool's memory goes too, live blocks included, once queued work has finished with it. */
FOREBAY_API void forebay_pool_destroy(forebay_pool* pool);
/** Waits for pending frees, empties every thread's cache, and returns all that it can to the driver. */
FOREBAY_API forebay_status forebay_pool_collect(forebay_pool* pool);
/** A counter by name, such as "in_use_bytes", or "step". An unknown name's error lists the known ones. */
FOREBAY_API forebay_status forebay_pool_stat(forebay_pool* pool, const char* name, uint64_t* out);
/** Starts both peaks again from the present figures. */
FOREBAY_API forebay_status forebay_pool_reset_peaks(forebay_pool* pool);
/** Later requests are rounded up to a multiple of `bytes`. */
FOREBAY_API forebay_status forebay_pool_set_step(forebay_pool* pool, size_t bytes);
/** `handler` runs when all other recovery has failed, and returns non-zero for another try. Null removes it.
 */
FOREBAY_API forebay_status forebay_pool_set_out_of_memory_handler(forebay_pool* pool,
                                                                  int (*handler)(size_t bytes, void* arg),
                                                                  void* arg);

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
/** The label of the block that holds `ptr`, valid for the life of the process. */
FOREBAY_API forebay_status forebay_find_label(const void* ptr, const char** out);
/** Labels the blocks that this thread allocates from now on. Null clears it. */
FOREBAY_API forebay_status forebay_set_label(const char* label);

/* Buffers: counted handles. Each function that gives one adds a reference, which the caller releases. A kind
 * of memory is "device" or "pinned". To lock a buffer or record a use of it, pass its data to the functions
 * above. */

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
FOREBAY_API size_t forebay_buffer_size(forebay_buffer* buffer);
FOREBAY_API size_t forebay_buffer_use_count(forebay_buffer* buffer);
/** These two are valid for the life of the process. */
FOREBAY_API const char* forebay_buffer_label(forebay_buffer* buffer);
FOREBAY_API const char* forebay_buffer_device(forebay_buffer* buffer);
/** Calls `visit` with each label's live memory, largest first. A null `device` or `memory` matches any. */
FOREBAY_API forebay_status forebay_live_labels(const char* device, const char* memory,
                                               void (*visit)(const char* label, size_t bytes, size_t blocks,
                                                             void* arg),
                                               void* arg);

/** A read-only view of a buffer, valid while the buffer is. */
typedef struct forebay_texture {
  const void* data;
  size_t size; /* in elements */
  /* A CUDA texture object or an OpenCL image, of raw texels of 4, 8 or 16 bytes; 0 for plain loads. */
  uint64_t native_handle;
  size_t first_texel; /* of `data`, in that object */
} forebay_texture;

/** From `ptr` to the last whole element of `buffer`, which is found if null. A null `ptr` gives an empty
 * view. */
FOREBAY_API forebay_status forebay_texture_view(const void* ptr, size_t element_bytes, forebay_buffer* buffer,
                                                forebay_texture* out);

/* Streams */

FOREBAY_API forebay_status forebay_stream_create(const char* device, forebay_stream** out);
/** The device's default stream. It lasts as long as the process; destroying the handle is allowed. */
FOREBAY_API forebay_status forebay_stream_default(const char* device, forebay_stream** out);
/** Uses the caller's own stream (cudaStream_t, cl_command_queue), which must outlive the result. */
FOREBAY_API forebay_status forebay_stream_wrap(const char* device, void* native_handle, forebay_stream** out);
/** Uses a stream that may be destroyed between calls. Destroy the result after the calls at hand. */
FOREBAY_API forebay_status forebay_stream_borrow(const char* device, void* native_handle,
                                                 forebay_stream** out);
/** Returns at once; queued work still runs. */
FOREBAY_API void forebay_stream_destroy(forebay_stream* stream);
/** The driver's own stream, for the caller's kernels. */
FOREBAY_API forebay_status forebay_stream_native_handle(forebay_stream* stream, void** out);
/** Queues a host function. Inside it a free only queues, and an allocation comes from the cache or fails. */
FOREBAY_API forebay_status forebay_stream_call(forebay_stream* stream, void (*fn)(void*), void* arg);

typedef struct forebay_range {
  const void* data;
  size_t bytes;
} forebay_range;

/** The kernel of "host" and "sim": a host function that may touch the ranges that it declares. */
FOREBAY_API forebay_status forebay_stream_launch(forebay_stream* stream, void (*fn)(void*), void* arg,
                                                 const forebay_range* reads, size_t read_count,
                                                 const forebay_range* writes, size_t write_count);
/** Makes later work on `stream` wait for an event of any device. */
FOREBAY_API forebay_status forebay_stream_wait(forebay_stream* stream, forebay_event* event);
/** Blocks until the work queued so far has finished. Null waits for the default stream of every device in
 * use. */
FOREBAY_API forebay_status forebay_stream_synchronize(forebay_stream* stream);

/** Queues a copy between any two places. Null is the default stream of the device that holds `to`; if
 * that is the host, `from`. */
FOREBAY_API forebay_status forebay_copy(void* to, const void* from, size_t bytes, forebay_stream* stream);
/** Queues setting each byte of a range. */
FOREBAY_API forebay_status forebay_fill(void* to, uint8_t value, size_t bytes, forebay_stream* stream);

/* Events */

/** Makes an event that marks everything queued on `stream` so far. */
FOREBAY_API forebay_status forebay_event_record(forebay_stream* stream, forebay_event** out);
FOREBAY_API void forebay_event_destroy(forebay_event* event);
/** Sets `out` to 1 if the marked work has finished, else 0. Never blocks. */
FOREBAY_API forebay_status forebay_event_done(forebay_event* event, int* out);
FOREBAY_API forebay_status forebay_event_synchronize(forebay_event* event);
/** The driver's own event (CUevent, cl_event). */
FOREBAY_API forebay_status forebay_event_native_handle(forebay_event* event, void** out);

/* Graphs: blocks allocated or freed during a capture are not reused outside it until its memory is destroyed.
 */

FOREBAY_API forebay_status forebay_graph_memory_create(forebay_graph_memory** out);
/** The memory of the capture that a borrowed stream is in now. */
FOREBAY_API forebay_status forebay_graph_memory_of(forebay_stream* capturing, forebay_graph_memory** out);
/** Releases the graph's blocks. Call it once no launch of the graph is running or to come. */
FOREBAY_API void forebay_graph_memory_destroy(forebay_graph_memory* memory);
/** Call these before an owned or wrapped stream's capture begins, and after it ends. */
FOREBAY_API forebay_status forebay_capture_begin(forebay_stream* stream, forebay_graph_memory* memory);
FOREBAY_API forebay_status forebay_capture_end(forebay_stream* stream);

/* Workspaces. One thread at a time may use a workspace and its arrays. */

typedef struct forebay_workspace forebay_workspace;
typedef struct forebay_scope forebay_scope;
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
FOREBAY_API forebay_status forebay_workspace_open(forebay_workspace* workspace, forebay_scope** out);
/** Takes back all that was allocated in the scope, and destroys its handle. Never waits; ignores null. */
FOREBAY_API void forebay_scope_close(forebay_scope* scope);
/** Takes back what was allocated with no scope open. */
FOREBAY_API forebay_status forebay_workspace_reset(forebay_workspace* workspace);
/** `alignment` is a power of two, or 0 for that of malloc. Zero bytes give null. */
FOREBAY_API forebay_status forebay_workspace_allocate(forebay_workspace* workspace, forebay_side side,
                                                      size_t bytes, size_t alignment, void** out);
/** A counter by name, such as "device_offset_bytes". An unknown name's error lists the known ones. */
FOREBAY_API forebay_status forebay_workspace_stat(forebay_workspace* workspace, const char* name,
                                                  uint64_t* out);

/* Arrays. One thread at a time may use an array. */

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
typedef enum forebay_array_access {
  FOREBAY_READ = 0,
  FOREBAY_WRITE = 1,    /* may read too; the other side becomes stale */
  FOREBAY_OVERWRITE = 2 /* writes every element, so the old values are not fetched */
} forebay_array_access;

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
FOREBAY_API forebay_status forebay_array_data(forebay_array* array, forebay_side side,
                                              forebay_array_access access, void** out);
/** The stream that orders the array's work, valid while the array is. Do not destroy it. */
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
FOREBAY_API forebay_status forebay_array_read(forebay_array* array, size_t first, size_t count, void* out);
FOREBAY_API forebay_status forebay_array_write(forebay_array* array, size_t first, size_t count,
                                               const void* values);
/** Moves the data to a pool, so that it outlives its scope. */
FOREBAY_API forebay_status forebay_array_move_to(forebay_array* array, forebay_pool* pool);
/** Locks the device side, which then outlives the array until forebay_unlock. `block` may be null. */
FOREBAY_API forebay_status forebay_array_lock(forebay_array* array, void** block);
FOREBAY_API forebay_status forebay_array_unlock(forebay_array* array);
/** A counter by name: "uploads", "downloads", "bytes", "valid" or "locked". */
FOREBAY_API forebay_status forebay_array_stat(forebay_array* array, const char* name, uint64_t* out);

/* Managed memory: one pointer whose pages follow their use. A range lies within one managed allocation, is
 * not empty, and is widened to pages of 4 KiB. The numbers are those of CUDA and HIP. */

enum { FOREBAY_ATTACH_GLOBAL = 1, FOREBAY_ATTACH_HOST = 2 };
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
enum { FOREBAY_USE_READ = 1, FOREBAY_USE_WRITE = 2 };

typedef struct forebay_access forebay_access;

/** Sets `out` to 0 or 1 for "available", "migrates", "concurrent_access" or "observable". */
FOREBAY_API forebay_status forebay_managed_support(const char* device, const char* name, int* out);
/** Page-aligned memory that commits nothing until it is touched. `attach` is a FOREBAY_ATTACH_ value. */
FOREBAY_API forebay_status forebay_managed_allocate(const char* device, size_t bytes, unsigned attach,
                                                    void** out);
/** The memory lasts for the work queued on `stream` so far; with null, only for work that declared it. */
FOREBAY_API forebay_status forebay_managed_free(void* ptr, forebay_stream* stream);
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
 * releases it. `use` is a FOREBAY_USE_ value. A null stream is the default one of the allocation's device. */
FOREBAY_API forebay_status forebay_managed_acquire(const void* ptr, size_t bytes, int use,
                                                   forebay_stream* stream, void** data, forebay_access** out);
/** Does not wait; ignores null. */
FOREBAY_API void forebay_managed_release(forebay_access* access);
/** Bounds the memory that managed pages take on a device. SIZE_MAX removes the bound. */
FOREBAY_API forebay_status forebay_managed_set_limit(const char* device, size_t bytes);
/** The places that hold the page of `ptr` now, written as an accessed-by answer is, into `count` slots. */
FOREBAY_API forebay_status forebay_managed_residence(const void* ptr, int32_t* ids, size_t count);
/** "faults", "migrations", "bytes_to_device", "bytes_to_host", "evictions" or "thrashing". */
FOREBAY_API forebay_status forebay_managed_stat(const void* ptr, const char* name, uint64_t* out);

/* Pipes: bounded queues of packets, for any number of writers and readers. A time-out is in seconds, and with
 * 0 or less a call only tries. A full, empty or closed pipe is no error: the count says what was done. */

typedef struct forebay_pipe forebay_pipe;

#define FOREBAY_FOREVER 1e30

/** Packets in a row: counts[0] at parts[0], then counts[1] at parts[1]. All zero if none is open. */
typedef struct forebay_reservation {
  forebay_pipe* pipe;
  void* parts[2];
  size_t counts[2];
  uint64_t ticket; /* Forebay's own */
} forebay_reservation;

/** A pipe for exactly `capacity` packets, allocated and freed on `stream`. A null pool is the default one of
 * "host". */
FOREBAY_API forebay_status forebay_pipe_create(forebay_pool* pool, size_t packet_bytes, size_t capacity,
                                               forebay_stream* stream, forebay_pipe** out);
/** No other call may be using the handle. Open reservations keep its memory until they are committed. */
FOREBAY_API void forebay_pipe_destroy(forebay_pipe* pipe);
/** Writes the packets in order as room appears; fewer only at the time-out or if the pipe is closed. */
FOREBAY_API forebay_status forebay_pipe_write(forebay_pipe* pipe, const void* packets, size_t count,
                                              double timeout, size_t* out);
/** Waits for one packet, and reads up to `count`; none only at the time-out or if the pipe is finished. */
FOREBAY_API forebay_status forebay_pipe_read(forebay_pipe* pipe, void* packets, size_t count, double timeout,
                                             size_t* out);
/** Exactly `count` packets to write or read in place, or none. */
FOREBAY_API forebay_status forebay_pipe_reserve_write(forebay_pipe* pipe, size_t count, double timeout,
                                                      forebay_reservation* out);
FOREBAY_API forebay_status forebay_pipe_reserve_read(forebay_pipe* pipe, size_t count, double timeout,
                                                     forebay_reservation* out);
/** Commits in any order, on any thread, and zeroes the reservation. Never waits; ignores null and zeros. */
FOREBAY_API void forebay_pipe_commit(forebay_reservation* reservation);
/** These wait for `stream`, then move as many of `count` packets as they can, from or to host memory. They
 * work in any memory. A null stream is the pipe's own. */
FOREBAY_API forebay_status forebay_pipe_fill(forebay_pipe* pipe, const void* packets, size_t count,
                                             forebay_stream* stream, size_t* out);
FOREBAY_API forebay_status forebay_pipe_drain(forebay_pipe* pipe, void* packets, size_t count,
                                              forebay_stream* stream, size_t* out);
/** Makes later writes fail and wakes every waiting call. What is in the pipe can still be read. */
FOREBAY_API forebay_status forebay_pipe_close(forebay_pipe* pipe);
/** "size", "capacity", "packet_bytes", "closed", or "finished": closed, with nothing left to read. */
FOREBAY_API forebay_status forebay_pipe_stat(forebay_pipe* pipe, const char* name, uint64_t* out);
/** The pipe's block, which a launch declares among its writes. In a GPU's memory it holds the ring of
 * <forebay/pipe_layout.h>. */
FOREBAY_API forebay_status forebay_pipe_range(forebay_pipe* pipe, forebay_range* out);

/* Traces */

/** Ends an iteration in the recording that the option `trace` asks for. `label` may be null. */
FOREBAY_API forebay_status forebay_mark_step(const char* label);
/** Trims the recording's file to its rows, for other tools and before `_exit`. */
FOREBAY_API forebay_status forebay_flush_trace(void);
/** Writes the pool's live blocks, and the memory that it holds, as a trace for `forebay report`. */
FOREBAY_API forebay_status forebay_pool_write_state(forebay_pool* pool, const char* path);

/* Tests */

/** Makes the n-th driver call from now on a "sim" device fail, once; 1 is the next, and 0 cancels. */
FOREBAY_API forebay_status forebay_sim_fail_call(const char* device, uint64_t n);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
