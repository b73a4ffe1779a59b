/* Types. Integers are unsigned, so that they wrap, and are cast where the sign matters. */

#if defined(PORTABLE)
#define LANES 2
#elif defined(__AVX512F__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define AVX512
#define LANES 8
#elif defined(__AVX2__) && defined(__FMA__)
#define AVX2
#define LANES 4
#elif defined(__aarch64__)
#define NEON
#define LANES 2
#else
#define LANES 2
#endif

#if __FLT_EVAL_METHOD__ == 1 || __FLT_EVAL_METHOD__ == 2 || defined(__FAST_MATH__)
#error "arithmetic must round to the width of its type"
#endif

#define INLINE static inline __attribute__((always_inline, unused))
#define OUTLINE static __attribute__((noinline, unused))
#define EACH_LANE for (int lane = 0; lane < LANES; lane++)
#define UNLIKELY(condition) __builtin_expect(condition, 0)

#define TYPE(name, type) \
  typedef type name;     \
  typedef type v##name __attribute__((vector_size(LANES * sizeof(type))));
TYPE(f64, double)
TYPE(f32, float)
TYPE(u64, unsigned long long)
TYPE(u32, unsigned)
TYPE(s64, long long)
TYPE(s32, int)

typedef int bit;
#ifdef AVX512
typedef unsigned char vbit;
#else
typedef vs64 vbit;
#endif

typedef union { u64 u64; u32 u32; f64 f64; f32 f32; bit bit; } word;
typedef struct { void *const *buffers; const word *arguments, *parameters; } launch;

/* Subtracting zero keeps every value, a negative zero too. */
#define splat(type, x) ((x) - (type){0})

/* The compiler forgets what it knew of the constants K, the parameters P and memory. So it neither folds constants,
   which some versions do wrongly for zeros, nor keeps hundreds of them in spilled vectors. */
#define FORGET __asm__ volatile("" : "+r"(K), "+r"(P) : : "memory")

#define BEGIN_FUNCTION       \
  const word *K = constants; \
  __asm__("" : "+r"(K))

#define BEGIN_KERNEL                                       \
  BEGIN_FUNCTION;                                          \
  void *const *const B = launch->buffers;                  \
  const word *A = launch->arguments, *P = launch->parameters

