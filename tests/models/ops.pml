/* An op's pending count (scheduler/ops/op.cc) and the scheduler's QuiescenceCounter
   (scheduler/ops/quiescence_counter.h). One op depends on two predecessors that may end at any
   moment. The op starts once, after both. wait_all returns, and only when all three ops have ended.
   A thread that waits for the first predecessor wakes.
   Faults: 1 2 3 4 */

#include "event_count.inc"

#define BUILDING 128

EventCount changed, done;
byte active_ops = 2;  /* The two predecessors. */
byte pending_count = BUILDING;
bool locked[2], ended[2], has_successor[2], has_sleepers[2];
byte starts;
bool submitted, successor_ended;

inline add_active(amount) {
  atomic { active_ops = active_ops + (amount); is_zero = active_ops == 0 };
  if
  :: amount != 0 && is_zero -> ec_notify(changed)
  :: else
  fi
}

inline decrement_pending(count) {
  atomic { is_last = pending_count == (count); pending_count = pending_count - (count) }
}

inline run_successor() {
  assert(ended[0] && ended[1]);
  starts++;
  successor_ended = true;
  add_active(-1)
}

active [2] proctype predecessor() {
  byte seen;
  bool releases, notifies, is_last, is_zero;
  atomic { !locked[_pid] -> locked[_pid] = true };
  notifies = has_sleepers[_pid];
  ended[_pid] = true;
  releases = has_successor[_pid];
  locked[_pid] = false;
  if
  :: notifies -> ec_notify(done)
  :: else
  fi;
  if
  :: releases -> decrement_pending(1)
  :: else
  fi;
#if FAULT == 2  /* The op stops counting before it counts the successor that it releases. */
  add_active(-1);
  add_active(is_last);
#else
  add_active((is_last - 1));
#endif
  if
  :: is_last -> run_successor()
  :: else
  fi
}

active proctype submitter() {
  byte seen, edges, i;
  bool is_last, is_zero;
  for (i : 0 .. 1) {
    atomic { !locked[i] -> locked[i] = true };
    if
    :: ended[i]
    :: else ->
#if FAULT == 3  /* The submitter adds the edge with no lock. */
       locked[i] = false;
#endif
       has_successor[i] = true;
       edges++
    fi;
    locked[i] = false
  };
  decrement_pending(BUILDING - edges);
  add_active(is_last);
  submitted = true;
  if
  :: is_last -> run_successor()
  :: else
  fi
}

active proctype wait_all() {
  byte seen;
  submitted;
  ec_sleep(changed, active_ops == 0);
  assert(successor_ended && starts == 1)
}

active proctype waiter() {
  byte seen;
#if FAULT == 4  /* The waiter sets has_sleepers with no lock. */
  has_sleepers[0] = true;
#else
  atomic { !locked[0] -> has_sleepers[0] = true };
#endif
  ec_sleep(done, ended[0])
}
