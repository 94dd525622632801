/* RcuReadLock and rcu_synchronize, of src/base/thread_state.hpp. Only thread 0 reads, and its flag is READING. */

inline rcu_read_lock() {
  store(READING, 1);
#ifdef READER_FENCES
  store_seq_cst(READING, 1)
#endif
}

inline rcu_read_unlock() {
#ifdef RELAXED_CLOSE
  store(READING, 0)
#else
  store_release(READING, 0)
#endif
}

inline rcu_synchronize(each) {
#ifndef NO_MEMBARRIER
  membarrier(each);
#endif
#if defined(NO_WAIT)
  skip
#elif defined(WRITER_ONLY_LOADS)
  LOAD(READING) == 0
#else
  FENCED && memory[READING] == 0
#endif
}
