/* HostSignal (timeline/host_signal.cc): two signals and a failure race with two waits and a reader.
   Every wait ends, a wait succeeds exactly if its value counts as reached, and a value that anyone
   has seen stays reached. A waiter sleeps on its own EventCount, which is a flag here.
   Faults: 1 2 */

#define NOBODY 255

byte word, failed_at, least_awaited = NOBODY;
bool failed, error, locked;
bool listed[2], woken[2];  /* Waiter i wants the value i + 1. */
byte highest_seen;

inline lock() { atomic { !locked -> locked = true } }

inline note_seen(seen) {
  atomic { highest_seen = (seen > highest_seen -> seen : highest_seen) }
}

inline release_waiters() {
  bool first, second;
  byte reached;
  lock();
  reached = (error -> failed_at : word);
  d_step {
    first = listed[0] && (error || reached >= 1);
    second = listed[1] && (error || reached >= 2);
    listed[0] = listed[0] && !first;
    listed[1] = listed[1] && !second;
    least_awaited = (listed[0] -> 1 : (listed[1] -> 2 : NOBODY))
  };
  locked = false;
  d_step { woken[0] = woken[0] || first; woken[1] = woken[1] || second }
}

active [2] proctype waiter() {
  byte value = _pid + 1;
  bool sleeps;
  lock();
#if FAULT == 1  /* The waiter reads the word before it sets least_awaited. */
  sleeps = !error && word < value;
  least_awaited = (value < least_awaited -> value : least_awaited);
#else
  least_awaited = (value < least_awaited -> value : least_awaited);
  sleeps = !error && word < value;
#endif
  listed[_pid] = sleeps;
  locked = false;
  !sleeps || woken[_pid];
  if
  :: failed ->
     lock();
     if
     :: value <= failed_at -> note_seen(value)
     :: else
     fi;
     locked = false
  :: else -> assert(word >= value); note_seen(value)
  fi
}

active [2] proctype signaller() {
  byte value = _pid - 1;
  atomic { word = (value > word -> value : word) };
  if
  :: value >= least_awaited -> release_waiters()
  :: else
  fi
}

active proctype reader() {
  byte value;
  value = word;
  if
  :: failed
  :: else -> note_seen(value)
  fi
}

active proctype failer() {
  if
  :: skip
  :: lock();
     error = true;
#if FAULT == 2  /* The failer reads the word before it sets the flag. */
     failed_at = word;
     failed = true;
#else
     failed = true;
     failed_at = word;
#endif
     locked = false;
     release_waiters();
     timeout;
     assert(highest_seen <= failed_at)
  fi
}
