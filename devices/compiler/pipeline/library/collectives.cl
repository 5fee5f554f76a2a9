// The functions of sub-groups and work-groups. A sub-group is one work-item on the host, a warp on
// CUDA, and the driver's choice on Level Zero.

#ifdef TARGET_SPIRV

#define SPIRV_VARIABLE(name, variable)               \
  PURE uint variable(void) EXTERNAL(variable, uint); \
  BUILTIN uint name(void) { return variable(); }
SPIRV_VARIABLE(get_sub_group_size, SubgroupSize)
SPIRV_VARIABLE(get_max_sub_group_size, SubgroupMaxSize)
SPIRV_VARIABLE(get_num_sub_groups, NumSubgroups)
SPIRV_VARIABLE(get_sub_group_id, SubgroupId)
SPIRV_VARIABLE(get_sub_group_local_id, SubgroupLocalInvocationId)

// SPIR-V's numbers for them.
enum { kWorkGroup = 2, kSubGroup = 3 };
enum { kReduce, kInclusiveScan, kExclusiveScan };

void meet_sub_group(void) EXTERNAL(SubgroupBarrier, void);
uint broadcast_word(uint scope, uint word, uint lane) EXTERNAL(GroupBroadcast, uint);

// SPIR-V 1.2 has no shuffle.
static uint shuffle_word(uint word, uint lane) {
  uint result = word;
  for (uint from = 0; from < get_sub_group_size(); ++from) {
    const uint offered = broadcast_word(kSubGroup, word, from);
    if (from == lane) result = offered;
  }
  return result;
}

#else

#ifdef TARGET_PTX
#define LANES 32
#else
#define LANES 1
#endif

BUILTIN uint get_max_sub_group_size(void) { return LANES; }
BUILTIN uint get_num_sub_groups(void) { return (items_in_group() + LANES - 1) / LANES; }
BUILTIN uint get_sub_group_id(void) { return (uint)get_local_linear_id() / LANES; }
BUILTIN uint get_sub_group_local_id(void) { return (uint)get_local_linear_id() % LANES; }

BUILTIN uint get_sub_group_size(void) {
  return LANES == 1 ? 1 : min((uint)LANES, items_in_group() - get_sub_group_id() * LANES);
}

#ifdef TARGET_PTX
void warp_barrier(uint members) __asm__("llvm.nvvm.bar.warp.sync");
uint warp_shuffle(uint members, uint word, uint lane,
                  uint last) __asm__("llvm.nvvm.shfl.sync.idx.i32");

static uint members(void) { return UINT_MAX >> (LANES - get_sub_group_size()); }
static void meet_sub_group(void) { warp_barrier(members()); }
static uint shuffle_word(uint word, uint lane) {
  return warp_shuffle(members(), word, lane, LANES - 1);
}
#else
static void meet_sub_group(void) {}
static uint shuffle_word(uint word, uint lane) { return word; }
#endif

#endif

// A lane that all work-items agree on is cheaper to read on Level Zero.
static uint read_lane(uint word, uint lane, bool is_uniform) {
#ifdef TARGET_SPIRV
  if (is_uniform) return broadcast_word(kSubGroup, word, lane);
#endif
  return shuffle_word(word, lane);
}

BUILTIN uint get_enqueued_num_sub_groups(void) {
  const uint items =
      get_enqueued_local_size(0) * get_enqueued_local_size(1) * get_enqueued_local_size(2);
  return (items + get_max_sub_group_size() - 1) / get_max_sub_group_size();
}

BUILTIN void sub_group_barrier(cl_mem_fence_flags flags) { meet_sub_group(); }

BUILTIN void sub_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
  atomic_work_item_fence(flags, memory_order_release, scope);
  meet_sub_group();
  atomic_work_item_fence(flags, memory_order_acquire, scope);
}

