/* A pipe in device memory. C, C++, CUDA and OpenCL C all compile this file, and follow the protocol below.
 * It is here for the kernel headers; programs have no need of it.
 *
 * A pipe is one block: the header, then slot_mask + 1 slots of packet_size bytes. A new pipe has its first
 * three fields set and the rest of the header zero. Counters count packets and wrap at 2^32, so only their
 * differences mean anything. The packet at position p lies in slot p & slot_mask.
 *
 * Every load acquires, every store releases, and every read-modify-write does both. Nobody waits: a swap
 * fails only because another one succeeded.
 *
 *   reserve n at an end (n = 0 fails):
 *     start = end.reserved
 *     room  = at the write end, read.published + capacity - start; at the read end, write.published - start
 *     fail if room < n; else compare-and-swap end.reserved from start to start + n, or begin again
 *
 *   commit n at an end, in any order:
 *     done = fetch-and-add(end.done, n) + n
 *     if done == end.reserved, no reservation is open: move end.published forward to done, by a
 *     compare-and-swap that is repeated while 0 < done - end.published <= capacity
 *
 *   A commit may first load done and then reserved. If done + n == reserved it is the only one open, and no
 *   other can publish before it has added. It may then store done + n in published, and go on as above.
 *
 *   packets held: load read.published, then write.published; the difference, or capacity if that is less
 *
 * No commit waits for another, because a GPU need not schedule the thread that it would wait for. So
 * commits are counted, not ordered. `done` never passes `reserved`, and a commit that finds them equal
 * knows that every position before that one is committed, whoever reserved it. Two such commits can publish
 * out of order, which is why `published` only moves forward. The other end reads no further than
 * `published`, so it never touches a slot that is still reserved. The price is that packets stay
 * unpublished while reservations overlap.
 */
#ifndef FOREBAY_PIPE_LAYOUT_H
#define FOREBAY_PIPE_LAYOUT_H

#define FOREBAY_PIPE_HEADER_BYTES 512U
#define FOREBAY_PIPE_MAX_CAPACITY 0x40000000U

/* Each part has 128 bytes to itself, so that the two ends share no cache line that either writes. */
struct forebay_pipe_end {
  unsigned int reserved;  /* packets ever reserved */
  unsigned int done;      /* packets ever committed */
  unsigned int published; /* every packet before this position is committed */
  unsigned int unused[29];
};

struct forebay_pipe_header {
  unsigned int capacity;    /* exactly as asked */
  unsigned int slot_mask;   /* one less than the least power of two that holds the capacity */
  unsigned int packet_size; /* in bytes */
  /* Set only by the OpenCL layer, on its own pipes, while it knows that kernels use the pipe one at a time.
   * Commits then do nothing, and `reserved` stands for `published`. */
  unsigned int exclusive;
  unsigned int unused[28];
  struct forebay_pipe_end write;
  struct forebay_pipe_end read;
  unsigned int spare[32];
};

#endif
