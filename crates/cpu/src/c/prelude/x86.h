/* AVX-512 and AVX2. GCC takes longer to read <immintrin.h> than to compile a small kernel, so it gets its builtins,
   which are stable. Clang's are not, so it gets the header. */

#if defined(AVX512) || defined(AVX2)
#ifdef __clang__
#include <immintrin.h>
#define X86(gcc, clang) clang
#else
#define X86(gcc, clang) __builtin_ia32_##gcc
#endif

enum { LESS = 0x11, LESS_EQUAL = 0x12, EQUAL = 0, NOT_EQUAL = 4 };
enum { ROUND = 8, FLOOR, CEILING, TRUNCATE };
#define CURRENT_ROUNDING 4
#define INTEGER_LESS 1
#define INTEGER_LESS_EQUAL 2
#define INTEGER_EQUAL 0
#define INTEGER_NOT_EQUAL 4
#endif

#ifdef AVX512
#define LANE_NUMBERS ((vu64){0, 1, 2, 3, 4, 5, 6, 7})
#define ALL ((vbit)255)
#define any(m) ((vbit)(m) != 0)
#define holds(m, lane) ((m) >> (lane) & 1)
#define splat_bit(x) ((vbit)-(x))

#define compare_where_vf64(m, how, a, b) \
  X86(cmppd512_mask(a, b, how, m, CURRENT_ROUNDING), _mm512_mask_cmp_pd_mask(m, a, b, how))
