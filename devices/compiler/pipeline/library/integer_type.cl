// The functions of one integer type `T`, from `LEAST` to `MOST`. `U` is its unsigned form.

BUILTIN T min(T x, T y) { return __builtin_elementwise_min(x, y); }
BUILTIN T max(T x, T y) { return __builtin_elementwise_max(x, y); }
BUILTIN T clamp(T x, T low, T high) { return min(max(x, low), high); }
BUILTIN U abs(T x) { return x < 0 ? -(U)x : x; }
BUILTIN U abs_diff(T x, T y) { return (U)max(x, y) - (U)min(x, y); }
BUILTIN T add_sat(T x, T y) { return __builtin_elementwise_add_sat(x, y); }
BUILTIN T sub_sat(T x, T y) { return __builtin_elementwise_sub_sat(x, y); }
BUILTIN T hadd(T x, T y) { return (x & y) + ((x ^ y) >> 1); }
BUILTIN T rhadd(T x, T y) { return (x | y) - ((x ^ y) >> 1); }
BUILTIN T mul_hi(T x, T y) { return high_product(x, y); }
BUILTIN T mad_hi(T x, T y, T z) { return (U)mul_hi(x, y) + (U)z; }
BUILTIN T popcount(T x) { return __builtin_popcountg((U)x); }
BUILTIN T clz(T x) { return __builtin_clzg((U)x, (int)(8 * sizeof(T))); }
BUILTIN T ctz(T x) { return __builtin_ctzg((U)x, (int)(8 * sizeof(T))); }
BUILTIN T bitselect(T x, T y, T mask) { return (x & ~mask) | (y & mask); }

BUILTIN T rotate(T x, T count) {
  const uint mask = 8 * sizeof(T) - 1;
  return (U)x << ((uint)count & mask) | (U)x >> (-(uint)count & mask);
}

// The sum has two words, and fits if the upper one only extends the lower one.
BUILTIN T mad_sat(T x, T y, T z) {
  const U low = (ulong)x * (ulong)y + (ulong)z;
  const T high = (U)mul_hi(x, y) + (U)(low < (U)z) - (U)(z < 0);
  if (high == ((T)low < 0 ? -1 : 0)) return low;
  return high < 0 ? LEAST : MOST;
}

#undef T
#undef U
#undef LEAST
#undef MOST
