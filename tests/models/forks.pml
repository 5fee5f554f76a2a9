/* A fork in devices/backends/cpu/fork_queues.cc and scheduler/ops/op.cc. Its parent stands for it in
   the count of active ops until it is detached. The parent may wait for it and run it, while a thief
   may steal it and a third thread may cancel it. The fork ends once, the count is not 0 before it
   has, and its body runs exactly if the cancellation came too late.
   Faults: 1 2 3 4 */

byte active_ops = 1, ends, entries;
bool locked, is_in_slot, is_submitted, is_offered, is_taken, is_started, is_cancelled, has_run;

inline lock() { atomic { !locked -> locked = true } }
inline detach() { active_ops++; is_offered = true }
inline end_one() { atomic { active_ops--; assert(active_ops > 0 || ends == 1) } }
inline empty_slot(had_job) { atomic { had_job = is_in_slot; is_in_slot = false } }

/* Moves the fork to an ordinary queue. */
inline take_from_forks() {
  lock();
  empty_slot(has_it);
  if
  :: has_it ->
#if FAULT == 1  /* The fork is counted only after the queue's lock is released. */
     locked = false;
     detach();
#else
     detach();
     locked = false;
#endif
     entries++
  :: else -> locked = false
  fi
}

/* Under the op's lock. */
inline take() {
  has_it = is_offered && !is_taken;
  is_taken = is_taken || has_it;
  is_started = is_started || has_it
}

inline run_body() { has_run = !is_cancelled; ends++ }

active proctype parent() {
  bool has_it;
  is_in_slot = true;
  is_submitted = true;
  if
  :: empty_slot(has_it);
     if
     :: has_it -> is_started = true; has_run = true; ends++
     :: else ->
        lock(); locked = false;
        /* The queue's entry stays behind, and is counted until a worker drops it. */
        atomic {
          take();
#if FAULT != 2  /* Or else that entry is not counted. */
          active_ops = active_ops + has_it
#endif
        };
        if
        :: has_it -> run_body(); end_one()
        :: else -> ends == 1
        fi
     fi
  :: skip
  fi;
#if FAULT != 3  /* Or else the parent ends without releasing its forks. */
  take_from_forks();
#endif
  end_one()
}

active proctype thief() {
  bool has_it;
  take_from_forks()
}

active proctype canceller() {
  bool has_it;
  is_submitted;
  take_from_forks();
#if FAULT == 4  /* The canceller takes a reclaimed fork for one that has not started. */
  is_cancelled = !is_started
#else
  if
  :: is_offered -> is_cancelled = !is_started
  :: else
  fi
#endif
}

active proctype worker() {
  bool has_it;
end:
  entries > 0;
  atomic { take() };
  if
  :: has_it -> run_body()
  :: else
  fi;
  end_one()
}

active proctype checker() {
  timeout;
  assert(ends == 1 && active_ops == 0 && has_run != is_cancelled)
}
