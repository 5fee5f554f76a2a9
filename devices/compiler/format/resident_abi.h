#pragma once

// What the CUDA back end and a resident kernel agree on. Both compile this file.
//
// A table is one block of device memory: a `Lane` for each block of the kernel, and then the lanes'
// pages. A page is a `Page` that names the next one, and then steps. A step is a `Step`, its
// `Wait`s, and its kernel's packed arguments, each part padded to `kAlignment`.
//
// A timeline is a word that only rises, and wraps around. Each lane that has a share in a launch
// adds 1 to that launch's timeline in each round, so in round `n` the launch has ended when the
// word reaches `n * shares`.
//
// A *branch* is the steps from a `kEnterKernel` to its `kLeaveKernel`, which every lane has. All
// lanes read the same flags there, and so skip or repeat the branch together. The steps within a
// branch wait only for each other, and their `n` is the number of times that the branch has run.

namespace tideline_resident {

constexpr unsigned kNone = ~0u;
constexpr unsigned kAlignment = 16;

/// A lane keeps one page at a time in shared memory.
constexpr unsigned kMostPageBytes = 4096;

/// Every lane raises these: the first when it begins a round, and the second when it has ended one.
constexpr unsigned kRoundBegan = 0;
constexpr unsigned kRoundEnded = 1;

/// Each has a cache line to itself, so that those who poll one do not delay another.
struct alignas(128) Timeline {
  unsigned value;
};

struct alignas(kAlignment) Page {
  unsigned offset;  ///< Within the table.
  unsigned bytes;   ///< 0 if there is no such page.
};

struct Lane {
  Page first;
  unsigned rounds;  ///< That it has run, over all launches of the kernel.
};

struct Wait {
  unsigned timeline;
  unsigned shares;
};

/// Numbers up to 1,024 are divided by multiplying them with this.
struct Reciprocal {
  static constexpr unsigned kBits = 20;

  static constexpr Reciprocal of(unsigned divisor) { return {((1u << kBits) - 1) / divisor + 1}; }
  constexpr unsigned divide(unsigned number) const { return number * factor >> kBits; }

  unsigned factor;
};

struct Shape {
  unsigned groups[3];
  unsigned group_size[3];
  Reciprocal reciprocals[2];  ///< Of the first two of `group_size`.
};

/// What a lane reads of a step before it has ended the previous one.
struct alignas(kAlignment) StepHead {
  unsigned bytes;  ///< Of the step, with its waits and arguments.
  unsigned kernel;
  /// If not 0, the step is *solo*, and the lane needs nothing else of its `Step`: it is a whole
  /// launch of a brief kernel, in one group that is a row of so many threads, with no waits and no
  /// timeline.
  unsigned solo_threads;
  unsigned waits;
};

/// A lane's share of one launch: the groups `share`, `share + shares` and so on, if there are any.
struct Step {
  StepHead head;
  Shape shape;
  unsigned share;
  unsigned shares;
  unsigned timeline;    ///< Or `kNone`, if no other lane waits for the launch.
  unsigned is_counted;  ///< The count of the last `Branch` is the size of the launch.
};

constexpr unsigned arguments_offset(unsigned waits) {
  return unsigned(sizeof(Step) + waits * sizeof(Wait) + kAlignment - 1) / kAlignment * kAlignment;
}

/// As `Step::kernel`, the one kernel that is always there. It copies rows in words of 1, 2, 4 or 8
/// bytes. With no source, it fills them with `pattern`.
constexpr unsigned kMoveKernel = kNone - 1;

/// The arguments of that kernel.
struct Move {
  const void* from = nullptr;
  unsigned long from_pitch = 0;
  void* to = nullptr;
  unsigned long to_pitch = 0;
  unsigned long width = 0;
  unsigned long rows = 0;
  unsigned long word = 1;
  unsigned long pattern = 0;
};

/// As `Step::kernel`, the two ends of a branch.
constexpr unsigned kEnterKernel = kNone - 2;
constexpr unsigned kLeaveKernel = kNone - 3;

constexpr unsigned kMostDepth = 16;
constexpr unsigned kMostFlags = 4;

/// What an end of a branch tests. The flags of a `kEnterKernel` are its conditions, and a
/// `kLeaveKernel` has the stop flag of a loop.
struct alignas(kAlignment) Branch {
  struct Flag {
    const unsigned char* data;
    unsigned bytes;
    unsigned runs_if_set;
  };

  Flag flags[kMostFlags];
  const unsigned* count;  ///< Or null.
  unsigned long tag;      ///< For an `Overflow`.
  unsigned most_count;
  unsigned flag_count;
  unsigned rounds;
  /// Where a counted launch has the implicit arguments that depend on its size, or `kNone`.
  unsigned size_offsets[3];
};

/// What follows the `Branch` in the arguments of an end of a branch. It differs from lane to lane.
struct alignas(kAlignment) Link {
  /// The other end is in this page. A lane skips to the last step, or repeats after the first.
  Page page;
  unsigned step;  ///< The offset of that step within the page.
  unsigned depth;
  /// Timelines. The first two are the branch's own `kRoundBegan` and `kRoundEnded`. From `runs` on,
  /// each lane has a word for the number of times that the branch has run.
  unsigned began;
  unsigned ended;
  unsigned runs;
};

/// In host memory: the first count that was above its bound.
struct Overflow {
  unsigned long tag;
  unsigned long count;
};

/// The resident kernel's parameter.
struct Order {
  unsigned char* table;
  Timeline* timelines;
  const unsigned char* flag;  ///< No round follows one that leaves any of its bytes set.
  unsigned long flag_bytes;
  unsigned long wait_limit;  ///< In milliseconds.
  unsigned rounds;
  unsigned* rounds_run;  ///< In host memory, or null.
  Overflow* overflow;
};

}  // namespace tideline_resident
