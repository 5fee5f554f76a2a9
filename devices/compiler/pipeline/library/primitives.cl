// What the library leaves to the compiler. ir/primitives.h says what each function means.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define BUILTIN __attribute__((overloadable))
#define INTERNAL static __attribute__((overloadable))
#define PURE __attribute__((const))

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define QUOTE(x) #x
#define STRING(x) QUOTE(x)
#define AS(type, x) __builtin_astype(x, type)

PURE ulong __tl_global_id(uint axis);
PURE ulong __tl_local_id(uint axis);
PURE ulong __tl_group_id(uint axis);
PURE ulong __tl_global_size(uint axis);
PURE ulong __tl_local_size(uint axis);
PURE ulong __tl_enqueued_size(uint axis);
PURE ulong __tl_group_count(uint axis);
PURE ulong __tl_dimensions(void);
PURE local ulong* __tl_scratch(uint words);
void __tl_barrier(void);

// Declares `name` as a function of the target's maths library or of SPIR-V, for operands of `type`.
#define EXTERNAL(name, type) __asm__("__tl_external." #name "." STRING(type))
