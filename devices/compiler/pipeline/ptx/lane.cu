// What each block of a resident kernel does: it runs one lane of the table in resident_abi.h. It
// runs groups of any shape, one after another, on its first threads.
//
// A step's writes reach its followers by this chain: a barrier of its block; one thread's release
// of the timeline; one thread's acquire of it in the other block, which also drops what that
// multiprocessor has cached; and a barrier there. Within one lane, the barriers alone do.

#include <__clang_cuda_builtin_vars.h>

// CUDA's own headers need its toolkit.
#define __shared__ __attribute__((shared))
#pragma clang force_cuda_host_device begin

#include "devices/compiler/format/resident_abi.h"

struct uint3 {
  unsigned x, y, z;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

extern "C" void __assertfail(const char* message, const char* file, unsigned line,
                             const char* function, unsigned long character_size);

// resident.cc defines these three for the portable kernels.
extern "C" void tideline_dispatch(unsigned kernel, const void* arguments);
extern "C" void tideline_dispatch_solo(unsigned kernel, const void* arguments, unsigned threads);
extern "C" bool tideline_has_barriers(unsigned kernel);

namespace tideline_resident {

/// It orders nothing, so it needs no fence.
inline void count_up(unsigned& counter) { __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED); }

template <class T>
using Global = __attribute__((address_space(1))) T;

/// The group that the block runs. Its first thread writes it, and a barrier publishes it.
struct Group {
  Shape shape;
  uint3 id;
};
__shared__ Group group;

/// A barrier of the whole block, which threads may reach at different places, also within a warp.
/// It has no reduction: with one, threads that come from different places can get wrong results.
inline void meet() { asm volatile("barrier.sync 1, %0;" : : "r"(blockDim.x) : "memory"); }

/// How often a thread has left a group. It wraps around.
__shared__ unsigned exits;

/// A barrier of a kernel. Between its halves no thread can leave, so `exits` can be read.
inline void pass_barrier() {
  meet();
  meet();
}

/// Returns once `exits` has reached `all`. Until then, a thread that has left the kernel, or has no
/// part in the group, passes each barrier with the others. So it holds up none, like a thread that
/// has exited from an ordinary launch.
inline void leave_group(unsigned all) {
  count_up(exits);
  for (meet(); exits != all; meet()) meet();
}

/// Position `index` of a box, with x running fastest. Most boxes are rows, and need no division.
inline uint3 unravel(unsigned index, uint3 extent) {
  if (index < extent.x) return {index, 0, 0};
  const unsigned row = index / extent.x;
  return {index % extent.x, row % extent.y, row / extent.y};
}

template <class Word>
void move_word(const Move& move, unsigned long row, unsigned long x) {
  const auto* from = (const Global<char>*)move.from + row * move.from_pitch + x;
  *(Global<Word>*)((Global<char>*)move.to + row * move.to_pitch + x) =
      move.from != nullptr ? *(const Global<Word>*)from : Word(move.pattern);
}

/// The groups stride over the rows, and their threads over the words.
inline void run_move(const Move move) {
  const unsigned threads = group.shape.group_size[0];
  const unsigned long first = group.id.x * threads + threadIdx.x;
  const unsigned long stride = group.shape.groups[0] * threads * move.word;
  for (unsigned long row = group.id.y; row < move.rows; row += group.shape.groups[1]) {
    for (unsigned long x = first * move.word; x < move.width; x += stride) {
      if (move.word == 8) {
        move_word<unsigned long>(move, row, x);
      } else if (move.word == 4) {
        move_word<unsigned>(move, row, x);
      } else if (move.word == 2) {
        move_word<unsigned short>(move, row, x);
      } else {
        move_word<unsigned char>(move, row, x);
      }
    }
  }
}

inline void dispatch(unsigned kernel, const void* arguments) {
  kernel == kMoveKernel ? run_move(*static_cast<const Move*>(arguments))
                        : tideline_dispatch(kernel, arguments);
}

inline unsigned acquire(const Timeline& timeline) {
  unsigned value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
               : "=r"(value)
               : "l"((Global<const Timeline>*)&timeline)
               : "memory");
  return value;
}

