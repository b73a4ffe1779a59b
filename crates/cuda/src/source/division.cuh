// Division without branches. It gives the correctly rounded quotient, or else raises a doubt.
//
// Scale a and b into [1, 2) and let u = 2^-53. No quotient is nearer than u^2/b to a midpoint between doubles, or
// 2u^2/b above 1, because a - b*midpoint is a nonzero multiple of u^2 or 2u^2. So a last step that errs by less than
// that before it rounds, rounds correctly.
//
// Reciprocal. The estimate is good to 2^-19, so a cubic step leaves r within 0.6 ulp of 1/b. Then 1 - b*r is exact,
// and a Newton step gives 1/b - b*(r - 1/b)^2 before rounding. Beside a midpoint |r - 1/b| is u/2 plus the gap, and
// the error stays below the gap for every b but 2 - 2u, whose mantissa is all ones. There the step keeps r, which
// must be right already. It is, since the estimate is at least 1/2: with its low word of 1 it is either the answer
// itself, or so far above that the cubic step overshoots by more than its rounding errors, and rounds up.
//
// Quotient. r has a relative error e < b*u/2, so a*r is within a*u/2 of a/b. Beside a midpoint, q is therefore one of
// the two doubles around it (but for a > 2 - 8u with b > a: three pairs, which the tests try). Then a - b*q is exact,
// and the last step errs by e*|q - a/b|, which is about b*u^2/4, or b*u^2/2 above 1, and always below the gap.
//
// Range. Scaling changes nothing if r and q are normal and a - b*q cannot underflow, which holds when a and q are at
// least 2^-969 and b and q are below 2^1017. A b that is zero, subnormal or not finite makes q a NaN, as does an
// overflow. A b whose reciprocal is subnormal leaves r below 2^-1021. The high word of 2^-969 is 0x03600000.

// What the guesses of one attempt have seen. Sizes gather in floats, which is cheaper than testing each.
struct Doubt {
  // The least numerator or quotient, zero numerators aside; a NaN or zero if one was a NaN.
  f32 least = 1;
  // Finite while every divisor and quotient is below 2^1017.
  f32 total = 0;
};

INLINE bool raised(const Doubt& doubt) {
  const f32 least_allowed = __int_as_float(0x03600000), infinity = __int_as_float(0x7f800000);
  return !(doubt.least >= least_allowed) | !(doubt.total < infinity);
}

INLINE void note_size(f32 size, Doubt& doubt) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(doubt.least) : "f"(size));
#else
  doubt.least = size == size ? fminf(doubt.least, size) : 0;
#endif
}

#ifdef __CUDACC__
// Reads and writes high words only, and flushes subnormals.
INLINE f64 estimate_reciprocal(f64 b) {
  f64 estimate;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(b));
  return estimate;
}
#endif

INLINE f64 unchecked_reciprocal(f64 b) {
  f64 r = __hiloint2double(__double2hiint(estimate_reciprocal(b)), 1);
  const f64 e = fma(-b, r, 1.0);
  r = fma(r, fma(e, e, e), r);
  return fma(r, fma(-b, r, 1.0), r);
}

INLINE f64 reciprocal(f64 b, Doubt& doubt) {
  const f64 r = unchecked_reciprocal(b);
  note_size(high_size(r), doubt);
  return r;
}

// For 2^-969 <= |a| < 2^52, where a bad b always shows in the quotient.
INLINE f64 quotient_of_moderate(f64 a, f64 b, f64 r, Doubt& doubt) {
  f64 q = a * r;
  q = fma(fma(-b, q, a), r, q);
  note_size(high_size(q), doubt);
  return q;
}

// r is the correctly rounded 1/b, or a NaN.
INLINE f64 quotient(f64 a, f64 b, f64 r, Doubt& doubt) {
  const f64 first = a * r, q = fma(fma(-b, first, a), r, first);
  doubt.total = fmaf(high_size(b), high_size(first), doubt.total);
  const f32 size = fminf(high_size(a), high_size(first));
  const u32 size_bits = ((u32)__double2hiint(a) & 0x7fffffff) | (u32)__double2loint(a);
#if __CUDA_ARCH__ >= 800
  // Written in C++ this would take a selection as well.
  asm("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p min.NaN.f32 %0, %0, %2; }"
      : "+f"(doubt.least) : "r"(size_bits), "f"(size));
#else
  if (size_bits != 0) note_size(size, doubt);
#endif
  // The last step can lose the sign of a zero.
  return copysign(q, first);
}
