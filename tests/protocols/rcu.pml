/* RcuReadLock and rcu_synchronize: read-copy-update with an asymmetric fence.
 *
 * A reader sets its flag, loads a pointer, uses what it points to, and clears the flag. A writer clears the
 * pointer, waits until it has seen each flag clear, and then owns the object. Each side stores one word and loads
 * the other's, so both could miss the other's store while it sits in a store buffer. The usual cure is a fence on
 * each side. Readers are frequent and writers rare, so the writer calls membarrier, which makes every thread pass
 * a fence. If the reader passes it after setting the flag, the writer sees the flag and waits. If before, the
 * reader's load comes later still, and finds the pointer cleared. The flag is cleared by a release store, so the
 * writer also sees all that the section wrote.
 *
 * Without membarrier the reader sets its flag by an exchange, and the writer reads it by adding 0. Both are fences.
 *
 * holds:
 * holds: NO_MEMBARRIER READER_FENCES
 * fails: NO_MEMBARRIER
 * fails: NO_MEMBARRIER READER_FENCES WRITER_ONLY_LOADS
 * fails: NO_WAIT
 * fails: RELAXED_CLOSE
 */
#define THREADS 2
#define READING 1
#define WITHDRAWN 2
#define OBJECT 3
#define CELLS 3
#include "store_buffers.inc"
#include "rcu.inc"

active proctype reader() {
  byte round;
  for (round : 1 .. 3) {
    rcu_read_lock();
    if
    :: !LOAD(WITHDRAWN) -> use_exclusively(OBJECT)
    :: else
    fi;
    rcu_read_unlock()
  }
}

active proctype writer() {
  byte each;
  store(WITHDRAWN, true);
  rcu_synchronize(each);
  use_exclusively(OBJECT)
}

PROCESSORS