/// The last thread does it, so that the first can already poll for the next step.
inline void release(Timeline& timeline) {
  if (threadIdx.x != blockDim.x - 1) return;
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;"
               :
               : "l"((Global<const Timeline>*)&timeline)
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

/// The branches that the lane is in. Its first thread writes this, and a barrier publishes it.
struct Branches {
  struct Frame {
    unsigned outer_round;
    unsigned last_round;
    bool is_skipped;
  };

  Frame frames[kMostDepth];
  unsigned count;
  unsigned size_offsets[3];
  bool has_overflowed;
};
__shared__ Branches branches;

/// Gives a counted launch its size, and returns its number of groups.
inline unsigned resize(const Step& stored, unsigned waits, unsigned group_size) {
  const unsigned items = branches.count, last = items % group_size;
  const unsigned groups = items / group_size + (last != 0 ? 1 : 0);
  if (threadIdx.x < 3 && branches.size_offsets[threadIdx.x] != kNone) {
    char* arguments = const_cast<char*>(reinterpret_cast<const char*>(&stored));
    arguments += arguments_offset(waits) + branches.size_offsets[threadIdx.x];
    *reinterpret_cast<unsigned long*>(arguments) = threadIdx.x == 0   ? items
                                                   : threadIdx.x == 1 ? groups
                                                                      : last;
  }
  return groups;
}

inline void await_all(const Order& order, const Step& stored, unsigned count, unsigned round) {
  const Wait* waits = reinterpret_cast<const Wait*>(&stored + 1);
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) await(order, waits[i], round);
  __syncthreads();
}

inline void run_step(const Order& order, const Step& stored, unsigned round, unsigned& all_exits) {
  Step step = stored;  // So that none of it is loaded after the wait.
  if (step.is_counted != 0)
    step.shape.groups[0] = resize(stored, step.head.waits, step.shape.group_size[0]);
  const uint3 count = {step.shape.groups[0], step.shape.groups[1], step.shape.groups[2]};
  const uint3 size = {step.shape.group_size[0], step.shape.group_size[1], step.shape.group_size[2]};
  const unsigned groups = count.x * count.y * count.z;
  const void* arguments =
      reinterpret_cast<const char*>(&stored) + arguments_offset(step.head.waits);
  unsigned index = step.share;
  if (threadIdx.x == 0 && index < groups) group = {step.shape, unravel(index, count)};

  await_all(order, stored, step.head.waits, round);

  while (index < groups) {
    if (threadIdx.x < size.x * size.y * size.z) dispatch(step.head.kernel, arguments);
    tideline_has_barriers(step.head.kernel) ? leave_group(all_exits += blockDim.x) : meet();
    if ((index += step.shares) >= groups) break;
    if (threadIdx.x == 0) group.id = unravel(index, count);
    __syncthreads();
  }
  if (step.timeline != kNone) release(order.timelines[step.timeline]);
}

/// The page in shared memory, where no acquire evicts it. A `StepHead` can be read at its end.
__shared__ uint4 page_words[(kMostPageBytes + sizeof(StepHead)) / sizeof(uint4)];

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

inline const Step& step_at(unsigned offset) {
  return *reinterpret_cast<const Step*>(reinterpret_cast<char*>(page_words) + offset);
}

inline bool flags_hold(const Branch& branch) {
  bool holds = true;
  for (unsigned index = 0; index < branch.flag_count; ++index) {
    const Branch::Flag& flag = branch.flags[index];
    bool is_set = false;
    for (unsigned i = threadIdx.x; i < flag.bytes; i += blockDim.x) is_set |= flag.data[i] != 0;
    holds &= (__nvvm_bar0_or(is_set) != 0) == (flag.runs_if_set != 0);
  }
  return holds;
}

inline unsigned& runs_of(const Order& order, const Link& link) {
  return reinterpret_cast<unsigned*>(order.timelines + link.runs)[blockIdx.x];
}

/// Returns whether the lane skips the branch. Otherwise `round` becomes that of the branch.
inline bool enter(const Order& order, const Branch& branch, const Link& link, unsigned& round) {
  // These two loads are in flight together with those of the flags.
  const unsigned runs = runs_of(order, link);
  const unsigned count = branch.count != nullptr ? *branch.count : 0;
  const bool holds = flags_hold(branch);
  const bool skips = !holds || count > branch.most_count;
  if (threadIdx.x == 0) {
    branches.frames[link.depth] = {round, runs + branch.rounds, skips};
    branches.count = count;
    for (unsigned i = 0; i < 3; ++i) branches.size_offsets[i] = branch.size_offsets[i];
    if (holds && skips) {
      if (blockIdx.x == 0 && !branches.has_overflowed) *order.overflow = {branch.tag, count};
      branches.has_overflowed = true;
    }
  }
  __syncthreads();
  if (skips) return true;
  round = runs + 1;
  if (threadIdx.x == blockDim.x - 1 && link.began != kNone)
    count_up(order.timelines[link.began].value);
  return false;
}

/// Returns whether the lane repeats the branch. Otherwise `round` becomes the outer one again.
inline bool leave(const Order& order, const Branch& branch, const Link& link, unsigned& round) {
  const Branches::Frame frame = branches.frames[link.depth];
  if (!frame.is_skipped && branch.rounds > 1) {
    if (gridDim.x > 1) {
      release(order.timelines[link.ended]);
      if (threadIdx.x == 0) await(order, {link.ended, gridDim.x}, round);
      __syncthreads();
    }
    if (round != frame.last_round && !branches.has_overflowed && flags_hold(branch)) {
      ++round;
      if (threadIdx.x == blockDim.x - 1 && link.began != kNone)
        count_up(order.timelines[link.began].value);
      return true;
    }
  }
  if (threadIdx.x == 0 && !frame.is_skipped) runs_of(order, link) = round;
  round = frame.outer_round;
  __syncthreads();
  return false;
}

