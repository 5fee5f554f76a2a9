// The geometric functions of vectors of `T`. The helpers take the first `n` elements of four.

#define T2 JOIN(T, 2)
#define T3 JOIN(T, 3)
#define T4 JOIN(T, 4)

INTERNAL T dot_of(T4 p, T4 q, int n) {
  T sum = p.x * q.x;
  if (n > 1) sum += p.y * q.y;
  if (n > 2) sum += p.z * q.z;
  if (n > 3) sum += p.w * q.w;
  return sum;
}

#if LIMIT(MANT_DIG) == HALF_MANT_DIG

INTERNAL T length_of(T4 p, int n) { return length(__builtin_convertvector(p, float4)); }
INTERNAL T4 normalized(T4 p, int n) {
  return __builtin_convertvector(normalize(__builtin_convertvector(p, float4)), T4);
}

#else

// A power of two that keeps the sum of the squares of `p` from overflow and underflow.
INTERNAL T safe_scale(T4 p, int n) {
  const T squares = dot_of(p, p, n);
  const int exponent = squares == INFINITE                     ? -LIMIT(MAX_EXP) / 2 - 2
                       : squares < LIMIT(MIN) / LIMIT(EPSILON) ? LIMIT(MAX_EXP) / 2 + MANTISSA_BITS
                                                               : 0;
  return AS(T, (Bits)((Bits)(LIMIT(MAX_EXP) - 1 + exponent) << MANTISSA_BITS));
}

INTERNAL T length_of(T4 p, int n) {
  const T scale = safe_scale(p, n);
  return scale == 1 ? sqrt(dot_of(p, p, n)) : sqrt(dot_of(p * scale, p * scale, n)) / scale;
}

INTERNAL T sign_if_infinite(T x) { return isinf(x) ? copysign((T)1, x) : 0 * x; }

INTERNAL T4 normalized(T4 p, int n) {
  const T scale = safe_scale(p, n);
  if (scale != 1) {
    p *= scale;
    if (dot_of(p, p, n) == 0) return p;
    if (dot_of(p, p, n) == INFINITE) {
      p = (T4)(sign_if_infinite(p.x), sign_if_infinite(p.y), sign_if_infinite(p.z),
               sign_if_infinite(p.w));
    }
  }
  return p * rsqrt(dot_of(p, p, n));
}

#endif

#define GEOMETRY(V, n, first, ...)                                                        \
  BUILTIN T dot(V p, V q) { return dot_of((T4)(p __VA_ARGS__), (T4)(q __VA_ARGS__), n); } \
  BUILTIN T length(V p) { return length_of((T4)(p __VA_ARGS__), n); }                     \
  BUILTIN T distance(V p, V q) { return length(p - q); }                                  \
  BUILTIN V normalize(V p) { return normalized((T4)(p __VA_ARGS__), n).first; }
GEOMETRY(T, 1, x, , 0, 0, 0)
GEOMETRY(T2, 2, xy, , 0, 0)
GEOMETRY(T3, 3, xyz, , 0)
GEOMETRY(T4, 4, xyzw, )

BUILTIN T3 cross(T3 p, T3 q) { return p.yzx * q.zxy - p.zxy * q.yzx; }
BUILTIN T4 cross(T4 p, T4 q) { return (T4)(cross(p.xyz, q.xyz), 0); }

#undef GEOMETRY
#undef T2
#undef T3
#undef T4
