// The steps of a tiled Cholesky factorisation. Tiles are row-major, and come with their strides.
// REAL is float or double.

// Replaces the lower triangle of the n x n tile `a` with its factor. Launched as one group.
__kernel void factor(__global REAL* a, ulong stride, uint n) {
  const uint item = get_local_id(0);
  const uint items = get_local_size(0);
  for (uint j = 0; j < n; ++j) {
    for (uint i = j + item; i < n; i += items) {
      REAL sum = a[i * stride + j];
      for (uint k = 0; k < j; ++k) sum -= a[i * stride + k] * a[j * stride + k];
      a[i * stride + j] = sum;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    const REAL root = sqrt(a[j * stride + j]);
    for (uint i = j + 1 + item; i < n; i += items) a[i * stride + j] /= root;
    barrier(CLK_GLOBAL_MEM_FENCE);
    // All have read the diagonal by now, and no later column needs it.
    if (item == 0) a[j * stride + j] = root;
  }
}

// b = b / transpose(l), where `l` is lower triangular and n x n. A work-item solves one row.
__kernel void solve(__global const REAL* l, ulong l_stride, __global REAL* b, ulong b_stride,
                    uint rows, uint n) {
  if (get_global_id(0) >= rows) return;
  __global REAL* x = b + get_global_id(0) * b_stride;
  for (uint j = 0; j < n; ++j) {
    REAL sum = x[j];
    for (uint k = 0; k < j; ++k) sum -= x[k] * l[j * l_stride + k];
    x[j] = sum / l[j * l_stride + j];
  }
}

// c -= a * transpose(b); if `lower` is set, only on and below the diagonal. A work-item keeps
// 4 x 4 elements in registers, which needs few loads on any device, and no barrier.
__kernel void update(__global const REAL* a, ulong a_stride, __global const REAL* b, ulong b_stride,
                     __global REAL* c, ulong c_stride, uint rows, uint columns, uint depth,
                     uint lower) {
  const uint top = 4 * get_global_id(1);
  const uint left = 4 * get_global_id(0);
  if (top >= rows || left >= columns || (lower && left > top)) return;

  // Past the tile's edge the first row is read again, and the sums are dropped.
  ulong a_row[4], b_row[4];
  for (uint i = 0; i < 4; ++i) {
    a_row[i] = (top + i < rows ? top + i : top) * a_stride;
    b_row[i] = (left + i < columns ? left + i : left) * b_stride;
  }
  REAL sums[4][4] = {{0}};
  for (uint k = 0; k < depth; ++k) {
    for (uint i = 0; i < 4; ++i) {
      const REAL x = a[a_row[i] + k];
      sums[i][0] += x * b[b_row[0] + k];
      sums[i][1] += x * b[b_row[1] + k];
      sums[i][2] += x * b[b_row[2] + k];
      sums[i][3] += x * b[b_row[3] + k];
    }
  }
  for (uint i = 0; i < 4; ++i) {
    for (uint j = 0; j < 4; ++j) {
      if (top + i < rows && left + j < columns && (!lower || left + j <= top + i)) {
        c[(top + i) * c_stride + left + j] -= sums[i][j];
      }
    }
  }
}
