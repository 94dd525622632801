/* RcuReadLock and rcu_synchronize. src/base/thread_state.hpp explains the protocol.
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
