/* EventCount (base/threading/waiting.h), on a futex that may also wake a thread spuriously. Each
   statement is one sequentially consistent access. A process that uses these macros must have a
   local `byte seen`. */

/* At most one wake-up is spurious, and it need not come, so it cannot hide a lost wake-up. */
byte spurious_left = 1;

typedef EventCount {
  byte word;
  byte sleepers  /* The kernel's queue: a bit for each process. */
}

inline ec_sleep(count, ready) {
  do
  :: atomic { count.word = count.word | 1; seen = count.word };
#if FAULT != 1  /* The sleeper does not check the condition again after it has set the bit. */
     if
     :: ready -> break
     :: else
     fi;
#endif
     atomic {
       if
       :: spurious_left > 0 -> spurious_left--
       :: count.word == seen -> count.sleepers = count.sleepers | (1 << _pid)
       :: count.word != seen
       fi;
       seen = 0
     };
     (count.sleepers & (1 << _pid)) == 0;
#if FAULT == 1
     if
     :: ready -> break
     :: else
     fi
#endif
  od;
  seen = 0
}

inline ec_notify(count) {
  seen = count.word;
  if
  :: seen & 1 ->
     if
     :: atomic { count.word == seen -> count.word++ }; count.sleepers = 0
     :: count.word != seen
     fi
  :: else
  fi;
  seen = 0
}
