/* A fork in devices/backends/cpu/fork_queues.cc and scheduler/ops/op.cc. Its parent stands for it in
   the count of active ops until it is detached. The parent may wait for it and run it, while a thief
   may steal it. The fork runs once, and the count is not 0 before it has.
   Faults: 1 2 3 */

byte active_ops = 1, runs, entries;
bool locked, is_forked, is_offered, is_taken;

inline lock() { atomic { !locked -> locked = true } }
inline detach() { active_ops++; is_offered = true }
inline end_one() { atomic { active_ops--; assert(active_ops > 0 || runs == 1) } }

/* Moves the fork to an ordinary queue. */
inline take_from_forks() {
  lock();
  if
  :: is_forked ->
     is_forked = false;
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

active proctype parent() {
  bool has_it;
  lock(); is_forked = true; locked = false;
  if
  :: lock(); has_it = is_forked; is_forked = false; locked = false;
     if
     :: has_it -> runs++
     :: else ->
        /* The queue's entry stays behind, and is counted until a worker drops it. */
        atomic {
          has_it = is_offered && !is_taken;
          is_taken = is_taken || has_it;
#if FAULT != 2  /* Or else that entry is not counted. */
          active_ops = active_ops + has_it
#endif
        };
        if
        :: has_it -> runs++; end_one()
        :: else -> runs == 1
        fi
     fi
  :: skip
  fi;
#if FAULT != 3  /* Or else the parent ends without releasing its forks. */
  take_from_forks();
#endif
  end_one()
}

active proctype thief() { take_from_forks() }

active proctype worker() {
  bool has_it;
end:
  entries > 0;
  atomic { has_it = !is_taken; is_taken = true };
  runs = runs + has_it;
  end_one()
}

active proctype checker() {
  timeout;
  assert(runs == 1 && active_ops == 0)
}
