/* PoolLock, the biased spin lock. src/pool/pool_lock.hpp explains the protocol.
 *
 * holds:
 * fails: NO_MEMBARRIER
 * fails: NO_SECOND_LOOK
 * fails: NO_WAIT
 * fails: RELAXED_UNLOCK
 * fails: EARLY_SUCCESSOR
 */
#define THREADS 3
#define ACTIVE_BIAS 1
#define OWNER_INSIDE 2
#define SPIN 3
#define HELD_BY_SPINNING 4
#define DATA 5
#define CELLS 5
#include "store_buffers.inc"

#define NOBODY 0
#define SELF (_pid + 1)
#define ACQUISITIONS_TO_REBIAS 1

/* Only the holder of the spin lock touches these, so they need no buffers. */
byte bias_owner;
byte streak;
bool may_be_biased = true;

inline unlock_biased() {
#ifdef RELAXED_UNLOCK
  store(OWNER_INSIDE, false)
#else
  store_release(OWNER_INSIDE, false)
#endif
}

inline lock_by_spinning() {
  spin_lock(SPIN);
  if
  :: bias_owner == SELF ->
     streak++;
     if
     :: streak == ACQUISITIONS_TO_REBIAS -> store(ACTIVE_BIAS, SELF)
     :: else
     fi
  :: bias_owner != SELF && bias_owner != NOBODY ->
     streak = 0;
     if
     :: LOAD(ACTIVE_BIAS) != NOBODY ->
        store(ACTIVE_BIAS, NOBODY);
#ifndef NO_MEMBARRIER
        membarrier(each);
#endif
        FENCED;
#ifndef NO_WAIT
        !LOAD(OWNER_INSIDE)
#endif
     :: else
     fi
  :: else
  fi;
  store(HELD_BY_SPINNING, true)
}

inline lock() {
  if
  :: LOAD(ACTIVE_BIAS) == SELF ->
     store(OWNER_INSIDE, true);
#ifndef NO_SECOND_LOOK
     if
     :: LOAD(ACTIVE_BIAS) != SELF -> unlock_biased(); lock_by_spinning()
     :: else
     fi
#endif
  :: else -> lock_by_spinning()
  fi
}

inline unlock() {
  if
  :: LOAD(HELD_BY_SPINNING) -> store(HELD_BY_SPINNING, false); spin_unlock(SPIN)
  :: else -> unlock_biased()
  fi
}

inline set_bias_owner(thread) {
  bias_owner = thread;
  store(ACTIVE_BIAS, thread)
}

inline take_a_turn() {
  lock();
  use_exclusively(DATA);
  unlock()
}

inline ask_for_the_bias() {
  lock_by_spinning();
  if
  :: may_be_biased -> may_be_biased = false; set_bias_owner(SELF)
  :: else
  fi;
  unlock()
}

/* Three turns are enough to lose the bias, regain it and use it again. */
active proctype first_owner() {
  byte each, round;
  ask_for_the_bias();
  for (round : 1 .. 3) { take_a_turn() }
  lock_by_spinning();
  if
  :: bias_owner == SELF -> set_bias_owner(NOBODY); may_be_biased = true
  :: else
  fi;
  unlock()
}

active proctype successor() {
  byte each;
  !(may_be_biased && turns_taken == 0);
  ask_for_the_bias();
  take_a_turn()
}

active proctype other_thread() {
  byte each;
  take_a_turn();
  lock_by_spinning();
  use_exclusively(DATA);
  if
  :: bias_owner != NOBODY ->
     set_bias_owner(NOBODY);
#ifdef EARLY_SUCCESSOR
     may_be_biased = true
#endif
  :: skip
  fi;
  unlock()
}

PROCESSORS
