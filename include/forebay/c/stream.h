/* Streams, the work that is queued on them, and their events and captures. */
#ifndef FOREBAY_C_STREAM_H
#define FOREBAY_C_STREAM_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

FOREBAY_API forebay_status forebay_stream_create(const char* device, forebay_stream** out);
/** The device's default stream. It lasts as long as the process; destroying the handle is allowed. */
FOREBAY_API forebay_status forebay_stream_default(const char* device, forebay_stream** out);
/** Uses the caller's own stream (cudaStream_t, cl_command_queue), which must outlive the result. */
FOREBAY_API forebay_status forebay_stream_wrap(const char* device, void* native_handle, forebay_stream** out);
/** Uses a stream that may be destroyed between calls. Destroy the result after the calls at hand. */
FOREBAY_API forebay_status forebay_stream_borrow(const char* device, void* native_handle,
                                                 forebay_stream** out);
/** What is freed on the result serves it again at once, and anything else only after a barrier over the whole
 * device. Keep one for each native stream, and free each block on the one that allocated it. A free never
 * touches the native stream, which may be gone by then. */
FOREBAY_API forebay_status forebay_stream_affine(const char* device, void* native_handle,
                                                 forebay_stream** out);
/** Returns at once; queued work still runs. */
FOREBAY_API void forebay_stream_destroy(forebay_stream* stream);
/** The name of its device. */
FOREBAY_API forebay_status forebay_stream_device(forebay_stream* stream, const char** out);
/** The driver's own stream, for the caller's kernels. */
FOREBAY_API forebay_status forebay_stream_native_handle(forebay_stream* stream, void** out);
/** Queues a host function. Inside it a free only queues, and only a pool on "host" can grow. */
FOREBAY_API forebay_status forebay_stream_call(forebay_stream* stream, void (*fn)(void*), void* arg);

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
/** The same while a launch may still be running: the blocks are reused after a barrier over the device. */
FOREBAY_API forebay_status forebay_graph_memory_destroy_after_barrier(forebay_graph_memory* memory);
/** Call these before an owned, wrapped or affine stream's capture begins, and after it ends. */
FOREBAY_API forebay_status forebay_capture_begin(forebay_stream* stream, forebay_graph_memory* memory);
FOREBAY_API forebay_status forebay_capture_end(forebay_stream* stream);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
