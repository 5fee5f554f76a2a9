// The functions of the type `T` that come from the target's maths library, or are built on that.
// They are computed in the type `Wide`.

#if LIMIT(MANT_DIG) == HALF_MANT_DIG
#define UNARY(name) \
  BUILTIN T name(T x) { return name((Wide)x); }
#define BINARY(name, Second, Passed) \
  BUILTIN T name(T x, Second y) { return name((Wide)x, (Passed)y); }
#else
#define UNARY(name)                                    \
  PURE BUILTIN T external_##name(T) EXTERNAL(name, T); \
  BUILTIN T name(T x) { return external_##name(x); }
#define BINARY(name, Second, Passed)                           \
  PURE BUILTIN T external_##name(T, Passed) EXTERNAL(name, T); \
  BUILTIN T name(T x, Second y) { return external_##name(x, y); }
#endif

UNARY(acos)
UNARY(acosh)
UNARY(asin)
UNARY(asinh)
UNARY(atan)
UNARY(atanh)
UNARY(cbrt)
UNARY(cos)
UNARY(cosh)
UNARY(erf)
UNARY(erfc)
UNARY(exp)
UNARY(exp2)
UNARY(exp10)
UNARY(expm1)
UNARY(lgamma)
UNARY(log)
UNARY(log2)
UNARY(log10)
UNARY(log1p)
UNARY(sin)
UNARY(sinh)
UNARY(tan)
UNARY(tanh)
UNARY(tgamma)
BINARY(atan2, T, Wide)
BINARY(fmod, T, Wide)
BINARY(hypot, T, Wide)
BINARY(ldexp, int, int)
BINARY(pow, T, Wide)
BINARY(remainder, T, Wide)

#ifdef TARGET_HOST
BUILTIN T rsqrt(T x) { return 1 / sqrt((Wide)x); }
#else
UNARY(rsqrt)
#endif

#if defined(TARGET_SPIRV) || LIMIT(MANT_DIG) == HALF_MANT_DIG

UNARY(acospi)
UNARY(asinpi)
UNARY(atanpi)
UNARY(cospi)
UNARY(sinpi)
UNARY(tanpi)
BINARY(atan2pi, T, Wide)
BINARY(pown, int, int)
BINARY(powr, T, Wide)
BINARY(rootn, int, int)

#else

BUILTIN T acospi(T x) { return acos(x) / (T)M_PI; }
BUILTIN T asinpi(T x) { return asin(x) / (T)M_PI; }
BUILTIN T atanpi(T x) { return atan(x) / (T)M_PI; }
BUILTIN T atan2pi(T y, T x) { return atan2(y, x) / (T)M_PI; }

// sin(pi (|x| + quarters / 2)). The argument is reduced exactly, to within a quarter of 0.
INTERNAL T sine_of_turns(T x, int quarters) {
  const T within_turn = fabs(x) - 2 * floor(fabs(x) / 2);
  const T nearest = rint(2 * within_turn);
  const T angle = (within_turn - nearest / 2) * (T)M_PI;
  const int quadrant = (isnan(nearest) ? 0 : (int)nearest) + quarters;
  const T sine = quadrant & 1 ? cos(angle) : sin(angle);
  return quadrant & 2 ? 0 - sine : sine;  // A zero is positive.
}

BUILTIN T sinpi(T x) { return sine_of_turns(x, 0) * copysign((T)1, x); }
BUILTIN T cospi(T x) { return sine_of_turns(x, 1); }
BUILTIN T tanpi(T x) { return sinpi(x) / cospi(x); }

// A float cannot hold every `n`.
BUILTIN T pown(T x, int n) { return pow((double)x, (double)n); }

BUILTIN T powr(T x, T y) {
  const bool is_undefined =
      x < 0 || isunordered(x, y) || (y == 0 && (x == 0 || isinf(x))) || (x == 1 && isinf(y));
  return is_undefined ? NOT_A_NUMBER : pow(fabs(x), y);
}

BUILTIN T rootn(T x, int n) {
  if (n == 0 || (x < 0 && n % 2 == 0)) return NOT_A_NUMBER;
  const double base = fabs(x), exponent = 1.0 / n;
  double root = pow(base, exponent);
  // The exponent was rounded, which a large logarithm magnifies.
  if (sizeof(T) == 8 && root != 0 && isfinite(root))
    root = fma(root, fma(-exponent, (double)n, 1.0) / n * log(base), root);
  return n % 2 != 0 ? copysign((T)root, x) : root;
}

#endif

BUILTIN T sincos(T x, T* cosine) {
  *cosine = cos(x);
  return sin(x);
}

BUILTIN T lgamma_r(T x, int* sign) {
  const bool is_pole = x < 0 && x == floor(x);
  const bool is_negative = x == 0 ? signbit(x) : x < 0 && floor(x) / 2 != floor(floor(x) / 2);
  *sign = is_pole ? 0 : is_negative ? -1 : 1;
  return lgamma(x);
}

// OpenCL C asks for seven bits of the quotient, and the maths libraries give three.
BUILTIN T remquo(T x, T y, int* quotient) {
  const T rest = remainder(x, y);
  const Wide divisor = fabs(y);
  const Wide multiple = fmod((Wide)fabs(x), 128 * divisor) / divisor;
  const int low_bits =
      isnan(rest) ? 0 : (int)rint(multiple - (x < 0 ? -rest : rest) / divisor) & 127;
  *quotient = signbit(x) != signbit(y) ? -low_bits : low_bits;
  return rest;
}

#undef UNARY
#undef BINARY
