/* Scalars, and every vector operation that the instruction set has not defined. */

#define OPERATOR_LESS <
#define OPERATOR_LESS_EQUAL <=
#define OPERATOR_EQUAL ==
#define OPERATOR_NOT_EQUAL !=
#define LIBRARY_ROUND(suffix) __builtin_rint##suffix
#define LIBRARY_FLOOR(suffix) __builtin_floor##suffix
#define LIBRARY_CEILING(suffix) __builtin_ceil##suffix
#define LIBRARY_TRUNCATE(suffix) __builtin_trunc##suffix

#define compare_f64(how, a, b) ((a) OPERATOR_##how (b))
#define compare_f32(how, a, b) ((a) OPERATOR_##how (b))
#define compare_u64(how, a, b) ((s64)(a) OPERATOR_##how (s64)(b))
#define compare_u32(how, a, b) ((s32)(a) OPERATOR_##how (s32)(b))
#define whole_f64(how, a) LIBRARY_##how()(a)
#define whole_f32(how, a) LIBRARY_##how(f)(a)
#define sqrt_f64 __builtin_sqrt
#define sqrt_f32 __builtin_sqrtf
#define abs_f64 __builtin_fabs
#define abs_f32 __builtin_fabsf

/* GCC moves a negation into an fma that it can see, which gives an exact zero the wrong sign. */
#if defined(__x86_64__)
#define FLOAT_REGISTER "+x"
#elif defined(__aarch64__)
#define FLOAT_REGISTER "+w"
#else
#define FLOAT_REGISTER "+m"
#endif
#define FMA(type, builtin)                            \
  INLINE type fma_##type(type a, type b, type c) {    \
    type result = builtin(a, b, c);                   \
    __asm__("" : FLOAT_REGISTER(result));             \
    return result;                                    \
  }
FMA(f64, __builtin_fma)
FMA(f32, __builtin_fmaf)

#if LANES == 2
#define LANE_NUMBERS ((vu64){0, 1})
#define any(m) (((m)[0] | (m)[1]) != 0)
#define all(m) (((m)[0] & (m)[1]) != 0)
#define select_vf64(m, a, b) ((vf64)(((m) & (vs64)(a)) | (~(m) & (vs64)(b))))
#endif

#ifndef AVX512
#define ALL (~(vbit){0})
#define holds(m, lane) ((m)[lane] != 0)
#define splat_bit(x) splat(vbit, -(s64)(x))
#define narrow(m) __builtin_convertvector(m, vs32)
#define compare_vf64(how, a, b) ((vbit)((a) OPERATOR_##how (b)))
#define compare_vf32(how, a, b) __builtin_convertvector((a) OPERATOR_##how (b), vbit)
#define compare_vu64(how, a, b) ((vbit)((vs64)(a) OPERATOR_##how (vs64)(b)))
#define compare_vu32(how, a, b) __builtin_convertvector((vs32)(a) OPERATOR_##how (vs32)(b), vbit)
#define compare_where_vf64(m, how, a, b) ((m) & compare_vf64(how, a, b))
#define compare_where_vu64(m, how, a, b) ((m) & compare_vu64(how, a, b))
#define select_vf32(m, a, b) ((vf32)((narrow(m) & (vs32)(a)) | (~narrow(m) & (vs32)(b))))
#endif

#define select_vu64(m, a, b) ((vu64)select_vf64(m, (vf64)(a), (vf64)(b)))
#define select_vu32(m, a, b) ((vu32)select_vf32(m, (vf32)(a), (vf32)(b)))
#define select_vbit(m, a, b) (((m) & (a)) | (~(m) & (b)))
#define abs_vf64(a) ((vf64)((vu64)(a) & 0x7fffffffffffffffull))
#define abs_vf32(a) ((vf32)((vu32)(a) & 0x7fffffffu))

#ifndef fma_vf64
#define fma_vf64(a, b, c) ((vf64){fma_f64((a)[0], (b)[0], (c)[0]), fma_f64((a)[1], (b)[1], (c)[1])})
#define fma_vf32(a, b, c) ((vf32){fma_f32((a)[0], (b)[0], (c)[0]), fma_f32((a)[1], (b)[1], (c)[1])})
#define sqrt_vf64(a) ((vf64){sqrt_f64((a)[0]), sqrt_f64((a)[1])})
#define sqrt_vf32(a) ((vf32){sqrt_f32((a)[0]), sqrt_f32((a)[1])})
#define whole_vf64(how, a) ((vf64){whole_f64(how, (a)[0]), whole_f64(how, (a)[1])})
#define whole_vf32(how, a) ((vf32){whole_f32(how, (a)[0]), whole_f32(how, (a)[1])})
#endif

#ifndef min_vf64
#define min_vf64(a, b) select_vf64(compare_vf64(LESS, a, b), a, b)
#define max_vf64(a, b) select_vf64(compare_vf64(LESS, b, a), a, b)
#endif

/* Integer division. A double divides numbers below 2^52 exactly, and far faster than one lane at a time. */
#define DIVIDE(bits)                                                                      \
  INLINE u##bits divide_u##bits(u##bits a, u##bits b) {                                   \
    return b == 0 ? 0 : (s##bits)b == -1 ? -a : (u##bits)((s##bits)a / (s##bits)b);       \
  }
