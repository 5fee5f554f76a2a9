/* An op's count of blockers (scheduler/ops/op.cc) and the scheduler's Activity (scheduler/ops/quiescence_counter.h).
   One op is linked to two that may end at any moment. It starts once, after both; and wait_all
   returns, and only when all three have ended. A thread that waits for the first of them wakes.
   Faults: 1 2 3 4 */

#include "event_count.inc"

#define BUILDING 128

EventCount changed, done;
byte activity = 2;  /* The two that are running. */
byte blockers = BUILDING;
bool locked[2], ended[2], has_follower[2], has_sleepers[2];
byte starts;
bool submitted, follower_ended;

inline add_active(amount) {
  atomic { activity = activity + (amount); is_zero = activity == 0 };
  if
  :: amount != 0 && is_zero -> ec_notify(changed)
  :: else
  fi
}

inline drop_blockers(count) {
  atomic { is_last = blockers == (count); blockers = blockers - (count) }
}

inline run_follower() {
  assert(ended[0] && ended[1]);
  starts++;
  follower_ended = true;
  add_active(-1)
}

active [2] proctype earlier() {
  byte seen;
  bool follows, notifies, is_last, is_zero;
  atomic { !locked[_pid] -> locked[_pid] = true };
  notifies = has_sleepers[_pid];
  ended[_pid] = true;
  follows = has_follower[_pid];
  locked[_pid] = false;
  if
  :: notifies -> ec_notify(done)
  :: else
  fi;
  if
  :: follows -> drop_blockers(1)
  :: else
  fi;
#if FAULT == 2  /* It ceases to count before it counts what it lets go. */
  add_active(-1);
  add_active(is_last);
#else
  add_active((is_last - 1));
#endif
  if
  :: is_last -> run_follower()
  :: else
  fi
}

active proctype submitter() {
  byte seen, links, i;
  bool is_last, is_zero;
  for (i : 0 .. 1) {
    atomic { !locked[i] -> locked[i] = true };
    if
    :: ended[i]
    :: else ->
#if FAULT == 3  /* It links with no lock. */
       locked[i] = false;
#endif
       has_follower[i] = true;
       links++
    fi;
    locked[i] = false
  };
  drop_blockers(BUILDING - links);
  add_active(is_last);
  submitted = true;
  if
  :: is_last -> run_follower()
  :: else
  fi
}

active proctype wait_all() {
  byte seen;
  submitted;
  ec_sleep(changed, activity == 0);
  assert(follower_ended && starts == 1)
}

active proctype waiter() {
  byte seen;
#if FAULT == 4  /* It says that it sleeps with no lock. */
  has_sleepers[0] = true;
#else
  atomic { !locked[0] -> has_sleepers[0] = true };
#endif
  ec_sleep(done, ended[0])
}
