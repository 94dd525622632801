/* Pipes: bounded queues of packets, for any number of writers and readers. A time-out is in seconds, and with
 * 0 or less a call only tries. A full, empty or closed pipe is no error: the count says what was done. */
#ifndef FOREBAY_C_PIPE_H
#define FOREBAY_C_PIPE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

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
/** The same, but none of a writer's packets is delivered. It may move the unread packets ahead of them. */
FOREBAY_API void forebay_pipe_cancel(forebay_reservation* reservation);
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

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
