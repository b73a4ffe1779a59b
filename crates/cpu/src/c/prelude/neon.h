/* NEON, by instruction, because <arm_neon.h> is slow to read. */

#ifdef NEON
#define INSTRUCTIONS(type, shape)                                                           \
  INLINE type fmla_##type(type a, type b, type c) {                                         \
    __asm__("fmla %0." shape ", %1." shape ", %2." shape : "+w"(c) : "w"(a), "w"(b));       \
    return c;                                                                               \
  }                                                                                         \
  UNARY(fsqrt, "fsqrt", type, shape)                                                        \
  UNARY(ROUND, "frintn", type, shape)                                                       \
  UNARY(FLOOR, "frintm", type, shape)                                                       \
  UNARY(CEILING, "frintp", type, shape)                                                     \
  UNARY(TRUNCATE, "frintz", type, shape)
#define UNARY(name, instruction, type, shape)                                               \
  INLINE type name##_##type(type a) {                                                       \
    type result;                                                                            \
    __asm__(instruction " %0." shape ", %1." shape : "=w"(result) : "w"(a));                \
    return result;                                                                          \
  }
INSTRUCTIONS(vf64, "2d")
INSTRUCTIONS(vf32, "2s")
#define fma_vf64 fmla_vf64
#define fma_vf32 fmla_vf32
#define sqrt_vf64 fsqrt_vf64
#define sqrt_vf32 fsqrt_vf32
#define whole_vf64(how, a) how##_vf64(a)
#define whole_vf32(how, a) how##_vf32(a)
#endif

