/* A withdrawal (scheduler/ops/withdrawal.cc) of a task with two parts, such as chunks. Each part's
   predecessor may end at any moment, and lowers the part's pending count with no lock. Both parts
   are left out if the withdrawal succeeds, and both run if it does not. Each part is ready once.
   Faults: 1 2 3 */

byte pending_count[2] = 1;
byte readied[2];
bool is_omitted[2], has_run[2], is_withdrawn;

inline decrement_pending(part) {
  atomic { pending_count[part]--; is_last = pending_count[part] == 0 };
  if
  :: is_last -> readied[part]++; has_run[part] = !is_omitted[part]
  :: else
  fi
}

active [2] proctype predecessor() {
  bool is_last;
  decrement_pending(_pid)
}

active proctype withdrawer() {
  byte i, count;
  bool is_held[2], is_last;
  for (i : 0 .. 1) {
    count = pending_count[i];
    do
    :: count == 0 -> break
    :: else ->
#if FAULT == 1  /* The hold is a plain increment, after a look at the count. */
       pending_count[i]++;
       is_held[i] = true;
#else
       atomic {
         is_held[i] = pending_count[i] == count;
         count = pending_count[i];
         pending_count[i] = count + is_held[i]
       };
#endif
       if
       :: is_held[i] -> break
       :: else
       fi
    od
  };
#if FAULT == 2  /* One held part is enough. */
  is_withdrawn = is_held[0] || is_held[1];
#else
  is_withdrawn = is_held[0] && is_held[1];
#endif
  for (i : 0 .. 1) {
#if FAULT != 3  /* Or else a part is released before it is omitted. */
    is_omitted[i] = is_withdrawn;
#endif
    if
    :: is_held[i] -> decrement_pending(i)
    :: else
    fi;
    is_omitted[i] = is_withdrawn
  }
}

active proctype checker() {
  timeout;
  assert(readied[0] == 1 && readied[1] == 1);
  assert(has_run[0] == !is_withdrawn && has_run[1] == !is_withdrawn)
}
