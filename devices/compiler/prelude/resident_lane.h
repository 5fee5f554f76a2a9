// What each block of a resident kernel does: it runs one lane of the table in resident_abi.h.
//
// A step's writes reach its followers by this chain: a barrier of its block; one thread's release
// of the timeline; one thread's acquire of it in the other block, which also drops what that
// multiprocessor has cached; and a barrier there. Within one lane, the barriers alone do.

namespace tideline_resident {

/// Calls one of the kernels. It is generated.
inline void dispatch(unsigned kernel, const void* arguments);

inline unsigned acquire(const Timeline& timeline) {
  unsigned value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
               : "=r"(value)
               : "l"(__cvta_generic_to_global(&timeline))
               : "memory");
  return value;
}

/// The last thread does it, so that the first can already poll for the next step.
inline void release(Timeline& timeline) {
  if (threadIdx.x != blockDim.x - 1) return;
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;"
               :
               : "l"(__cvta_generic_to_global(&timeline))
               : "memory");
}

inline unsigned long nanoseconds() {
  unsigned long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

inline bool has_reached(unsigned value, unsigned goal) { return int(value - goal) >= 0; }

/// A long wait does not acquire until it is over: that would keep emptying the cache of a group
/// that works on the same multiprocessor.
inline void doze(const Order& order, const volatile Timeline& timeline, unsigned goal) {
  for (const unsigned long start = nanoseconds(); !has_reached(timeline.value, goal);) {
    // The clock may be set back, so the difference has a sign.
    if (long(nanoseconds() - start) / 1000000 > long(order.wait_limit)) {
      __assertfail("a task waits no longer than ReplayOptions::wait_limit", "Tideline", 0,
                   "a resident kernel", 1);
    }
  }
}

inline void await(const Order& order, Wait wait, unsigned round) {
  constexpr unsigned kEagerPolls = 64;
  const Timeline& timeline = order.timelines[wait.timeline];
  const unsigned goal = wait.shares * round;
  for (unsigned polls = 0; !has_reached(acquire(timeline), goal); ++polls) {
    if (polls == kEagerPolls) doze(order, timeline, goal);
  }
}

inline void run_step(const Order& order, const Step& stored, unsigned round, unsigned& all_exits) {
  const Step step = stored;  // So that none of it is loaded after the wait.
  const uint3 count = {step.shape.groups[0], step.shape.groups[1], step.shape.groups[2]};
  const uint3 size = {step.shape.group_size[0], step.shape.group_size[1], step.shape.group_size[2]};
  const unsigned groups = count.x * count.y * count.z;
  const void* arguments = reinterpret_cast<const char*>(&stored) + arguments_offset(step.waits);
  unsigned index = step.share;
  if (threadIdx.x == 0 && index < groups) group = {step.shape, unravel(index, count)};

  const Wait* waits = reinterpret_cast<const Wait*>(&stored + 1);
  for (unsigned i = threadIdx.x; i < step.waits; i += blockDim.x) await(order, waits[i], round);
  __syncthreads();

  while (index < groups) {
    if (threadIdx.x < size.x * size.y * size.z) dispatch(step.kernel, arguments);
    leave_group(all_exits += blockDim.x);
    if ((index += step.shares) >= groups) break;
    if (threadIdx.x == 0) group.id = unravel(index, count);
    __syncthreads();
  }
  if (step.timeline != kNone) release(order.timelines[step.timeline]);
}

/// The page in shared memory, where no acquire evicts it.
__shared__ uint4 page_words[kMostPageBytes / sizeof(uint4)];

inline void load(const Order& order, unsigned offset, unsigned bytes) {
  // All of a thread's loads are in flight at once, even in a block of one warp.
  constexpr unsigned kMostWords = kMostPageBytes / sizeof(uint4) / 32;
  const uint4* from = reinterpret_cast<const uint4*>(order.table + offset);
  uint4 words[kMostWords];
#pragma unroll
  for (unsigned i = 0, at = threadIdx.x; i < kMostWords; ++i, at += blockDim.x) {
    words[i] = at < bytes / sizeof(uint4) ? from[at] : uint4{};
  }
  __syncthreads();
#pragma unroll
  for (unsigned i = 0, at = threadIdx.x; i < kMostWords; ++i, at += blockDim.x) {
    if (at < bytes / sizeof(uint4)) page_words[at] = words[i];
  }
  __syncthreads();
}

inline void run_page(const Order& order, unsigned bytes, unsigned round, unsigned& all_exits) {
  for (unsigned at = sizeof(Page); at < bytes;) {
    const Step& step = *reinterpret_cast<const Step*>(reinterpret_cast<char*>(page_words) + at);
    at += step.bytes;
    run_step(order, step, round, all_exits);
  }
}

/// Waits for all lanes to end the round, and reads the flag.
inline bool goes_on(const Order& order, unsigned round) {
  if (threadIdx.x == 0) await(order, {kRoundEnded, gridDim.x}, round);
  __syncthreads();
  bool is_set = false;
  for (unsigned long i = threadIdx.x; i < order.flag_bytes; i += blockDim.x) {
    is_set |= order.flag[i] != 0;
  }
  return __syncthreads_or(is_set) == 0;
}

inline void run_lane(const Order& order) {
  Lane& lane = reinterpret_cast<Lane*>(order.table)[blockIdx.x];
  // A copy of the struct would be put on the stack, which every acquire drops from the cache.
  const unsigned first_offset = lane.first.offset, first_bytes = lane.first.bytes;
  const Page& next = *reinterpret_cast<const Page*>(page_words);
  const unsigned last_round = lane.rounds + order.rounds;
  unsigned round = lane.rounds;
  unsigned loaded = kNone;
  unsigned all_exits = 0;
  if (threadIdx.x == 0) exits = 0;
  do {
    ++round;
    // The flag's writers wait for this, so that all lanes see the same flag. It need not release:
    // it publishes no write, and is reached only once the reads of the flag have returned.
    if (threadIdx.x == blockDim.x - 1) atomicAdd(&order.timelines[kRoundBegan].value, 1);
    for (unsigned offset = first_offset, bytes = first_bytes; bytes != 0;
         offset = next.offset, bytes = next.bytes) {
      if (offset != loaded) load(order, offset, bytes);
      loaded = offset;
      run_page(order, bytes, round, all_exits);
    }
    release(order.timelines[kRoundEnded]);
  } while (round != last_round && goes_on(order, round));
  if (threadIdx.x == 0) lane.rounds = round;
}

}  // namespace tideline_resident
