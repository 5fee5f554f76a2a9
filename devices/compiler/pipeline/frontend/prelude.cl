// What precedes each source, after Clang's own header.

#define __OPENCL_VERSION__ __OPENCL_C_VERSION__
#undef __IMAGE_SUPPORT__

#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

// Clang refuses a kernel parameter whose size may depend on the device. Here all have 64 bits.
#define size_t ulong
#define ptrdiff_t long
#define uintptr_t ulong
#define intptr_t long

// Clang refuses a kernel of this name.
#define main __tl_main

// An event of an asynchronous copy is a plain number.
typedef ulong __event;
#define event_t __event

__attribute__((overloadable)) __event __async_copy(__local void*, const __global void*, ulong,
                                                   ulong, ulong, __event);
__attribute__((overloadable)) __event __async_copy(__global void*, const __local void*, ulong,
                                                   ulong, ulong, __event);

#define async_work_group_strided_copy(to, from, count, stride, event) \
  __async_copy(to, from, count, stride, sizeof((to)[0]), event)
#define async_work_group_copy(to, from, count, event) \
  async_work_group_strided_copy(to, from, count, 1, event)
#define wait_group_events(count, events) \
  ((void)(count), (void)(events), barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE))