#define SHUFFLES(T, Bits)                                                           \
  INTERNAL T of_lane(T x, uint lane, bool is_uniform) {                             \
    const ulong bits = AS(Bits, x);                                                 \
    const uint high = sizeof(T) == 8 ? read_lane(bits >> 32, lane, is_uniform) : 0; \
    return AS(T, (Bits)upsample(high, read_lane(bits, lane, is_uniform)));          \
  }                                                                                 \
  BUILTIN T sub_group_broadcast(T x, uint lane) { return of_lane(x, lane, true); }  \
  BUILTIN T sub_group_shuffle(T x, uint lane) { return of_lane(x, lane, false); }   \
  BUILTIN T sub_group_shuffle_xor(T x, uint mask) {                                 \
    return sub_group_shuffle(x, get_sub_group_local_id() ^ mask);                   \
  }                                                                                 \
  BUILTIN T sub_group_shuffle_up(T x, uint distance) {                              \
    return sub_group_shuffle(x, get_sub_group_local_id() - distance);               \
  }                                                                                 \
  BUILTIN T sub_group_shuffle_down(T x, uint distance) {                            \
    return sub_group_shuffle(x, get_sub_group_local_id() + distance);               \
  }
SHUFFLES(char, uchar)
SHUFFLES(uchar, uchar)
SHUFFLES(short, ushort)
SHUFFLES(ushort, ushort)
SHUFFLES(int, uint)
SHUFFLES(uint, uint)
SHUFFLES(long, ulong)
SHUFFLES(ulong, ulong)
SHUFFLES(half, ushort)
SHUFFLES(float, uint)
SHUFFLES(double, ulong)

#ifdef TARGET_SPIRV

#define FOLDS(T, name, combine, identity, instruction)                                    \
  BUILTIN T fold_##name(uint scope, uint kind, T x) EXTERNAL(instruction, T);             \
  BUILTIN T sub_group_reduce_##name(T x) { return fold_##name(kSubGroup, kReduce, x); }   \
  BUILTIN T work_group_reduce_##name(T x) { return fold_##name(kWorkGroup, kReduce, x); } \
  BUILTIN T sub_group_scan_inclusive_##name(T x) {                                        \
    return fold_##name(kSubGroup, kInclusiveScan, x);                                     \
  }                                                                                       \
  BUILTIN T sub_group_scan_exclusive_##name(T x) {                                        \
    return fold_##name(kSubGroup, kExclusiveScan, x);                                     \
  }                                                                                       \
  BUILTIN T work_group_scan_inclusive_##name(T x) {                                       \
    return fold_##name(kWorkGroup, kInclusiveScan, x);                                    \
  }                                                                                       \
  BUILTIN T work_group_scan_exclusive_##name(T x) {                                       \
    return fold_##name(kWorkGroup, kExclusiveScan, x);                                    \
  }

#else

#define MOST_SUB_GROUPS (1024 / LANES)

