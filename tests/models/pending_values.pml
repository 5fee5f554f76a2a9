/* A device's timeline (timeline/pending_values.cc, device_timeline.cc), whose value is computed on
   demand. Three values are taken into two shards and end in any order. A wait for any of them ends,
   and only once all values up to it have ended. A step under a shard's lock is atomic here.
   Faults: 1 2 */

#define NOBODY 254
#define NONE 255
#define OLDEST(r) (shard[1] == r -> 1 : (shard[2] == r -> 2 : (shard[3] == r -> 3 : NONE)))

byte counter, least_awaited = NOBODY;
byte shard[4];  /* By value: the shard in which it is pending, or 0. */
bool woken;

inline find_reached() {
#if FAULT == 1  /* The counter is read after the shards. */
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
  d_step { counter++; value = counter; shard[value] = own };
  d_step {
    bound = OLDEST(own) == value;
    shard[value] = 0;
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
#if FAULT == 2  /* The waiter computes the value before it sets least_awaited. */
  find_reached();
  least_awaited = value;
#else
  least_awaited = value;
  find_reached();
#endif
  reached >= value || woken;
  assert(counter >= value && OLDEST(1) > value && OLDEST(2) > value)
}
