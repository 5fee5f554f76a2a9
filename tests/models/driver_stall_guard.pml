/* DriverStallGuard (base/threading/driver_stall_guard.cc), with no timeout on draining. Two threads
   each try twice for shared access while two others take exclusive access. No thread with shared
   access is in the driver during a stall, and each exclusive access is granted.
   Faults: 1 2 */

byte shared[2];  /* A shard for each thread. */
byte exclusive, in_driver, stalling;

active [2] proctype submitter() {
  byte round;
  bool is_blocked;
  for (round : 1 .. 2) {
#if FAULT == 1  /* The submitter reads the exclusive count before it counts itself. */
    is_blocked = exclusive != 0;
    shared[_pid]++;
#else
    shared[_pid]++;
    is_blocked = exclusive != 0;
#endif
    if
    :: is_blocked
    :: else -> in_driver++; assert(stalling == 0); in_driver--
    fi;
    shared[_pid]--
  }
}

active [2] proctype staller() {
#if FAULT == 2  /* The staller waits before it counts itself. */
  shared[0] == 0; shared[1] == 0;
  exclusive++;
#else
  exclusive++;
  shared[0] == 0; shared[1] == 0;
#endif
  stalling++;
  assert(in_driver == 0);
  stalling--;
  exclusive--
}
