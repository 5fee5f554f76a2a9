// kernels.cl as CUDA C++, for nvcc. Ids have the 32 bits that CUDA programs use.

// The usual macro expands to the word `global`, which here stands for nothing.
#undef __global__
#define kernel extern "C" __attribute__((__global__))
#define global
#define SHARED_ARRAY(name, count) __shared__ float name[count]
#define barrier(flags) __syncthreads()

#define ALONG(vector, axis) ((axis) == 0 ? vector.x : vector.y)
#define get_local_id(axis) ALONG(threadIdx, axis)
#define get_group_id(axis) ALONG(blockIdx, axis)
#define get_local_size(axis) ALONG(blockDim, axis)
#define get_global_id(axis) (get_group_id(axis) * get_local_size(axis) + get_local_id(axis))

#include "kernels.cl"
