/* Neighbouring elements at each lane's address, as one vector for each element. */

INLINE u64 first_active(vu64 x, vbit m) {
  EACH_LANE if (holds(m, lane)) return x[lane];
  return 0;
}

/* Lanes outside the mask take the address of one inside, so that all can load. */
INLINE vu64 addresses(const void *p, vu64 i, vbit m) {
  if (UNLIKELY(any(~m))) i = select_vu64(m, i, splat(vu64, first_active(i, m)));
  return (i << 3) + (u64)p;
}

typedef f64 pair __attribute__((vector_size(16), aligned(8)));
typedef f64 quad __attribute__((vector_size(32), aligned(8)));
#define AT(type, lane) (*(const type *)(at[lane] + 8 * offset))

#if defined(AVX512) || defined(AVX2)
#define SHUFFLE(instruction, result, a, b) __asm__(instruction " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b))

INLINE void transpose2(vf64 *x, vu64 at, s64 offset) {
  vf64 rows[2];
#ifdef AVX512
#define PAIRS(k)                                                                                     \
  __asm__("vmovupd %1, %x0; vinsertf64x2 $1, %2, %t0, %t0; vinsertf64x2 $2, %3, %0, %0;"             \
          "vinsertf64x2 $3, %4, %0, %0"                                                              \
          : "=v"(rows[k]) : "m"(AT(pair, k)), "m"(AT(pair, k + 2)), "m"(AT(pair, k + 4)), "m"(AT(pair, k + 6)))
#else
#define PAIRS(k) \
  __asm__("vmovupd %1, %x0; vinsertf128 $1, %2, %0, %0" : "=x"(rows[k]) : "m"(AT(pair, k)), "m"(AT(pair, k + 2)))
#endif
  PAIRS(0);
  PAIRS(1);
  SHUFFLE("vunpcklpd", x[0], rows[0], rows[1]);
  SHUFFLE("vunpckhpd", x[1], rows[0], rows[1]);
}
#else
INLINE void transpose2(vf64 *x, vu64 at, s64 offset) {
  pair first = AT(pair, 0), second = AT(pair, 1);
  x[0] = (vf64){first[0], second[0]};
  x[1] = (vf64){first[1], second[1]};
}
#endif

INLINE void transpose4(vf64 *x, vu64 at, s64 offset) {
#ifdef AVX512
#define QUADS(result, k) \
  __asm__("vmovupd %1, %t0; vinsertf64x4 $1, %2, %0, %0" : "=v"(result) : "m"(AT(quad, k)), "m"(AT(quad, k + 2)))
  vf64 a, b, c, d, even_low, odd_low, even_high, odd_high;
  QUADS(a, 0);
  QUADS(b, 1);
  QUADS(c, 4);
  QUADS(d, 5);
  SHUFFLE("vunpcklpd", even_low, a, b);
  SHUFFLE("vunpckhpd", odd_low, a, b);
  SHUFFLE("vunpcklpd", even_high, c, d);
  SHUFFLE("vunpckhpd", odd_high, c, d);
  SHUFFLE("vshuff64x2 $0x88,", x[0], even_low, even_high);
  SHUFFLE("vshuff64x2 $0x88,", x[1], odd_low, odd_high);
  SHUFFLE("vshuff64x2 $0xdd,", x[2], even_low, even_high);
  SHUFFLE("vshuff64x2 $0xdd,", x[3], odd_low, odd_high);
#else
  transpose2(x, at, offset);
  transpose2(x + 2, at, offset + 2);
#endif
}
