/* An EventCount loses no wake-up: two threads raise a count, and two sleep until the count has
   their value.
   Faults: 1 2 */

#include "event_count.inc"

EventCount changed;
byte value;

active [2] proctype waiter() {
  byte seen;
  ec_sleep(changed, value > _pid);
  assert(value > _pid)
}

active [2] proctype notifier() {
  byte seen;
#if FAULT == 2  /* The notifier notifies before it writes. */
  ec_notify(changed);
  value++
#else
  value++;
  ec_notify(changed)
#endif
}
