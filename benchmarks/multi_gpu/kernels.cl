// Jacobi. `in` has a halo row above and below the rows of `out`.

kernel void jacobi(global const float* in, global float* out, int n) {
  const int j = get_global_id(0), i = get_global_id(1);
  global const float* p = in + (i + 1) * n + j;
  out[i * n + j] = 0.25f * (p[-n] + p[n] + p[j > 0 ? -1 : 0] + p[j < n - 1 ? 1 : 0]);
}

// The same for one device, with no rows around the matrix.
kernel void whole_jacobi(global const float* in, global float* out, int n) {
  const int j = get_global_id(0), i = get_global_id(1);
  global const float* p = in + i * n + j;
  out[i * n + j] = 0.25f * ((i > 0 ? p[-n] : 0) + (i < n - 1 ? p[n] : 0) + p[j > 0 ? -1 : 0] +
                            p[j < n - 1 ? 1 : 0]);
}

kernel void copy_halos(global const float* above, global float* first, global const float* below,
                       global float* last) {
  const int j = get_global_id(0);
  if (above) first[j] = above[j];
  if (below) last[j] = below[j];
}

// Conjugate gradients on a cube, of which each of four parts has some planes. Each kernel returns
// at once if `stop` is set, which lets the hand-written loop run ahead.

#define SIDE 96
#define PLANE (SIDE * SIDE)
#define GROUPS (PLANE * SIDE / 4 / 256)

double sum_of_group(double term, local double* terms) {
  const int lane = get_local_id(0);
  terms[lane] = term;
  for (int step = 128; step > 0; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < step) terms[lane] += terms[lane + step];
  }
  return lane == 0 ? terms[0] : 0;
}

double total(global const double* dots, int stride) {
  return dots[0] + dots[stride] + dots[2 * stride] + dots[3 * stride];
}

// `p` has a halo plane at each end. `sums` gets p.q for each group, and then r.r.
kernel void apply(global const int* stop, global const double* p, global const double* r,
                  global double* q, global double* sums) {
  local double pq[256], rr[256];
  if (*stop) return;
  const int i = get_global_id(0), x = i % SIDE, y = i / SIDE % SIDE;
  p += PLANE + i;
  const double value = 6 * p[0] - p[-PLANE] - p[PLANE] - (x > 0 ? p[-1] : 0) -
                       (x + 1 < SIDE ? p[1] : 0) - (y > 0 ? p[-SIDE] : 0) -
                       (y + 1 < SIDE ? p[SIDE] : 0);
  q[i] = value;
  const double first = sum_of_group(p[0] * value, pq), second = sum_of_group(r[i] * r[i], rr);
  if (get_local_id(0) != 0) return;
  sums[get_group_id(0)] = first;
  sums[GROUPS + get_group_id(0)] = second;
}

// Each group adds up one list of sums.
kernel void add_up(global const int* stop, global const double* sums, global double* dots) {
  local double terms[256];
  if (*stop) return;
  double term = 0;
  for (int i = get_local_id(0); i < GROUPS; i += 256) term += sums[get_group_id(0) * GROUPS + i];
  term = sum_of_group(term, terms);
  if (get_local_id(0) == 0) dots[get_group_id(0)] = term;
}

kernel void advance(global const int* stop, global const double* dots, global const double* p,
                    global const double* q, global double* x, global double* r,
                    global double* sums) {
  local double terms[256];
  if (*stop) return;
  const int i = get_global_id(0);
  const double alpha = total(dots + 1, 2) / total(dots, 2);
  x[i] += alpha * p[i];
  const double residual = r[i] -= alpha * q[i];
  const double sum = sum_of_group(residual * residual, terms);
  if (get_local_id(0) == 0) sums[get_group_id(0)] = sum;
}

// `state` is whether the solution is found, and the number of steps.
kernel void turn(global const int* stop, global const double* dots, global const double* next,
                 global const double* r, global double* p, global int* state) {
  if (*stop) return;
  const int i = get_global_id(0);
  p[i] = r[i] + total(next, 1) / total(dots + 1, 2) * p[i];
  if (i != 0) return;
  state[0] = total(next, 1) < 1e-12;
  state[1] += 1;
}

// The same for one device. Its dot products are reductions.

void add_to(global atomic_double* sum, double term) {
  term = work_group_reduce_add(term);
  if (get_local_id(0) == 0) atomic_fetch_add_explicit(sum, term, memory_order_relaxed);
}

kernel void whole_apply(global const double* p, global const double* r, global double* q,
                        global atomic_double* dots) {
  const int i = get_global_id(0), x = i % SIDE, y = i / SIDE % SIDE, z = i / PLANE;
  p += i;
  const double value = 6 * p[0] - (z > 0 ? p[-PLANE] : 0) - (z + 1 < SIDE ? p[PLANE] : 0) -
                       (x > 0 ? p[-1] : 0) - (x + 1 < SIDE ? p[1] : 0) - (y > 0 ? p[-SIDE] : 0) -
                       (y + 1 < SIDE ? p[SIDE] : 0);
  q[i] = value;
  add_to(dots, p[0] * value);
  add_to(dots + 1, r[i] * r[i]);
}

kernel void whole_advance(global const double* dots, global const double* p, global const double* q,
                          global double* x, global double* r, global atomic_double* next) {
  const int i = get_global_id(0);
  const double alpha = dots[1] / dots[0];
  x[i] += alpha * p[i];
  const double residual = r[i] -= alpha * q[i];
  add_to(next, residual * residual);
}

kernel void whole_turn(global const double* dots, global const double* next, global const double* r,
                       global double* p) {
  const int i = get_global_id(0);
  p[i] = r[i] + *next / dots[1] * p[i];
}

kernel void check(global const double* next, global int* state) {
  state[0] = *next < 1e-12;
  state[1] += 1;
}

// One layer of a decoder. Each group of 256 does eight rows.
kernel void layer(global const float* matrix, global const float* x, global float* y, uint n) {
  local float terms[256];
  const uint item = get_local_id(0), row = get_global_id(0) / 32;
  float sum = 0;
  for (uint k = item % 32; k < n; k += 32) sum += matrix[row * n + k] * x[k];
  terms[item] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item % 32 != 0) return;
  for (uint k = 1; k < 32; ++k) sum += terms[item + k];
  y[row] = sum / (1 + fabs(sum)) + 0.5f;
}

// It also adds 1, so that a step which is left out shows.
kernel void transpose(global const float* in, ulong in_stride, global float* out,
                      ulong out_stride) {
  local float square[16][17];
  const int x = get_local_id(0), y = get_local_id(1);
  square[y][x] = in[get_global_id(1) * in_stride + get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  out[(get_group_id(0) * 16 + y) * out_stride + get_group_id(1) * 16 + x] = square[x][y] + 1;
}

// A row of each tile is a part of a plane of a cube. `in` has a halo on all four sides of `out`.
kernel void smooth(global const float* in, ulong in_stride, global float* out, ulong out_stride,
                   int n) {
  const int column = get_global_id(0), z = get_global_id(1), x = column % n;
  global const float* p = in + (z + 1) * in_stride + n + column;
  out[z * out_stride + column] =
      (*(p - in_stride) + p[in_stride] + p[-n] + p[n] + p[x > 0 ? -1 : 0] + p[x < n - 1 ? 1 : 0]) /
      6;
}
