/* Op::release_handle in scheduler/ops/op.h. A fork's waiter leaves the op's own reference to the
   handles. Another thread drops a second handle at any time, and a third may hold a plain reference.
   The op is destroyed once, when all of them have let go.
   Faults: 1 2 */

#define REFERENCE 1
#define HANDLE 17

byte shares = 2 * HANDLE + 2 * REFERENCE, holders = 3, destroyed;
bool is_left;

inline destroy() { assert(holders == 0); destroyed++ }

inline release(share) {
  atomic { assert(destroyed == 0); shares = shares - share; holders--; is_last = shares == 0 };
  if
  :: is_last -> destroy()
  :: else
  fi
}

inline release_handle() {
#if FAULT == 1  /* The flag is read before the count. */
  has_flag = is_left;
  is_last = shares == HANDLE + REFERENCE;
#else
  is_last = shares == HANDLE + REFERENCE;
  has_flag = is_left;
#endif
  if
  :: has_flag && is_last -> holders--; destroy()
  :: has_flag && !is_last ->
#if FAULT == 2  /* The flag is cleared with no exchange. */
     is_left = false;
#else
     atomic { has_flag = is_left; is_left = false };
#endif
     release((HANDLE + has_flag * REFERENCE))
  :: else -> release(HANDLE)
  fi
}

active proctype waiter() {
  bool is_last, has_flag;
  is_left = true;
  release_handle()
}

active proctype other_handle() {
  bool is_last, has_flag;
  release_handle()
}

active proctype reference() {
  bool is_last;
  release(REFERENCE)
}

active proctype checker() {
  timeout;
  assert(destroyed == 1)
}
