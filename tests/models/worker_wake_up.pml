/* How a job finds a worker in devices/backends/cpu/worker_pool.cc. A submitter takes the pool's lock only if a
   hint says that no worker is bound to look; workers give up looking at any moment. Every job runs.
   Faults: 1 2 */

#define THREADS 2
#define PUBLISH wants_notice = idle == 0 && coming == 0 && awake < THREADS

byte backlog, done, awake, idle, coming, enqueued;
bool locked, wants_notice = true;
byte impatience = 2;

inline lock() { atomic { !locked -> locked = true } }

/* It unlocks. */
inline recruit() {
  PUBLISH;
  if
  :: awake + coming < THREADS && backlog > idle + coming ->
     coming++;
     PUBLISH;
     locked = false;
     enqueued++
  :: else -> locked = false
  fi
}

active [2] proctype submitter() {
#if FAULT == 1  /* It reads the hint before the job is there. */
  if
  :: wants_notice -> backlog++; lock(); recruit()
  :: else -> backlog++
  fi
#else
  backlog++;
  if
  :: wants_notice -> lock(); recruit()
  :: else
  fi
#endif
}

active [THREADS] proctype worker() {
  bool has_job;
end:
  do
  :: atomic { enqueued > 0 -> enqueued-- };
     lock();
     coming--;
     awake++;
     do
     :: idle++;
        PUBLISH;
        locked = false;
        if
        :: atomic { has_job = backlog > 0; backlog = backlog - has_job }
        :: atomic { impatience > 0 -> impatience--; has_job = false }
        fi;
        lock();
        idle--;
        if
        :: has_job -> recruit(); done++; lock()
        :: else -> break
        fi
     od;
     awake--;
#if FAULT == 2  /* It leaves with no last look. */
     PUBLISH;
     locked = false
#else
     recruit()
#endif
  od
}

active proctype judge() {
  timeout;
  assert(done == 2)
}
