// c = a * b, for square matrices whose side is the range's.
kernel void product(global const float* a, global const float* b, global float* c) {
  local float as[16][16], bs[16][16];
  const int n = get_global_size(0), j = get_global_id(0), i = get_global_id(1);
  const int x = get_local_id(0), y = get_local_id(1);
  float sum = 0;
  for (int k = 0; k < n; k += 16) {
    as[y][x] = a[i * n + k + x];
    bs[y][x] = b[(k + y) * n + j];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int m = 0; m < 16; ++m) sum += as[y][m] * bs[m][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[i * n + j] = sum;
}

kernel void long_loop(global float* x, int steps) {
  float value = x[get_global_id(0)];
  for (int step = 0; step < steps; ++step) value = value * 0.999f + 0.001f;
  x[get_global_id(0)] = value;
}

// One work-item counts the steps of the Collatz sequences up to `last`.
kernel void collatz(global uint* total, int last) {
  uint steps = 0;
  for (int first = 1; first <= last; ++first) {
    for (ulong n = first; n != 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  }
  *total = steps;
}

kernel void scale(global float* x, float factor) { x[get_global_id(0)] *= factor; }

// `in` has a halo row above and below the rows of `out`.
kernel void jacobi(global const float* in, global float* out) {
  const int n = get_global_size(0), j = get_global_id(0), i = get_global_id(1);
  global const float* p = in + (i + 1) * n + j;
  out[i * n + j] = 0.25f * (p[-n] + p[n] + p[j > 0 ? -1 : 0] + p[j < n - 1 ? 1 : 0]);
}

// Conjugate gradients on a cube. `dots` has r.r, p.q and the next r.r.

#define SIDE 96
#define PLANE (SIDE * SIDE)

kernel void apply(global const double* p, global double* q) {
  const int i = get_global_id(0), x = i % SIDE, y = i / SIDE % SIDE, z = i / PLANE;
  q[i] = 6 * p[i] - (x > 0 ? p[i - 1] : 0) - (x + 1 < SIDE ? p[i + 1] : 0) -
         (y > 0 ? p[i - SIDE] : 0) - (y + 1 < SIDE ? p[i + SIDE] : 0) - (z > 0 ? p[i - PLANE] : 0) -
         (z + 1 < SIDE ? p[i + PLANE] : 0);
}

kernel void partial_dots(global const double* a, global const double* b, global double* sums) {
  const double sum = work_group_reduce_add(a[get_global_id(0)] * b[get_global_id(0)]);
  if (get_local_id(0) == 0) sums[get_group_id(0)] = sum;
}

kernel void add_up(global const double* sums, global double* dot) {
  double term = 0;
  for (int i = get_local_id(0); i < PLANE * SIDE / 256; i += 256) term += sums[i];
  term = work_group_reduce_add(term);
  if (get_local_id(0) == 0) *dot = term;
}

kernel void advance(global const double* dots, global const double* p, global const double* q,
                    global double* x, global double* r) {
  const int i = get_global_id(0);
  const double alpha = dots[0] / dots[1];
  x[i] += alpha * p[i];
  r[i] -= alpha * q[i];
}

kernel void turn(global const double* dots, global const double* r, global double* p) {
  p[get_global_id(0)] = r[get_global_id(0)] + dots[2] / dots[0] * p[get_global_id(0)];
}

kernel void shift(global double* dots) { dots[0] = dots[2]; }

// These have the accesses of a tiled Cholesky factorisation's steps, on tiles of `side` x `side`.
// With a depth of `side`, `update` does the arithmetic of its step too; the others do less.

kernel void factor(global float* a, int depth) {
  for (int k = 0; k < depth; ++k) a[get_global_id(0)] += 1;
}

kernel void solve(global const float* l, global float* b, int side, int depth) {
  const int i = get_global_id(0) / side, j = get_global_id(0) % side;
  float sum = 0;
  for (int k = 0; k < depth; ++k) sum += l[k * side + j] * l[i * side + k];
  b[i * side + j] -= sum;
}

kernel void update(global const float* a, global const float* b, global float* c, int side,
                   int depth) {
  const int i = get_global_id(0) / side, j = get_global_id(0) % side;
  float sum = 0;
  for (int k = 0; k < depth; ++k) sum += a[i * side + k] * b[k * side + j];
  c[i * side + j] -= sum;
}
