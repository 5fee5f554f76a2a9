/* InlineWait::Stack in scheduler/diagnostics/inline_wait.cc. A thread removes its innermost wait
   with no fence, so the store may stay in its processor's buffer. Another thread reads the waits,
   and never reads one that is gone.
   Faults: 1 2 */

bool is_listed = true, is_buffered, is_gone, locked;
byte readers;

inline lock() { atomic { !locked -> locked = true } }
inline drain() { atomic { is_listed = is_listed && !is_buffered; is_buffered = false } }

active proctype store_buffer() {
end:
  is_buffered -> drain()
}

active proctype owner() {
  is_buffered = true;
  if
#if FAULT != 1  /* Or else the owner does not wait for readers. */
  :: readers != 0 -> drain(); lock(); locked = false
#endif
  :: else
  fi;
  is_gone = true
}

active proctype reader() {
  readers++;
#if FAULT != 2  /* Or else the reader has no heavy fence. */
  drain();
#endif
  lock();
  if
  :: is_listed -> assert(!is_gone)
  :: else
  fi;
  locked = false;
  readers--
}
