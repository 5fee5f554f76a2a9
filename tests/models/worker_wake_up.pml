/* How a job finds a worker in devices/backends/cpu/worker_pool.cc. A submitter takes the pool's
   lock only if a hint says that no worker is sure to look for the job, and workers may stop looking
   at any moment. Every job runs.
   Faults: 1 2 */

#define THREADS 2
#define UPDATE_HINT needs_wake_up = idle == 0 && starting == 0 && awake < THREADS

byte queued, done, awake, idle, starting, enqueued;
bool locked, needs_wake_up = true;
byte timeouts = 2;

inline lock() { atomic { !locked -> locked = true } }

/* Releases the lock. */
inline wake_workers() {
  UPDATE_HINT;
  if
  :: awake + starting < THREADS && queued > idle + starting ->
     starting++;
     UPDATE_HINT;
     locked = false;
     enqueued++
  :: else -> locked = false
  fi
}

active [2] proctype submitter() {
#if FAULT == 1  /* The submitter reads the hint before it queues the job. */
  if
  :: needs_wake_up -> queued++; lock(); wake_workers()
  :: else -> queued++
  fi
#else
  queued++;
  if
  :: needs_wake_up -> lock(); wake_workers()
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
     starting--;
     awake++;
     do
     :: idle++;
        UPDATE_HINT;
        locked = false;
        if
        :: atomic { has_job = queued > 0; queued = queued - has_job }
        :: atomic { timeouts > 0 -> timeouts--; has_job = false }
        fi;
        lock();
        idle--;
        if
        :: has_job -> wake_workers(); done++; lock()
        :: else -> break
        fi
     od;
     awake--;
#if FAULT == 2  /* The worker leaves without a last check for jobs. */
     UPDATE_HINT;
     locked = false
#else
     wake_workers()
#endif
  od
}

active proctype checker() {
  timeout;
  assert(done == 2)
}
