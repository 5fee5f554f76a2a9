/* A device's timeline (timeline/pending_values.cc, device_timeline.cc), which is computed only when someone
   asks. Three values are taken into two rings and end in any order. A wait for any of them ends, and
   only once nothing up to it is outstanding. A step under a ring's lock is atomic here.
   Faults: 1 2 */

#define NOBODY 254
#define NONE 255
#define OLDEST(r) (ring[1] == r -> 1 : (ring[2] == r -> 2 : (ring[3] == r -> 3 : NONE)))

byte counter, least_awaited = NOBODY;
byte ring[4];  /* By value: the ring that it is outstanding in, or 0. */
bool woken;

inline find_reached() {
#if FAULT == 1  /* It reads the counter after the rings. */
  reached = NONE;
#else
  reached = counter;
#endif
  d_step { reached = (OLDEST(1) - 1 < reached -> OLDEST(1) - 1 : reached) };
  d_step { reached = (OLDEST(2) - 1 < reached -> OLDEST(2) - 1 : reached) };
#if FAULT == 1
  reached = (counter < reached -> counter : reached)
#endif
}

active [3] proctype work() {
  byte own = 1 + _pid % 2, value, bound, reached;
  d_step { counter++; value = counter; ring[value] = own };
  d_step {
    bound = OLDEST(own) == value;
    ring[value] = 0;
    bound = (bound -> OLDEST(own) : 0)
  };
  if
  :: bound > least_awaited ->
     find_reached();
     d_step { woken = woken || reached >= least_awaited }
  :: else
  fi
}

active proctype waiter() {
  byte value, reached;
  select (value : 1 .. 3);
#if FAULT == 2  /* It looks before it says that it waits. */
  find_reached();
  least_awaited = value;
#else
  least_awaited = value;
  find_reached();
#endif
  reached >= value || woken;
  assert(counter >= value && OLDEST(1) > value && OLDEST(2) > value)
}
