// The integer functions.

// The upper half of a product.
INTERNAL ulong high_product(ulong x, ulong y) {
#ifdef TARGET_SPIRV
  PURE ulong u_mul_hi(ulong, ulong) EXTERNAL(u_mul_hi, ulong);
  return u_mul_hi(x, y);
#else
  return (unsigned _BitInt(128))x * y >> 64;
#endif
}
INTERNAL long high_product(long x, long y) {
  return high_product((ulong)x, (ulong)y) - (x < 0 ? y : 0) - (y < 0 ? x : 0);
}

#define NARROW_INTEGER(T, U, Wide)                                                 \
  INTERNAL T high_product(T x, T y) { return (Wide)x * (Wide)y >> 8 * sizeof(T); } \
  BUILTIN Wide upsample(T high, U low) { return (ulong)high << 8 * sizeof(T) | low; }
NARROW_INTEGER(char, uchar, short)
NARROW_INTEGER(uchar, uchar, ushort)
NARROW_INTEGER(short, ushort, int)
NARROW_INTEGER(ushort, ushort, uint)
NARROW_INTEGER(int, uint, long)
NARROW_INTEGER(uint, uint, ulong)

#define T char
#define U uchar
#define LEAST CHAR_MIN
#define MOST CHAR_MAX
#include "integer_type.cl"

#define T uchar
#define U uchar
#define LEAST 0
#define MOST UCHAR_MAX
#include "integer_type.cl"

#define T short
#define U ushort
#define LEAST SHRT_MIN
#define MOST SHRT_MAX
#include "integer_type.cl"

#define T ushort
#define U ushort
#define LEAST 0
#define MOST USHRT_MAX
#include "integer_type.cl"

#define T int
#define U uint
#define LEAST INT_MIN
#define MOST INT_MAX
#include "integer_type.cl"

#define T uint
#define U uint
#define LEAST 0
#define MOST UINT_MAX
#include "integer_type.cl"

#define T long
#define U ulong
#define LEAST LONG_MIN
#define MOST LONG_MAX
#include "integer_type.cl"

#define T ulong
#define U ulong
#define LEAST 0
#define MOST ULONG_MAX
#include "integer_type.cl"

BUILTIN uint mul24(uint x, uint y) { return x * y; }
BUILTIN uint mad24(uint x, uint y, uint z) { return x * y + z; }
BUILTIN int mul24(int x, int y) { return mul24((uint)x, (uint)y); }
BUILTIN int mad24(int x, int y, int z) { return mad24((uint)x, (uint)y, (uint)z); }
