/* Lanes (scheduler/replay/host/lanes.cc), on a diamond: node 0 precedes 1 and 2, which precede 3.
   Workers join and leave at any moment, a helper may rest and come back, and the run may withdraw
   its nodes. Each node runs at most once, after its predecessors. The piece ends once, with no node
   running and none left over.
   Faults: 1 2 3 */

#define FREE 0
#define CLAIMED 1
#define DONE 2
#define IS_READY(n) (n == 0 || (n < 3 && timeline[0] == DONE) || \
                     (timeline[1] == DONE && timeline[2] == DONE))

byte timeline[4], runs[4];
bool withdrawn[4];
byte workers = 1, running, finished, misses = 2, naps = 1;

inline work() {
  for (node : 0 .. 3) {
    if
    :: timeline[node] == FREE && IS_READY(node) ->
#if FAULT == 1  /* A claim is a plain store. */
       timeline[node] = CLAIMED; has_claimed = true;
#else
       atomic {
         has_claimed = timeline[node] == FREE;
         timeline[node] = (has_claimed -> CLAIMED : timeline[node])
       };
#endif
       if
       :: has_claimed ->
          atomic { running++; runs[node]++; assert(runs[node] == 1 && !withdrawn[node] && !finished) };
          atomic { running--; timeline[node] = DONE }
       :: else
       fi
    :: !(timeline[node] == FREE && IS_READY(node))
    :: atomic { misses > 0 -> misses-- }  /* The worker misses a ready node. */
    fi
  }
}

inline serve() {
  do
  :: if
     :: rests -> rests = false  /* The last worker must resume. */
     :: else -> work()
     fi;
     atomic { was_last = workers == 1; workers-- };
     if
     :: !was_last -> break
#if FAULT == 2  /* The last worker does not look for what is left. */
     :: else ->
#else
     :: was_last && (!timeline[0] || !timeline[1] || !timeline[2] || !timeline[3]) -> workers = 1
     :: else ->
#endif
        atomic { finished++; assert(finished == 1 && running == 0) };
        break
     fi
  od
}

active proctype first() {
  byte node;
  bool has_claimed, was_last, rests;
  serve()
}

active [2] proctype helper() {
  byte node;
  bool has_claimed, was_last, rests;
  do
#if FAULT != 3  /* A helper joins even after the last worker has left. */
  :: workers == 0 -> break
  :: atomic { workers != 0 -> workers++ };
#else
  :: workers++;
#endif
     if
     :: atomic { naps > 0 -> naps--; rests = true }; serve()
     :: atomic { naps > 0 -> naps-- }; serve()
     :: serve(); break
     fi
  od
}

active proctype withdraw() {
  byte node;
  if
  :: skip
  :: for (node : 0 .. 3) {
       atomic {
         withdrawn[node] = timeline[node] == FREE;
         timeline[node] = (withdrawn[node] -> CLAIMED : timeline[node])
       }
     }
  fi;
  timeout;
  assert(finished == 1);
  for (node : 0 .. 3) { assert(runs[node] + withdrawn[node] == 1) }
}
