// Kernels of several common shapes. Each has the same parameters, so that one harness runs all.
// They are in the part of OpenCL C that cuda.cu turns into CUDA C++.

#ifndef SHARED_ARRAY
#define SHARED_ARRAY(name, count) local float name[count]
#endif

#define TILE 16

kernel void triad(global const float* a, global const float* b, global float* out, int n) {
  const size_t i = get_global_id(0);
  out[i] = a[i] + 3.0f * b[i];
}

kernel void guarded_triad(global const float* a, global const float* b, global float* out, int n) {
  const int i = get_global_id(0);
  if (i < n) out[i] = a[i] + 3.0f * b[i];
}

kernel void tree_reduction(global const float* a, global const float* b, global float* out, int n) {
  SHARED_ARRAY(partial, 256);
  const int i = get_local_id(0);
  partial[i] = a[get_global_id(0)];
  for (int step = get_local_size(0) / 2; step > 0; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < step) partial[i] += partial[i + step];
  }
  if (i == 0) out[get_group_id(0)] = partial[0];
}

kernel void tiled_product(global const float* a, global const float* b, global float* out, int n) {
  SHARED_ARRAY(left, TILE * TILE);
  SHARED_ARRAY(right, TILE * TILE);
  const int x = get_local_id(0), y = get_local_id(1);
  const int column = get_global_id(0), row = get_global_id(1);
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    left[y * TILE + x] = a[row * n + start + x];
    right[y * TILE + x] = b[(start + y) * n + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < TILE; ++k) sum += left[y * TILE + k] * right[k * TILE + x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  out[row * n + column] = sum;
}

// Two steps of heat flow on a tile, whose rim shrinks with each. `b` is the heat that comes in.
kernel void hot_plate(global const float* a, global const float* b, global float* out, int n) {
  SHARED_ARRAY(heat, TILE * TILE);
  const int x = get_local_id(0), y = get_local_id(1), steps = n > 0 ? 2 : 0;
  const int column = get_group_id(0) * (TILE - 2 * steps) - steps + x;
  const int row = get_group_id(1) * (TILE - 2 * steps) - steps + y;
  const bool is_on_plate = column >= 0 && column < n && row >= 0 && row < n;
  float own = is_on_plate ? a[row * n + column] : 0;
  const float power = is_on_plate ? b[row * n + column] : 0;
  bool is_current = false;
  for (int step = 1; step <= steps; ++step) {
    heat[y * TILE + x] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    is_current = is_on_plate && x >= step && x < TILE - step && y >= step && y < TILE - step;
    if (is_current) {
      const int west = column > 0 ? x - 1 : x, east = column < n - 1 ? x + 1 : x;
      const int north = row > 0 ? y - 1 : y, south = row < n - 1 ? y + 1 : y;
      own += 0.1f * (power + heat[y * TILE + west] + heat[y * TILE + east] +
                     heat[north * TILE + x] + heat[south * TILE + x] - 4 * own);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (is_current) out[row * n + column] = own;
}

kernel void stencil(global const float* a, global const float* b, global float* out, int n) {
  const int x = get_global_id(0), y = get_global_id(1);
  if (x == 0 || y == 0 || x == n - 1 || y == n - 1) return;
  const int i = y * n + x;
  out[i] = 0.25f * (a[i - 1] + a[i + 1] + a[i - n] + a[i + n]);
}

kernel void black_scholes(global const float* a, global const float* b, global float* out, int n) {
  const int i = get_global_id(0);
  const float price = 10 + 90 * a[i], strike = 10 + 90 * b[i], years = 0.25f + a[i] + b[i];
  const float rate = 0.02f, spread = 0.3f * sqrt(years);
  const float d = (log(price / strike) + rate * years) / spread + spread / 2;
  const float first = 0.5f * erfc(-d * 0.70710678f),
              second = 0.5f * erfc((spread - d) * 0.70710678f);
  out[i] = price * first - strike * exp(-rate * years) * second;
}

// `a` has each body's place and mass.
kernel void n_body(global const float* a, global const float* b, global float* out, int n) {
  const int i = get_global_id(0);
  const float x = a[4 * i], y = a[4 * i + 1], z = a[4 * i + 2];
  float ax = 0, ay = 0, az = 0;
  for (int j = 0; j < n; ++j) {
    const float dx = a[4 * j] - x, dy = a[4 * j + 1] - y, dz = a[4 * j + 2] - z;
    const float inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01f);
    const float pull = a[4 * j + 3] * inverse * inverse * inverse;
    ax += dx * pull, ay += dy * pull, az += dz * pull;
  }
  out[3 * i] = ax, out[3 * i + 1] = ay, out[3 * i + 2] = az;
}

// Each work-item loops for as long as its own data asks.
kernel void collatz(global const float* a, global const float* b, global float* out, int n) {
  const int i = get_global_id(0);
  int steps = 0;
  for (unsigned x = 1 + i % 50000; x != 1; ++steps) x = x % 2 != 0 ? 3 * x + 1 : x / 2;
  out[i] = steps;
}

kernel void waves(global const float* a, global const float* b, global float* out, int n) {
  const int i = get_global_id(0);
  out[i] = sin(20 * a[i]) * cos(20 * b[i]) + pow(a[i], b[i]) + tanh(a[i] - b[i]);
}

// Each work-item walks along a row of its own.
kernel void matrix_vector(global const float* a, global const float* b, global float* out, int n) {
  const int row = get_global_id(0);
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k];
  out[row] = sum;
}

kernel void transpose(global const float* a, global const float* b, global float* out, int n) {
  SHARED_ARRAY(tile, TILE * (TILE + 1));
  const int x = get_local_id(0), y = get_local_id(1);
  tile[y * (TILE + 1) + x] = a[get_global_id(1) * n + get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  out[(get_group_id(0) * TILE + y) * n + get_group_id(1) * TILE + x] = tile[x * (TILE + 1) + y];
}

// Each work-item reads from places that its data names.
kernel void look_up(global const float* a, global const float* b, global float* out, int n) {
  const int i = get_global_id(0);
  const int place = (int)(a[i] * 4000);
  out[i] = b[place] + b[place + 17];
}

// One work-item, and so no vector.
kernel void serial(global const float* a, global const float* b, global float* out, int n) {
  for (int i = 0; i < n; ++i) out[i] = exp(a[i]) * log(1 + b[i]);
}
