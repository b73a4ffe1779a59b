// Division and square root without branches. Each gives the correctly rounded result, or else raises a doubt.
//
// The arguments below scale a and b into [1, 2) and write u for 2^-53. They need this much of the hardware: its
// estimates are good to 2^-18.5, and the reciprocal of a power of two is exact.
//
// Scaling changes nothing while the result is normal and its residual cannot underflow. That holds when a, x and the
// quotient are at least 2^-969, and b, x and the quotient are below 2^1017.

// What the guesses of one attempt have seen. Sizes gather in floats, which is cheaper than testing each.
struct Doubt {
  // The least numerator, quotient or square, zeros aside; a NaN or zero if one was a NaN.
  f32 least = 1;
  // Finite while every divisor, quotient and watched value is below 2^1017.
  f32 total = 0;
};

// The high word of 2^-969.
#define LEAST_ALLOWED __int_as_float(0x03600000)

INLINE bool raised(const Doubt& doubt) {
  return !(doubt.least >= LEAST_ALLOWED) | !(doubt.total < __int_as_float(0x7f800000));
}

INLINE void note_size(f32 size, Doubt& doubt) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(doubt.least) : "f"(size));
#else
  doubt.least = size == size ? fminf(doubt.least, size) : 0;
#endif
}

INLINE void note_size_unless_zero(f32 size, f64 x, Doubt& doubt) {
  const u32 bits = ((u32)__double2hiint(x) & 0x7fffffff) | (u32)__double2loint(x);
#if __CUDA_ARCH__ >= 800
  // Written in C++, this would always take a selection as well.
  asm("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p min.NaN.f32 %0, %0, %2; }" : "+f"(doubt.least) : "r"(bits), "f"(size));
#else
  if (bits != 0) note_size(size, doubt);
#endif
}

#ifdef __CUDACC__
// These read and write high words only, and flush subnormals.
INLINE f64 estimate_reciprocal(f64 b) {
  asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(b));
  return b;
}

INLINE f64 estimate_reciprocal_root(f64 x) {
  asm("rsqrt.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
}
#endif

// The hard divisors are those just below 2. Rounding the high word up starts all within 2^-20 of it from 1/2 + u,
// whatever the hardware; and for the hardest, 2 - 2u with its mantissa of all ones, that is the answer, which
// Newton's steps keep but could not reach.
//
// A b that is zero, not finite, or too small for an estimate gives a NaN. One that is too large gives a subnormal.
INLINE f64 rough_reciprocal(f64 b) {
  const f64 above = __hiloint2double((i32)((u32)__double2hiint(b) + 1), 0);
  return __hiloint2double(__double2hiint(estimate_reciprocal(above)), 1);
}

INLINE f64 newton_step(f64 b, f64 r) { return fma(r, fma(-b, r, 1.0), r); }

// The cubic step leaves r within 0.7 ulp of 1/b. Then 1 - b*r is exact, and Newton's step errs by b*(r - 1/b)^2
// before it rounds. The gap from 1/b to a midpoint m between doubles is at least u^2/b, since 1 - b*m is a nonzero
// multiple of u^2. Beside a midpoint |r - 1/b| is u/2 plus the gap, so the error is below the gap unless b is 2 - 2u.
INLINE f64 rounded_reciprocal(f64 b) {
  const f64 r = rough_reciprocal(b), e = fma(-b, r, 1.0);
  return newton_step(b, fma(r, fma(e, e, e), r));
}

// One operation shorter, and not always correctly rounded: its relative error is below b*u/2 + d, where d is the
// fourth power of the first error. With b = 2 - t, d is below u*t/2: because t > 2^-20 and d < 2^-74, or else because
// the first error is at most t/2.
INLINE f64 close_reciprocal(f64 b) { return newton_step(b, newton_step(b, rough_reciprocal(b))); }

INLINE f64 reciprocal(f64 b, Doubt& doubt) {
  const f64 r = rounded_reciprocal(b);
  note_size(high_size(r), doubt);
  return r;
}

// For a float, one step from the hardware's estimate rounds correctly, as checked for every operand on an H200.
// A b that is zero, subnormal or not finite gives a NaN, and one that is too large gives zero.
INLINE f32 reciprocal(f32 b, Doubt& doubt) {
#ifdef __CUDACC__
  f32 r;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(b));
  r = fmaf(r, fmaf(-b, r, 1.0f), r);
#else
  const f32 r = fabsf(b) < 0x1p-126f ? NAN : 1 / b;
#endif
  note_size(fabsf(r), doubt);
  return r;
}

// a/b from a*r, where r is close to 1/b as above, so that its relative error e is below 2u/b.
//
// The gap from a/b to a midpoint m is at least ulp*u/b, since a - b*m is a nonzero multiple of ulp*u. Before rounding,
// a*r is less than an ulp from a/b, so beside a midpoint `first` is one of the two doubles around it. Then the residual
// is exact, and the sum errs by e*ulp/2 before it rounds, which is below the gap. Terms of higher order upset this only
// when a and b are both among the last seven doubles below 2, and the tests try all those pairs.
INLINE f64 corrected(f64 first, f64 a, f64 b, f64 r) { return fma(fma(-b, first, a), r, first); }

// For 2^-969 <= |a| < 2^52, where a bad b always shows in the quotient.
INLINE f64 quotient_of_moderate(f64 a, f64 b, f64 r, Doubt& doubt) {
  const f64 q = corrected(a * r, a, b, r);
  note_size(high_size(q), doubt);
  return q;
}

INLINE f64 quotient(f64 a, f64 b, f64 r, Doubt& doubt) {
  const f64 first = a * r;
  doubt.total = fmaf(high_size(b), high_size(first), doubt.total);
  note_size_unless_zero(fminf(high_size(a), high_size(first)), a, doubt);
  // The correction can lose the sign of a zero.
  return copysign(corrected(first, a, b, r), first);
}

// Scale x into [1, 4). A cubic step leaves y with a relative error below 1.7u, so `first` is within 4.4u of the root,
// and the sum errs by less than 22u^2 before it rounds. The gap to a midpoint m is |x - m^2|/4 or more, so only an x
// within 88u^2 of some m^2 could round wrongly. There are a few dozen, and the tests try each with every estimate.
INLINE f64 square_root(f64 x, Doubt& doubt) {
  const f32 high = __int_as_float(__double2hiint(x));
  note_size_unless_zero(high, x, doubt);
  // The bound keeps y finite for a zero, which then comes through with its sign.
  const f64 rough = estimate_reciprocal_root(__hiloint2double(__float_as_int(fmaxf(high, LEAST_ALLOWED)), 0));
  const f64 e = fma(-x, rough * rough, 1.0), y = fma(fma(e, 0.375, 0.5), rough * e, rough);
  const f64 first = x * y, half_y = __hiloint2double((i32)((u32)__double2hiint(y) - (1 << 20)), __double2loint(y));
  return fma(fma(-first, first, x), half_y, first);
}

// x*0 + 0, which is how kernels look for infinities and NaNs.
INLINE f64 zero_if_finite(f64 x, Doubt& doubt) {
  doubt.total = fmaf(high_size(x), 0, doubt.total);
  return 0;
}
