/* Launcher (devices/backends/cuda/launcher.cc): each launch is made directly, or handed to a helper
   thread through a ring buffer. The stream gets all launches in order, and both threads end.
   Faults: 1 2 3 */

#include "event_count.inc"

#define LAUNCHES 4
#define SLOTS 2

EventCount wanted, progressed;
byte slots[SLOTS], handed, launched, in_stream;
bool called, closing, listening;

inline call_driver(launch) { atomic { assert(launch == in_stream); in_stream++ } }

inline await_hand_offs() {
  do
  :: before = launched;
     if
     :: before < handed -> ec_sleep(progressed, launched > before)
     :: else -> break
     fi
  od;
  before = 0
}

active proctype submitter() {
  byte seen, launch, before;
  for (launch : 0 .. LAUNCHES - 1) {
    if
    :: listening ->
       ec_sleep(progressed, handed - launched < SLOTS);
       slots[handed % SLOTS] = launch;
       handed++;
#if FAULT != 2  /* The submitter assumes that the helper still listens. */
       ec_notify(wanted)
#endif
    :: true ->
       if
       :: !listening -> called = true; ec_notify(wanted)
       :: skip
       fi;
#if FAULT != 3  /* A direct launch overtakes those that were handed off. */
       await_hand_offs();
#endif
       call_driver(launch)
    fi
  };
  await_hand_offs();
  assert(in_stream == LAUNCHES);
  closing = true;
  ec_notify(wanted)
}

active proctype helper() {
  byte seen, next, end;
  do
  :: !closing || handed != launched ->
     listening = true;
     do
     :: handed != next ->
        end = handed;  /* A batch. */
        do
        :: next != end -> call_driver(slots[next % SLOTS]); next++
        :: else -> break
        od;
        launched = next;
        ec_notify(progressed)
     :: else -> break
     od;
     called = false;
     listening = false;
     ec_sleep(wanted, handed != launched || called || closing)
  :: else -> break
  od
}
