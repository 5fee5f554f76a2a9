// The atomic functions, in the styles of OpenCL C 1.2 and of C11.

// Defines the three forms of a C11-style function, with and without an order and a scope.
#define WITH_ORDER(Result, name, parameters, arguments, body)                                 \
  BUILTIN Result name##_explicit(UNPACK parameters, memory_order order, memory_scope scope) { \
    body;                                                                                     \
  }                                                                                           \
  BUILTIN Result name##_explicit(UNPACK parameters, memory_order order) {                     \
    return name##_explicit(UNPACK arguments, order, memory_scope_device);                     \
  }                                                                                           \
  BUILTIN Result name parameters { return name##_explicit(UNPACK arguments, memory_order_seq_cst); }
#define UNPACK(...) __VA_ARGS__

#define MODIFY(T, name)                                                \
  WITH_ORDER(T, atomic_##name, (volatile atomic_##T * p, T x), (p, x), \
             return __opencl_atomic_##name(p, x, order, scope))

#define COMPARE_EXCHANGE(T, name)                                                              \
  BUILTIN bool name##_explicit(volatile atomic_##T* p, T* expected, T x, memory_order success, \
                               memory_order failure, memory_scope scope) {                     \
    return __opencl_atomic_compare_exchange_strong(p, expected, x, success, failure, scope);   \
  }                                                                                            \
  BUILTIN bool name##_explicit(volatile atomic_##T* p, T* expected, T x, memory_order success, \
                               memory_order failure) {                                         \
    return name##_explicit(p, expected, x, success, failure, memory_scope_device);             \
  }                                                                                            \
  BUILTIN bool name(volatile atomic_##T* p, T* expected, T x) {                                \
    return name##_explicit(p, expected, x, memory_order_seq_cst, memory_order_seq_cst);        \
  }

#define ANY_TYPE(T)                                                      \
  BUILTIN void atomic_init(volatile atomic_##T* p, T x) { *(T*)p = x; }  \
  WITH_ORDER(T, atomic_load, (volatile atomic_##T * p), (p),             \
             return __opencl_atomic_load(p, order, scope))               \
  WITH_ORDER(void, atomic_store, (volatile atomic_##T * p, T x), (p, x), \
             __opencl_atomic_store(p, x, order, scope))                  \
  MODIFY(T, exchange)                                                    \
  MODIFY(T, fetch_add)                                                   \
  MODIFY(T, fetch_min)                                                   \
  MODIFY(T, fetch_max)                                                   \
  COMPARE_EXCHANGE(T, atomic_compare_exchange_strong)                    \
  COMPARE_EXCHANGE(T, atomic_compare_exchange_weak)

#define INTEGER_TYPE(T) \
  ANY_TYPE(T)           \
  MODIFY(T, fetch_sub)  \
  MODIFY(T, fetch_and)  \
  MODIFY(T, fetch_or)   \
  MODIFY(T, fetch_xor)
INTEGER_TYPE(int)
INTEGER_TYPE(uint)
INTEGER_TYPE(long)
INTEGER_TYPE(ulong)

// Devices have an instruction to add these, and none to subtract them.
#define REAL_TYPE(T)                                                      \
  ANY_TYPE(T)                                                             \
  WITH_ORDER(T, atomic_fetch_sub, (volatile atomic_##T * p, T x), (p, x), \
             return atomic_fetch_add_explicit(p, -x, order, scope))
REAL_TYPE(float)
REAL_TYPE(double)

// An `atomic_uintptr_t` takes a `ptrdiff_t`.
#define MOVE_POINTER(name)                                             \
  WITH_ORDER(ulong, name, (volatile atomic_ulong * p, long x), (p, x), \
             return name##_explicit(p, (ulong)x, order, scope))
MOVE_POINTER(atomic_fetch_add)
MOVE_POINTER(atomic_fetch_sub)

WITH_ORDER(bool, atomic_flag_test_and_set, (volatile atomic_flag * p), (p),
           return atomic_exchange_explicit(p, 1, order, scope))
WITH_ORDER(void, atomic_flag_clear, (volatile atomic_flag * p), (p),
           atomic_store_explicit(p, 0, order, scope))

// The older functions promise no order. On the host the strongest costs no more.
#ifdef TARGET_HOST
#define OLD_ORDER memory_order_seq_cst
#else
#define OLD_ORDER memory_order_relaxed
#endif

#define OLD_MODIFY(T, name, new_name)                                           \
  BUILTIN T name(volatile T* p, T x) {                                          \
    return atomic_##new_name##_explicit((volatile atomic_##T*)p, x, OLD_ORDER); \
  }

#define OLD_STYLE(prefix, T)                                                                  \
  OLD_MODIFY(T, prefix##_add, fetch_add)                                                      \
  OLD_MODIFY(T, prefix##_sub, fetch_sub)                                                      \
  OLD_MODIFY(T, prefix##_min, fetch_min)                                                      \
  OLD_MODIFY(T, prefix##_max, fetch_max)                                                      \
  OLD_MODIFY(T, prefix##_and, fetch_and)                                                      \
  OLD_MODIFY(T, prefix##_or, fetch_or)                                                        \
  OLD_MODIFY(T, prefix##_xor, fetch_xor)                                                      \
  OLD_MODIFY(T, prefix##_xchg, exchange)                                                      \
  BUILTIN T prefix##_inc(volatile T* p) { return prefix##_add(p, (T)1); }                     \
  BUILTIN T prefix##_dec(volatile T* p) { return prefix##_add(p, (T) - 1); }                  \
  BUILTIN T prefix##_cmpxchg(volatile T* p, T expected, T x) {                                \
    atomic_compare_exchange_strong_explicit((volatile atomic_##T*)p, &expected, x, OLD_ORDER, \
                                            OLD_ORDER);                                       \
    return expected;                                                                          \
  }
OLD_STYLE(atomic, int)
OLD_STYLE(atomic, uint)
OLD_STYLE(atom, int)
OLD_STYLE(atom, uint)
OLD_STYLE(atom, long)
OLD_STYLE(atom, ulong)
OLD_MODIFY(float, atomic_xchg, exchange)