/// Runs an end of a branch. Returns its link if the lane jumps, and else null.
inline const Link* run_branch_end(const Order& order, const Step& step, unsigned& round) {
  const auto& branch = *reinterpret_cast<const Branch*>(reinterpret_cast<const char*>(&step) +
                                                        arguments_offset(step.head.waits));
  const auto& link = *reinterpret_cast<const Link*>(&branch + 1);
  if (step.head.kernel == kEnterKernel) {
    await_all(order, step, step.head.waits, round);
    return enter(order, branch, link, round) ? &link : nullptr;
  }
  if (leave(order, branch, link, round)) return &link;
  if (step.timeline != kNone) release(order.timelines[step.timeline]);
  return nullptr;
}

/// Runs the loaded page from the step at `first`. Returns null at its end, or else a jump.
inline const Link* run_page(const Order& order, unsigned first, unsigned bytes, unsigned& round,
                            unsigned& all_exits) {
  StepHead next = step_at(first).head;
  for (unsigned at = first; at < bytes;) {
    const Step& step = step_at(at);
    const StepHead head = next;
    next = step_at(at += head.bytes).head;
    if (head.solo_threads == 0) {
      if (head.kernel != kEnterKernel && head.kernel != kLeaveKernel) {
        run_step(order, step, round, all_exits);
      } else if (const Link* const jump = run_branch_end(order, step, round)) {
        return jump;
      }
      continue;
    }
    if (threadIdx.x < head.solo_threads) {
      tideline_dispatch_solo(head.kernel,
                             reinterpret_cast<const char*>(&step) + arguments_offset(0),
                             head.solo_threads);
    }
    __syncthreads();
  }
  return nullptr;
}

/// Waits for all lanes to end the round, and reads the flag.
inline bool goes_on(const Order& order, unsigned round) {
  if (threadIdx.x == 0) await(order, {kRoundEnded, gridDim.x}, round);
  __syncthreads();
  bool is_set = false;
  for (unsigned long i = threadIdx.x; i < order.flag_bytes; i += blockDim.x) {
    is_set |= order.flag[i] != 0;
  }
  return __nvvm_bar0_or(is_set) == 0 && !branches.has_overflowed;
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
  if (threadIdx.x == 0) {
    exits = 0;
    branches.has_overflowed = false;
  }
  do {
    ++round;
    // The flag's writers wait for this, so that all lanes see the same flag. It need not release:
    // it publishes no write, and is reached only once the reads of the flag have returned.
    if (threadIdx.x == blockDim.x - 1) count_up(order.timelines[kRoundBegan].value);
    for (unsigned offset = first_offset, bytes = first_bytes, at = sizeof(Page); bytes != 0;) {
      if (offset != loaded) load(order, offset, bytes);
      loaded = offset;
      const Link* const jump = run_page(order, at, bytes, round, all_exits);
      const Page& page = jump != nullptr ? jump->page : next;
      offset = page.offset;
      bytes = page.bytes;
      at = jump != nullptr ? jump->step : sizeof(Page);
    }
    release(order.timelines[kRoundEnded]);
  } while (round != last_round && goes_on(order, round));
  if (threadIdx.x != 0) return;
  if (blockIdx.x == 0 && order.rounds_run != nullptr) *order.rounds_run = round - lane.rounds;
  lane.rounds = round;
}

inline unsigned pick(uint3 index, unsigned axis) {
  return axis == 0 ? index.x : axis == 1 ? index.y : index.z;
}

// The primitives of the portable kernels.

/// It has no branch, which would keep a kernel's loads from being in flight together.
extern "C" unsigned long tideline_thread_id(unsigned axis) {
  const auto& [groups, size, reciprocals] = group.shape;
  const unsigned row = reciprocals[0].divide(threadIdx.x), layer = reciprocals[1].divide(row);
  const unsigned id = pick({threadIdx.x - row * size[0], row - layer * size[1], layer}, axis);
  __builtin_assume(id < 1024);
  return id;
}

extern "C" unsigned long tideline_block_size(unsigned axis) {
  const unsigned size = group.shape.group_size[axis];
  __builtin_assume(size - 1 < 1024);
  return size;
}

extern "C" unsigned long tideline_block_id(unsigned axis) { return pick(group.id, axis); }
extern "C" unsigned long tideline_block_count(unsigned axis) { return group.shape.groups[axis]; }
extern "C" void tideline_barrier() { pass_barrier(); }

}  // namespace tideline_resident

#pragma clang force_cuda_host_device end

extern "C"
    __attribute__((global)) void tideline_resident_kernel(const tideline_resident::Order order) {
  tideline_resident::run_lane(order);
}
