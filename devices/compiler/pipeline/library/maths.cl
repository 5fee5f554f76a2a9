// The functions of floating-point numbers.

// A type may use those before it.

#define T double
#define Bits ulong
#define LIMIT(name) DBL_##name
#include "real_type.cl"

#define T float
#define Bits uint
#define LIMIT(name) FLT_##name
#include "real_type.cl"

#define T half
#define Bits ushort
#define LIMIT(name) HALF_##name
#include "real_type.cl"

// The `half_` and `native_` forms may be less exact. Only CUDA has anything to gain from that.

#define RELAXED(name, parameters, value)                   \
  BUILTIN float native_##name parameters { return value; } \
  BUILTIN float half_##name parameters { return value; }
RELAXED(sqrt, (float x), sqrt(x))
RELAXED(rsqrt, (float x), rsqrt(x))

#ifdef TARGET_HOST
static float divide(float x, float y) { return x / y; }
#define FAST(name, arguments, device_name, types) name arguments
#elif defined(TARGET_PTX)
#define FAST(name, arguments, device_name, types)              \
  ({                                                           \
    PURE float device_name types EXTERNAL(device_name, float); \
    device_name arguments;                                     \
  })
#else
#define FAST(name, arguments, device_name, types)                \
  ({                                                             \
    PURE float fast_##name types EXTERNAL(native_##name, float); \
    fast_##name arguments;                                       \
  })
#endif

#define NATIVE_UNARY(name)                                                               \
  BUILTIN float native_##name(float x) { return FAST(name, (x), fast_##name, (float)); } \
  BUILTIN float half_##name(float x) { return name(x); }
NATIVE_UNARY(cos)
NATIVE_UNARY(exp)
NATIVE_UNARY(exp10)
NATIVE_UNARY(log)
NATIVE_UNARY(log2)
NATIVE_UNARY(log10)
NATIVE_UNARY(sin)
NATIVE_UNARY(tan)
RELAXED(exp2, (float x), exp2(x))

BUILTIN float native_divide(float x, float y) {
  return FAST(divide, (x, y), fast_fdivide, (float, float));
}
BUILTIN float native_powr(float x, float y) { return FAST(powr, (x, y), fast_pow, (float, float)); }
BUILTIN float native_recip(float x) { return native_divide(1.0f, x); }
BUILTIN float half_divide(float x, float y) { return x / y; }
BUILTIN float half_powr(float x, float y) { return powr(x, y); }
BUILTIN float half_recip(float x) { return 1 / x; }

#define FAST_GEOMETRY(V)                                               \
  BUILTIN float fast_length(V p) { return sqrt(dot(p, p)); }           \
  BUILTIN float fast_distance(V p, V q) { return fast_length(p - q); } \
  BUILTIN V fast_normalize(V p) {                                      \
    const float squares = dot(p, p);                                   \
    return squares == 0 ? p : p * rsqrt(squares);                      \
  }
FAST_GEOMETRY(float)
FAST_GEOMETRY(float2)
FAST_GEOMETRY(float3)
FAST_GEOMETRY(float4)