#define compare_where_vu64(m, how, a, b) \
  X86(cmpq512_mask((vs64)(a), (vs64)(b), INTEGER_##how, m), _mm512_mask_cmp_epi64_mask(m, a, b, INTEGER_##how))
#define compare_vf64(how, a, b) compare_where_vf64(ALL, how, a, b)
#define compare_vu64(how, a, b) compare_where_vu64(ALL, how, a, b)
#define compare_vf32(how, a, b) X86(cmpps256_mask(a, b, how, ALL), _mm256_cmp_ps_mask(a, b, how))
#define compare_vu32(how, a, b) \
  X86(cmpd256_mask((vs32)(a), (vs32)(b), INTEGER_##how, ALL), _mm256_cmp_epi32_mask(a, b, INTEGER_##how))
#define select_vf64(m, a, b) X86(blendmpd_512_mask(b, a, m), _mm512_mask_blend_pd(m, b, a))
#define select_vf32(m, a, b) X86(blendmps_256_mask(b, a, m), _mm256_mask_blend_ps(m, b, a))

#define fma_vf64(a, b, c) X86(vfmaddpd512_mask(a, b, c, ALL, CURRENT_ROUNDING), _mm512_fmadd_pd(a, b, c))
#define fma_vf32(a, b, c) X86(vfmaddps256(a, b, c), _mm256_fmadd_ps(a, b, c))
#define sqrt_vf64(a) X86(sqrtpd512_mask(a, (vf64){0}, ALL, CURRENT_ROUNDING), _mm512_sqrt_pd(a))
#define sqrt_vf32(a) X86(sqrtps256(a), _mm256_sqrt_ps(a))
#define whole_vf64(how, a) \
  X86(rndscalepd_mask(a, how, (vf64){0}, ALL, CURRENT_ROUNDING), _mm512_roundscale_pd(a, how))
#define whole_vf32(how, a) X86(roundps256(a, how), _mm256_round_ps(a, how))
#define min_vf64(a, b) X86(minpd512_mask(a, b, (vf64){0}, ALL, CURRENT_ROUNDING), _mm512_min_pd(a, b))
#define max_vf64(a, b) X86(maxpd512_mask(a, b, (vf64){0}, ALL, CURRENT_ROUNDING), _mm512_max_pd(a, b))

#define load64(p, m) X86(loadupd512_mask((f64 *)(p), (vf64){0}, m), _mm512_maskz_loadu_pd(m, p))
#define load32(p, m) X86(loadups256_mask((f32 *)(p), (vf32){0}, m), _mm256_maskz_loadu_ps(m, p))
#define store64(p, x, m) X86(storeupd512_mask((f64 *)(p), x, m), _mm512_mask_storeu_pd(p, m, x))
#define store32(p, x, m) X86(storeups256_mask((f32 *)(p), x, m), _mm256_mask_storeu_ps(p, m, x))
#define gather64(p, i, m) \
  X86(gatherdiv8df((vf64){0}, p, (vs64)(i), m, 8), _mm512_mask_i64gather_pd((vf64){0}, m, i, p, 8))
#define gather32(p, i, m) \
  X86(gatherdiv16sf((vf32){0}, p, (vs64)(i), m, 4), _mm512_mask_i64gather_ps((vf32){0}, m, i, p, 4))
#define lookup16(table, i)                                                                       \
  X86(vpermt2varpd512_mask((vs64)(i), ((const vf64 *)(table))[0], ((const vf64 *)(table))[1], ALL), \
      _mm512_permutex2var_pd(((const vf64 *)(table))[0], i, ((const vf64 *)(table))[1]))
#endif

#ifdef AVX2
#define LANE_NUMBERS ((vu64){0, 1, 2, 3})
#define signs(m) X86(movmskpd256((vf64)(m)), _mm256_movemask_pd((vf64)(m)))
#define any(m) (signs(m) != 0)
#define all(m) (signs(m) == 15)

/* GCC would test the signs of the mask again before its builtin. */
INLINE vf64 blend(vbit m, vf64 a, vf64 b) {
  vf64 result;
  __asm__("vblendvpd %3, %2, %1, %0" : "=x"(result) : "x"(b), "x"(a), "x"(m));
  return result;
}
#define select_vf64 blend

#define fma_vf64(a, b, c) X86(vfmaddpd256(a, b, c), _mm256_fmadd_pd(a, b, c))
#define fma_vf32(a, b, c) X86(vfmaddps(a, b, c), _mm_fmadd_ps(a, b, c))
#define sqrt_vf64(a) X86(sqrtpd256(a), _mm256_sqrt_pd(a))
#define sqrt_vf32(a) X86(sqrtps(a), _mm_sqrt_ps(a))
#define whole_vf64(how, a) X86(roundpd256(a, how), _mm256_round_pd(a, how))
#define whole_vf32(how, a) X86(roundps(a, how), _mm_round_ps(a, how))
#define min_vf64(a, b) X86(minpd256(a, b), _mm256_min_pd(a, b))
#define max_vf64(a, b) X86(maxpd256(a, b), _mm256_max_pd(a, b))

#define load64(p, m) X86(maskloadpd256((vf64 *)(p), m), _mm256_maskload_pd((f64 *)(p), m))
#define load32(p, m) X86(maskloadps((vf32 *)(p), narrow(m)), _mm_maskload_ps((f32 *)(p), narrow(m)))
#define gather64(p, i, m)                                           \
  X86(gatherdiv4df((vf64){0}, (f64 *)(p), (vs64)(i), (vf64)(m), 8), \
      _mm256_mask_i64gather_pd((vf64){0}, (f64 *)(p), i, (vf64)(m), 8))
#define gather32(p, i, m)                                                      \
  X86(gatherdiv4sf256((vf32){0}, (f32 *)(p), (vs64)(i), (vf32)narrow(m), 4), \
      _mm256_mask_i64gather_ps((vf32){0}, (f32 *)(p), i, (vf32)narrow(m), 4))

/* AVX2 permutes eight floats but only four doubles, so the entries' low and high words are looked up apart. That is
   quicker than a gather or four loads. The compiler takes the table apart when it compiles. */
typedef f32 eight_floats __attribute__((vector_size(32)));
typedef s32 eight_words __attribute__((vector_size(32)));
INLINE eight_floats permute_words(const u64 *t, int s, eight_words i) {
  eight_words words = {t[0] >> s, t[1] >> s, t[2] >> s, t[3] >> s, t[4] >> s, t[5] >> s, t[6] >> s, t[7] >> s};
  return X86(permvarsf256((eight_floats)words, i), _mm256_permutevar8x32_ps((eight_floats)words, i));
}
INLINE vf64 permute8(const u64 *table, eight_words i) {
  eight_floats low = permute_words(table, 0, i), high = permute_words(table, 32, i);
  return (vf64)X86(blendps256(low, high, 0xaa), _mm256_blend_ps(low, high, 0xaa));
}
INLINE vf64 permute16(const u64 *table, vu64 i) {
  eight_words twice = (eight_words)X86(pshufd256((eight_words)i, 0xa0), _mm256_shuffle_epi32(i, 0xa0));
  return blend((vbit)(i << 60), permute8(table + 8, twice), permute8(table, twice));
}
#define lookup16 permute16
#endif

