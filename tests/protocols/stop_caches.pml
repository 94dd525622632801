/* Stopping the thread caches, so that another thread may empty them.
 *
 * A thread uses its own cache with no lock: it opens a RcuReadLock, and goes on if the pool's live key is the one
 * that it remembers. Otherwise it uses the cache under the pool's lock. To stop the caches, a thread replaces the
 * key, waits for readers, and takes the lock. Sections that saw the old key have then closed, and later ones find
 * the new key and queue for the lock. The wait is made without the lock, so two threads can be stopping at once.
 * They are counted, and only the last to resume restores the key: otherwise a section could open after the second
 * one's wait, and before its work.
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