// Across sub-groups, one work-item folds their totals. `totals[i]` is then what precedes sub-group
// `i`, and the element after those is the whole.
#define FOLDS(T, name, combine, identity, instruction)                                             \
  BUILTIN T sub_group_scan_inclusive_##name(T x) {                                                 \
    for (uint distance = 1; distance < LANES; distance *= 2) {                                     \
      const T earlier = sub_group_shuffle_up(x, distance);                                         \
      if (get_sub_group_local_id() >= distance) x = combine(earlier, x);                           \
    }                                                                                              \
    return x;                                                                                      \
  }                                                                                                \
  BUILTIN T sub_group_scan_exclusive_##name(T x) {                                                 \
    const T earlier = sub_group_shuffle_up(sub_group_scan_inclusive_##name(x), 1);                 \
    return get_sub_group_local_id() == 0 ? (T)identity : earlier;                                  \
  }                                                                                                \
  BUILTIN T sub_group_reduce_##name(T x) {                                                         \
    return sub_group_broadcast(sub_group_scan_inclusive_##name(x), get_sub_group_size() - 1);      \
  }                                                                                                \
  INTERNAL T fold_sub_groups_##name(T inclusive, uint count) {                                     \
    local T* const totals = (local T*)__tl_scratch(MOST_SUB_GROUPS + 1);                           \
    if (get_sub_group_local_id() == get_sub_group_size() - 1)                                      \
      totals[get_sub_group_id()] = inclusive;                                                      \
    __tl_barrier();                                                                                \
    if (get_local_linear_id() == 0) {                                                              \
      T total = (T)identity;                                                                       \
      for (uint i = 0; i < get_num_sub_groups(); ++i) {                                            \
        const T own = totals[i];                                                                   \
        totals[i] = total;                                                                         \
        total = combine(total, own);                                                               \
      }                                                                                            \
      totals[get_num_sub_groups()] = total;                                                        \
    }                                                                                              \
    __tl_barrier();                                                                                \
    const T result = totals[count];                                                                \
    __tl_barrier();                                                                                \
    return result;                                                                                 \
  }                                                                                                \
  BUILTIN T work_group_reduce_##name(T x) {                                                        \
    return fold_sub_groups_##name(sub_group_scan_inclusive_##name(x), get_num_sub_groups());       \
  }                                                                                                \
  BUILTIN T work_group_scan_inclusive_##name(T x) {                                                \
    const T inclusive = sub_group_scan_inclusive_##name(x);                                        \
    return combine(fold_sub_groups_##name(inclusive, get_sub_group_id()), inclusive);              \
  }                                                                                                \
  BUILTIN T work_group_scan_exclusive_##name(T x) {                                                \
    return combine(fold_sub_groups_##name(sub_group_scan_inclusive_##name(x), get_sub_group_id()), \
                   sub_group_scan_exclusive_##name(x));                                            \
  }

#endif

#define PLUS(x, y) ((x) + (y))

#define COLLECTIVES(T, least, most, minimum, maximum, Kind, Order)                           \
  FOLDS(T, add, PLUS, 0, Group##Kind##Add)                                                   \
  FOLDS(T, min, minimum, most, Group##Order##Min)                                            \
  FOLDS(T, max, maximum, least, Group##Order##Max)                                           \
  BUILTIN T work_group_broadcast(T value, size_t x, size_t y, size_t z) {                    \
    local T* const slot = (local T*)__tl_scratch(1);                                         \
    if (get_local_id(0) == x && get_local_id(1) == y && get_local_id(2) == z) *slot = value; \
    __tl_barrier();                                                                          \
    const T result = *slot;                                                                  \
    __tl_barrier();                                                                          \
    return result;                                                                           \
  }                                                                                          \
  BUILTIN T work_group_broadcast(T value, size_t x, size_t y) {                              \
    return work_group_broadcast(value, x, y, (size_t)0);                                     \
  }                                                                                          \
  BUILTIN T work_group_broadcast(T value, size_t x) {                                        \
    return work_group_broadcast(value, x, (size_t)0);                                        \
  }
COLLECTIVES(int, INT_MIN, INT_MAX, min, max, I, S)
COLLECTIVES(uint, 0, UINT_MAX, min, max, I, U)
COLLECTIVES(long, LONG_MIN, LONG_MAX, min, max, I, S)
COLLECTIVES(ulong, 0, ULONG_MAX, min, max, I, U)
COLLECTIVES(half, -INFINITY, INFINITY, fmin, fmax, F, F)
COLLECTIVES(float, -INFINITY, INFINITY, fmin, fmax, F, F)
COLLECTIVES(double, -INFINITY, INFINITY, fmin, fmax, F, F)

BUILTIN int sub_group_any(int x) { return sub_group_reduce_max(x != 0); }
BUILTIN int sub_group_all(int x) { return sub_group_reduce_min(x != 0); }
BUILTIN int work_group_any(int x) { return work_group_reduce_max(x != 0); }
BUILTIN int work_group_all(int x) { return work_group_reduce_min(x != 0); }
