/* ThreadCaches::stop and resume, of src/pool/thread_caches.cpp. STOPPED stands for a `live_key_` that no thread
 * has. pool_lock.pml shows that the pool's lock excludes, so LOCK is a plain spin lock. */

/* Only the holder of the lock touches it. */
byte stops;

inline stop(each) {
  spin_lock(LOCK);
  stops++;
  store_seq_cst(STOPPED, true);
  spin_unlock(LOCK);
  rcu_synchronize(each);
  spin_lock(LOCK)
}

inline resume() {
  stops--;
  if
#ifdef FIRST_RESUME_RESTARTS
  :: store_seq_cst(STOPPED, false)
#else
  :: stops == 0 -> store_seq_cst(STOPPED, false)
  :: else
#endif
  fi;
  spin_unlock(LOCK)
}
