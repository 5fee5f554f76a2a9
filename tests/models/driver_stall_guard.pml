/* The turnstile of a driver (base/threading/driver_stall_guard.cc), with no limit on the time to leave. Two threads
   each try for a pass twice while two others close it. No thread with a pass is in the driver while
   that stalls, and each closure gets its turn.
   Faults: 1 2 */

byte passes[2];  /* A shard for each thread. */
byte closures, in_driver, stalling;

active [2] proctype submitter() {
  byte round;
  bool is_refused;
  for (round : 1 .. 2) {
#if FAULT == 1  /* It looks before it counts itself. */
    is_refused = closures != 0;
    passes[_pid]++;
#else
    passes[_pid]++;
    is_refused = closures != 0;
#endif
    if
    :: is_refused
    :: else -> in_driver++; assert(stalling == 0); in_driver--
    fi;
    passes[_pid]--
  }
}

active [2] proctype closer() {
#if FAULT == 2  /* It waits before it counts itself. */
  passes[0] == 0; passes[1] == 0;
  closures++;
#else
  closures++;
  passes[0] == 0; passes[1] == 0;
#endif
  stalling++;
  assert(in_driver == 0);
  stalling--;
  closures--
}
