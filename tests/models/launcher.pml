/* Launcher and Backlog (devices/backends/cuda/launcher.cc, bursts/backlog.cc): two streams give
   each command to the driver directly, or through one backlog, whose thread issues several at once.
   The second command of stream 0 records an event, and stream 1 only waits for it. Each stream
   gets its commands in order, the wait comes after the record, and all threads end.
   Faults: 1 2 3 4 5 */

#include "event_count.inc"

#define COMMANDS(stream) (stream == 0 -> 3 : 1)
#define RECORD 1
#define SLOTS 2

EventCount wanted;
byte slot_stream[SLOTS], slot_command[SLOTS], pushed, issued, in_stream[2], event_ticket, ended;
bool pushing, has_event, called, closing, listening;

/* The real wait sleeps on a second event count, as event_count.pml checks. */
inline await(ticket) { issued >= ticket }

inline call_driver(stream, command) {
#if FAULT != 5  /* The driver gets a wait for an event that is still in the backlog. */
  if
  :: stream == 1 -> await(event_ticket)
  :: else
  fi;
#endif
  atomic {
    assert(command == in_stream[stream]);
    assert(stream == 0 || in_stream[0] > RECORD);
    in_stream[stream]++
  }
}

active [2] proctype submitter() {
  byte seen, next, last_ticket;
  _pid == 0 || has_event;
  for (next : 0 .. COMMANDS(_pid) - 1) {
    if
    :: true ->  /* A deep stream hands off whether or not the thread listens. */
       atomic { !pushing -> pushing = true };
       last_ticket = pushed + 1;
#if FAULT != 4  /* A slot is used again before its command was issued. */
       await(last_ticket - SLOTS);
#endif
       atomic { slot_stream[last_ticket % SLOTS] = _pid; slot_command[last_ticket % SLOTS] = next };
       pushed++;
#if FAULT != 2  /* The submitter assumes that the thread listens. */
       ec_notify(wanted);
#endif
       pushing = false
    :: true ->
       if
       :: _pid == 0 && next == 0 && !listening -> called = true; ec_notify(wanted)
       :: skip
       fi;
#if FAULT != 3  /* A direct command overtakes those that were handed off. */
       await(last_ticket);
       last_ticket = 0;
#endif
       call_driver(_pid, next)
    fi;
    if
    :: atomic { next == RECORD -> event_ticket = last_ticket; has_event = true }
    :: else
    fi
  };
  await(last_ticket);
  assert(in_stream[_pid] == COMMANDS(_pid));
  if
  :: atomic { ended == 0 -> ended++ }
  :: ended == 1 -> closing = true; ec_notify(wanted)
  fi
}

active proctype backlog() {
  byte seen, last;
  do
  :: !closing || pushed != issued ->
     listening = true;
     do
     :: pushed != issued ->
        last = issued + 1;
        call_driver(slot_stream[last % SLOTS], slot_command[last % SLOTS]);
        if
        :: pushed > last && slot_stream[(last + 1) % SLOTS] == slot_stream[last % SLOTS] ->
           last++;  /* A chain. */
           call_driver(slot_stream[last % SLOTS], slot_command[last % SLOTS])
        :: skip
        fi;
        atomic { issued = last; last = 0 }
     :: else -> break
     od;
     called = false;
     listening = false;
     ec_sleep(wanted, pushed != issued || called || closing)
  :: else -> break
  od
}
