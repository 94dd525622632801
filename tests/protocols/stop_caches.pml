/* Stopping the thread caches. src/pool/thread_caches.hpp explains the protocol.
 *
 * holds:
 * holds: NO_MEMBARRIER READER_FENCES
 * fails: NO_MEMBARRIER
 * fails: KEY_BEFORE_SECTION
 * fails: FIRST_RESUME_RESTARTS
 */
#define THREADS 3
#define READING 1
#define STOPPED 2
#define LOCK 3
#define CACHE 4
#define CELLS 4
#include "store_buffers.inc"
#include "rcu.inc"
#include "stop_caches.inc"

active proctype owner() {
  byte round;
  bool is_stopped;
  for (round : 1 .. 3) {
#ifdef KEY_BEFORE_SECTION
    is_stopped = LOAD(STOPPED);
    rcu_read_lock();
#else
    rcu_read_lock();
    is_stopped = LOAD(STOPPED);
#endif
    if
    :: !is_stopped -> use_exclusively(CACHE); rcu_read_unlock()
    :: else -> rcu_read_unlock(); spin_lock(LOCK); use_exclusively(CACHE); spin_unlock(LOCK)
    fi
  }
}

active [2] proctype collector() {
  byte each;
  stop(each);
  use_exclusively(CACHE);
  resume()
}

PROCESSORS
