/* The plain-store free of a biased cache, and its revocation. src/pool/thread_caches.hpp explains the protocol.
 *
 * holds:
 * fails: NO_MEMBARRIER
 * fails: NO_STOP
 * fails: MARK_CLEARED_FIRST
 */
#define THREADS 3
#define READING 1
#define STOPPED 2
#define LOCK 3
#define SHARED 4 /* The opposite of `biased`. */
#define FREED 5
#define CELLS 5
#include "store_buffers.inc"
#include "rcu.inc"
#include "stop_caches.inc"

byte successes;
byte attempts;

inline free_by_compare_and_swap() {
  d_step { FENCED; successes = successes + !memory[FREED]; memory[FREED] = true }
}

inline end_attempt() {
  d_step { attempts++; assert(successes <= 1 && (attempts < THREADS || successes == 1)) }
}

inline free_from_cache() {
  if
  :: !LOAD(FREED) ->
     if
     :: !LOAD(SHARED) -> store(FREED, true); successes++
     :: else -> free_by_compare_and_swap()
     fi
  :: else
  fi
}

active proctype first_thread() {
  rcu_read_lock();
  if
  :: !LOAD(STOPPED) -> free_from_cache(); rcu_read_unlock()
  :: else -> rcu_read_unlock(); spin_lock(LOCK); free_from_cache(); spin_unlock(LOCK)
  fi;
  end_attempt()
}

active [2] proctype newcomer() {
  byte each;
  bool revokes_bias;
  spin_lock(LOCK);
  revokes_bias = !LOAD(SHARED);
#if defined(NO_STOP) || defined(MARK_CLEARED_FIRST)
  store(SHARED, true);
#endif
  spin_unlock(LOCK);
#ifndef NO_STOP
  if
  :: revokes_bias -> stop(each); store(SHARED, true); resume()
  :: else
  fi;
#endif
  free_by_compare_and_swap();
  end_attempt()
}

PROCESSORS
