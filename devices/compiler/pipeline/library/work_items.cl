// Ids, sizes, barriers and fences.

#define ALONG_AXIS(name, primitive, otherwise)   \
  BUILTIN size_t name(uint axis) {               \
    if (axis == 0) return primitive(0);          \
    if (axis == 1) return primitive(1);          \
    return axis == 2 ? primitive(2) : otherwise; \
  }
ALONG_AXIS(get_global_id, __tl_global_id, 0)
ALONG_AXIS(get_local_id, __tl_local_id, 0)
ALONG_AXIS(get_group_id, __tl_group_id, 0)
ALONG_AXIS(get_global_size, __tl_global_size, 1)
ALONG_AXIS(get_local_size, __tl_local_size, 1)
ALONG_AXIS(get_enqueued_local_size, __tl_enqueued_size, 1)
ALONG_AXIS(get_num_groups, __tl_group_count, 1)

BUILTIN size_t get_global_offset(uint axis) { return 0; }
BUILTIN uint get_work_dim(void) { return __tl_dimensions(); }

BUILTIN size_t get_local_linear_id(void) {
  return (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) +
         get_local_id(0);
}

BUILTIN size_t get_global_linear_id(void) {
  return (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) +
         get_global_id(0);
}

static uint items_in_group(void) {
  return get_local_size(0) * get_local_size(1) * get_local_size(2);
}

static void fence(memory_order order, memory_scope scope) {
  if (order == memory_order_relaxed || scope == memory_scope_work_item) return;
  if (scope == memory_scope_work_group || scope == memory_scope_sub_group) {
    __scoped_atomic_thread_fence(order, __MEMORY_SCOPE_WRKGRP);
  } else if (scope == memory_scope_device) {
    __scoped_atomic_thread_fence(order, __MEMORY_SCOPE_DEVICE);
  } else {
    __scoped_atomic_thread_fence(order, __MEMORY_SCOPE_SYSTEM);
  }
}

BUILTIN void atomic_work_item_fence(cl_mem_fence_flags flags, memory_order order,
                                    memory_scope scope) {
  fence(order, flags & CLK_GLOBAL_MEM_FENCE ? scope : memory_scope_work_group);
}

// Kernels for OpenCL C 1.2 rely on these to order their writes for other groups.
BUILTIN void mem_fence(cl_mem_fence_flags flags) {
  atomic_work_item_fence(flags, memory_order_seq_cst, memory_scope_device);
}
BUILTIN void read_mem_fence(cl_mem_fence_flags flags) { mem_fence(flags); }
BUILTIN void write_mem_fence(cl_mem_fence_flags flags) { mem_fence(flags); }

BUILTIN void barrier(cl_mem_fence_flags flags) { __tl_barrier(); }
BUILTIN void work_group_barrier(cl_mem_fence_flags flags) { __tl_barrier(); }

BUILTIN void work_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
  const bool is_wider = scope == memory_scope_device || scope == memory_scope_all_svm_devices;
  if (is_wider) atomic_work_item_fence(flags, memory_order_release, scope);
  __tl_barrier();
  if (is_wider) atomic_work_item_fence(flags, memory_order_acquire, scope);
}

BUILTIN cl_mem_fence_flags get_fence(const void* pointer) {
  return CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE;
}
