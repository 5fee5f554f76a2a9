// The functions of one floating-point type `T`. `Bits` is the unsigned type of its size, and
// `LIMIT(MAX)` is `FLT_MAX` or the like.

#define MANTISSA_BITS (LIMIT(MANT_DIG) - 1)
#define SIGN_BIT ((Bits)1 << (8 * sizeof(T) - 1))
#define INFINITE ((T)INFINITY)
#define NOT_A_NUMBER AS(T, (Bits)~SIGN_BIT)

// What every processor has an instruction for.

BUILTIN T fabs(T x) { return __builtin_elementwise_abs(x); }
BUILTIN T copysign(T x, T y) { return __builtin_elementwise_copysign(x, y); }
BUILTIN T ceil(T x) { return __builtin_elementwise_ceil(x); }
BUILTIN T floor(T x) { return __builtin_elementwise_floor(x); }
BUILTIN T trunc(T x) { return __builtin_elementwise_trunc(x); }
BUILTIN T rint(T x) { return __builtin_elementwise_roundeven(x); }
BUILTIN T round(T x) { return __builtin_elementwise_round(x); }
BUILTIN T sqrt(T x) { return __builtin_elementwise_sqrt(x); }
BUILTIN T fmin(T x, T y) { return __builtin_elementwise_minnum(x, y); }
BUILTIN T fmax(T x, T y) { return __builtin_elementwise_maxnum(x, y); }
BUILTIN T fma(T x, T y, T z) { return __builtin_elementwise_fma(x, y, z); }

BUILTIN T mad(T x, T y, T z) {
#pragma OPENCL FP_CONTRACT ON
  return x * y + z;
}

// Comparisons.

BUILTIN int isequal(T x, T y) { return x == y; }
BUILTIN int isnotequal(T x, T y) { return x != y; }
BUILTIN int isgreater(T x, T y) { return x > y; }
BUILTIN int isgreaterequal(T x, T y) { return x >= y; }
BUILTIN int isless(T x, T y) { return x < y; }
BUILTIN int islessequal(T x, T y) { return x <= y; }
BUILTIN int islessgreater(T x, T y) { return __builtin_islessgreater(x, y); }
BUILTIN int isunordered(T x, T y) { return __builtin_isunordered(x, y); }
BUILTIN int isordered(T x, T y) { return !isunordered(x, y); }
BUILTIN int isnan(T x) { return x != x; }
BUILTIN int isinf(T x) { return fabs(x) == INFINITE; }
BUILTIN int isfinite(T x) { return fabs(x) < INFINITE; }
BUILTIN int isnormal(T x) { return isfinite(x) & (fabs(x) >= LIMIT(MIN)); }
BUILTIN int signbit(T x) { return (AS(Bits, x) & SIGN_BIT) != 0; }

// The common functions.

BUILTIN T min(T x, T y) { return y < x ? y : x; }
BUILTIN T max(T x, T y) { return x < y ? y : x; }
BUILTIN T clamp(T x, T low, T high) { return fmin(fmax(x, low), high); }
BUILTIN T mix(T x, T y, T share) { return x + (y - x) * share; }
BUILTIN T step(T edge, T x) { return x < edge ? (T)0 : (T)1; }
BUILTIN T sign(T x) { return isnan(x) ? (T)0 : copysign((T)(x != 0), x); }
BUILTIN T degrees(T x) { return x * (T)(180 / M_PI); }
BUILTIN T radians(T x) { return x * (T)(M_PI / 180); }
BUILTIN T fdim(T x, T y) { return x <= y ? (T)0 : x - y; }
BUILTIN T maxmag(T x, T y) { return fabs(x) > fabs(y) ? x : fabs(y) > fabs(x) ? y : fmax(x, y); }
BUILTIN T minmag(T x, T y) { return fabs(x) < fabs(y) ? x : fabs(y) < fabs(x) ? y : fmin(x, y); }

BUILTIN T smoothstep(T low, T high, T x) {
  const T t = clamp((x - low) / (high - low), (T)0, (T)1);
  return t * t * (3 - 2 * t);
}

BUILTIN T bitselect(T x, T y, T mask) {
  return AS(T, bitselect(AS(Bits, x), AS(Bits, y), AS(Bits, mask)));
}

// The parts of a number.

BUILTIN T nan(Bits code) {
  return AS(T, (Bits)((code & ~SIGN_BIT) | AS(Bits, INFINITE) | (Bits)1 << (MANTISSA_BITS - 1)));
}

BUILTIN T modf(T x, T* whole) {
  *whole = trunc(x);
  return copysign(isinf(x) ? (T)0 : x - trunc(x), x);
}

BUILTIN T fract(T x, T* whole) {
  *whole = floor(x);
  if (x == 0 || isinf(x)) return copysign((T)0, x);
  return isnan(x) ? x : fmin(x - floor(x), 1 - LIMIT(EPSILON) / 2);
}

BUILTIN T frexp(T x, int* exponent) {
  const bool is_special = x == 0 || !isfinite(x);
  const bool is_tiny = fabs(x) < LIMIT(MIN);
  const Bits bits = AS(Bits, (T)(is_tiny ? x / LIMIT(EPSILON) : x));
  const int biased = (bits & AS(Bits, INFINITE)) >> MANTISSA_BITS;
  *exponent = is_special ? 0 : biased + LIMIT(MIN_EXP) - 1 - (is_tiny ? MANTISSA_BITS : 0);
  return is_special ? x : AS(T, bitselect(bits, AS(Bits, (T)0.5f), AS(Bits, INFINITE)));
}

BUILTIN int ilogb(T x) {
  int exponent;
  frexp(x, &exponent);
  return x == 0 ? FP_ILOGB0 : isnan(x) ? FP_ILOGBNAN : isinf(x) ? INT_MAX : exponent - 1;
}

BUILTIN T logb(T x) { return x == 0 ? -INFINITE : isfinite(x) ? (T)ilogb(x) : fabs(x); }

BUILTIN T nextafter(T x, T y) {
  if (isunordered(x, y)) return x + y;
  if (x == y) return y;
  if (x == 0) return copysign(AS(T, (Bits)1), y);
  return AS(T, (Bits)(AS(Bits, x) + ((x < y) == (x > 0) ? 1 : -1)));
}

#if LIMIT(MANT_DIG) == HALF_MANT_DIG
#define Wide float
#else
#define Wide T
#endif
#include "transcendental.cl"
#undef Wide

#include "geometric.cl"

#undef MANTISSA_BITS
#undef SIGN_BIT
#undef INFINITE
#undef NOT_A_NUMBER
#undef T
#undef Bits
#undef LIMIT