DIVIDE(64)
DIVIDE(32)

OUTLINE vu64 divide_vu64(vu64 a, vu64 b) {
  if (!any(compare_vu64(NOT_EQUAL, (a | (b - 1)) >> 52, (vu64){0}))) {
    vf64 quotient = __builtin_convertvector((vs64)a, vf64) / __builtin_convertvector((vs64)b, vf64);
    return (vu64)__builtin_convertvector(quotient, vs64);
  }
  EACH_LANE a[lane] = divide_u64(a[lane], b[lane]);
  return a;
}
#define widen(a) ((vu64)__builtin_convertvector((vs32)(a), vs64))
#define divide_vu32(a, b) __builtin_convertvector(divide_vu64(widen(a), widen(b)), vu32)

/* Memory. Lanes outside the mask touch nothing. */
#define BY_LANE(bits)                                                                     \
  typedef vf##bits unaligned##bits __attribute__((aligned(bits / 8)));                    \
  OUTLINE vf##bits load_lanes##bits(const void *p, vu64 i, vbit m) {                      \
    vu##bits x = {0};                                                                     \
    EACH_LANE if (holds(m, lane)) x[lane] = ((const u##bits *)p)[(s64)i[lane]];           \
    return (vf##bits)x;                                                                   \
  }                                                                                       \
  OUTLINE void scatter##bits(void *p, vu64 i, vf##bits x, vbit m) {                       \
    EACH_LANE if (holds(m, lane)) ((u##bits *)p)[(s64)i[lane]] = ((vu##bits)x)[lane];     \
  }
BY_LANE(64)
BY_LANE(32)

/* The first lane's index need not be in range when that lane is inactive, so this is not pointer arithmetic. */
#define element(p, i) ((void *)((__UINTPTR_TYPE__)(p) + (__UINTPTR_TYPE__)(i) * sizeof *(p)))
#ifndef PREFETCH_LOCALITY
#define PREFETCH_LOCALITY 3
#endif
#define prefetch(p, i) __builtin_prefetch(element(p, (i) + 16), 0, PREFETCH_LOCALITY)
#define consecutive(first) (LANE_NUMBERS + (first))

#ifndef load64
#define load64(p, m) (UNLIKELY(!all(m)) ? load_lanes64(p, LANE_NUMBERS, m) : (vf64) * (unaligned64 *)(p))
#define load32(p, m) (UNLIKELY(!all(m)) ? load_lanes32(p, LANE_NUMBERS, m) : (vf32) * (unaligned32 *)(p))
#define gather64(p, i, m) \
  (UNLIKELY(!all(m)) ? load_lanes64(p, i, m) : (vf64){((f64 *)(p))[(i)[0]], ((f64 *)(p))[(i)[1]]})
#define gather32(p, i, m) \
  (UNLIKELY(!all(m)) ? load_lanes32(p, i, m) : (vf32){((f32 *)(p))[(i)[0]], ((f32 *)(p))[(i)[1]]})
#define lookup16(table, i) gather64(table, (i) & 15, ALL)
#endif

/* AVX2 has masked stores, but they are very slow on some processors. */
#ifndef store64
#define store64(p, x, m) (UNLIKELY(!all(m)) ? scatter64(p, LANE_NUMBERS, x, m) : (void)(*(unaligned64 *)(p) = x))
#define store32(p, x, m) (UNLIKELY(!all(m)) ? scatter32(p, LANE_NUMBERS, x, m) : (void)(*(unaligned32 *)(p) = x))
#endif

/* Atomics. Neighbouring lanes with one index are combined first, and an update that changes nothing is left out,
   so that threads seldom fight over a cache line. Group memory belongs to one thread and is not `shared`. */
#define COMBINE_add(bits, a, b) (s##bits)((u##bits)(a) + (u##bits)(b))
#define COMBINE_min(bits, a, b) ((a) < (b) ? (a) : (b))
#define COMBINE_max(bits, a, b) ((a) > (b) ? (a) : (b))
#define ATOMIC(op, bits)                                                                                      \
  OUTLINE void atomic_##op##bits(void *p, vu64 i, vu##bits x, vbit m, bit shared) {                           \
    EACH_LANE if (holds(m, lane)) {                                                                           \
      s##bits *target = (s##bits *)p + i[lane], update = x[lane], old, new;                                   \
      for (; lane + 1 < LANES && holds(m, lane + 1) && i[lane + 1] == i[lane]; lane++)                        \
        update = COMBINE_##op(bits, update, (s##bits)x[lane + 1]);                                            \
      old = __atomic_load_n(target, __ATOMIC_RELAXED);                                                        \
      do new = COMBINE_##op(bits, old, update);                                                               \
      while (shared && new != old &&                                                                          \
             !__atomic_compare_exchange_n(target, &old, new, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED));         \
      if (!shared) *target = new;                                                                             \
    }                                                                                                         \
  }
ATOMIC(add, 64)
ATOMIC(add, 32)
ATOMIC(min, 64)
ATOMIC(min, 32)
ATOMIC(max, 64)
ATOMIC(max, 32)

