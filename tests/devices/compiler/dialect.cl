// Unusual spellings of kernels and of local memory. Each kernel writes what the test expects to
// `out`, in one group of 4 work-items.

// kernel void in_a_comment(global int* out) {}
#if 0
kernel void left_out(global float4* out) {}
#endif

kernel void main(global int* out) { out[get_local_id(0)] = SCALE * sizeof("} kernel {"); }

#define JOIN(a, b) a##b
#define MAKE_KERNEL(name, constant) \
  __kernel void name##_made(__global int* restrict out) { out[get_local_id(0)] = constant; }
#define MAKE_BOTH MAKE_KERNEL(first, 11) MAKE_KERNEL(second, 22)
MAKE_BOTH

kernel void JOIN(jo, ined)(global int* out);
kernel void JOIN(jo, ined)(global int* out) { out[get_local_id(0)] = '}'; }

// clang-format off
#ifdef UNDEFINED
kernel void two_heads(global long* out) {
  if (out[0] == 0) {
#else
kernel void two_heads(global int* out) {
  if (get_local_id(0) < 4) {
#endif
    out[get_local_id(0)] = sizeof(*out);
  }
}

kernel void delete(global int* new) {
  private int class = 3, this = 4;
  new[get_local_id(0)] = class * this;
}
// clang-format on

constant int kTable[] = {5, 6, 7, 8};
const __constant int kOffset = 100;

inline int look_up(constant int* table, size_t i) { return table[i] + kOffset; }

// A kernel may have the name of a built-in function.
kernel void step(global int* out) { out[get_local_id(0)] = look_up(kTable, get_local_id(0)); }

static int mirrored(local int row[], int value) {
  row[get_local_id(0)] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  return row[3 - get_local_id(0)];
}

#define TILE(name) __local int name[2][4]

__attribute__((reqd_work_group_size(2 * 2, 1, 1))) kernel void locals(global int* out) {
  TILE(tile);
  volatile local int scalar, other;
  int __local aligned[4] __attribute__((aligned(16)));
  local int *row = tile[1], *same = (local int*)aligned;
  local int (*rows)[4] = tile;
  if (get_local_id(0) == 3) scalar = other = 10;
  const int once = mirrored(row, get_local_id(0));
  out[get_local_id(0)] = mirrored(same, once * 100) + rows[1][3] + scalar + other;
}

kernel __attribute__((reqd_work_group_size(4, 1, 1))) void local_pointer(
    local int* restrict scratch, global int* out) {
  out[get_local_id(0)] = mirrored(scratch, get_local_id(0));
}

kernel void local_array(global int* out, __local int scratch[]) {
  out[get_local_id(0)] = mirrored(scratch, 2 * get_local_id(0));
}

kernel void calls_a_kernel(global int* out) { first_made(out); }
