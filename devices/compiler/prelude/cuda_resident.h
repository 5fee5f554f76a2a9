// A portable kernel as a function of a resident kernel. One block runs groups of any shape, one
// after another, on its first threads.

// What one task only reads, another writes in the same launch. With `__restrict__`, the compiler
// would load it through the read-only cache, which no acquire operation refreshes.
#define TIDELINE_RESTRICT

namespace tideline_resident {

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
  atomicAdd(&exits, 1);
  for (meet(); exits != all; meet()) meet();
}

/// Position `index` of a box, with x running fastest. Most boxes are rows, and need no division.
inline uint3 unravel(unsigned index, uint3 extent) {
  if (index < extent.x) return {index, 0, 0};
  const unsigned row = index / extent.x;
  return {index % extent.x, row % extent.y, row / extent.y};
}

/// The compiler knows that a launch's pointers are to global memory, but not that a table's are.
template <tideline_portable::size_t I, class T>
void assume_global(const tideline_portable::entry::Slot<I, T*>& slot) {
  __builtin_assume(__isGlobal((const void*)slot.value));
}
template <tideline_portable::size_t I, class T>
void assume_global(const tideline_portable::entry::Slot<I, T>&) {}

template <auto Kernel, tideline_portable::size_t... I, class... T>
void call(
    const tideline_portable::entry::Packed<tideline_portable::entry::Indices<I...>, T...> all) {
  (assume_global<I>(static_cast<const tideline_portable::entry::Slot<I, T>&>(all)), ...);
  all.template call<Kernel>(tideline_local_memory);
}

}  // namespace tideline_resident

namespace tideline_portable::target {

using tideline_resident::group;

/// It has no branch, which would keep a kernel's loads from being in flight together.
inline size_t local_id(unsigned axis) {
  const auto& [groups, size, reciprocals] = group.shape;
  const unsigned row = reciprocals[0].divide(threadIdx.x), layer = reciprocals[1].divide(row);
  const unsigned id = pick({threadIdx.x - row * size[0], row - layer * size[1], layer}, axis);
  __builtin_assume(id < 1024);
  return id;
}
inline size_t group_id(unsigned axis) { return pick(group.id, axis); }
inline size_t group_size(unsigned axis) {
  const unsigned size = group.shape.group_size[axis];
  __builtin_assume(size - 1 < 1024);
  return size;
}
inline size_t group_count(unsigned axis) { return group.shape.groups[axis]; }

inline void barrier() { tideline_resident::pass_barrier(); }

}  // namespace tideline_portable::target

template <auto Kernel>
void tideline_call(const void* arguments) {
  tideline_resident::call<Kernel>(*static_cast<const TidelinePacked<Kernel>*>(arguments));
}

#define TIDELINE_DEFINE_ENTRY(name, function, x, y, z)              \
  inline void tideline_run_##name(const void* tideline_arguments) { \
    tideline_call<function>(tideline_arguments);                    \
  }
