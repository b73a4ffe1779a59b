typedef int i32;
typedef long long i64;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define INLINE static __device__ __forceinline__
#define OUTLINE static __device__ __noinline__

template <int length> struct Words { u64 word[length]; };

INLINE bool as_bool(u64 bits) { return bits != 0; }
INLINE i32 as_i32(u64 bits) { return (i32)bits; }
INLINE i64 as_i64(u64 bits) { return (i64)bits; }
INLINE f32 as_f32(u64 bits) { return __int_as_float((i32)bits); }
INLINE f64 as_f64(u64 bits) { return __longlong_as_double((i64)bits); }

// The high word of a double, read as a float. Sizes keep their order, and from 2^1017 up, infinities and NaNs
// included, become an infinity or a NaN. Testing it leaves the FP64 pipe free.
INLINE f32 high_size(f64 x) { return fabsf(__int_as_float(__double2hiint(x))); }

// a + (b << (32 + shift)), which leaves the low word alone.
INLINE i64 add_to_high(i64 a, i64 b, int shift) {
  const f64 words = as_f64(a);
  const u32 high = (u32)__double2hiint(words) + ((u32)b << shift);
  return __double_as_longlong(__hiloint2double((i32)high, __double2loint(words)));
}

// An offset in bytes takes two instructions to add, and one in elements four.
template <class T> INLINE T& beside(T* element, u64 bytes) { return *(T*)((const char*)element + (i64)bytes); }

INLINE i64 lesser(i64 a, i64 b) { return a < b ? a : b; }
INLINE i32 divide(i32 a, i32 b) { return b == 0 ? 0 : b == -1 ? (i32)(0 - (u32)a) : a / b; }
INLINE i64 divide(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? (i64)(0 - (u64)a) : a / b; }
INLINE i32 modulo(i32 a, i32 b) { return b == 0 ? a : b == -1 ? 0 : a % b; }
INLINE i64 modulo(i64 a, i64 b) { return b == 0 ? a : b == -1 ? 0 : a % b; }
OUTLINE f64 cold_divide(f64 a, f64 b) { return __ddiv_rn(a, b); }

#ifdef __CUDACC__
extern __shared__ u64 group_memory[];
// Knowing this, the compiler loads neighbouring elements together.
#define ASSUME_ALIGNED(buffer) buffer = (decltype(buffer))__builtin_assume_aligned(buffer, 16)
#else
#define ASSUME_ALIGNED(buffer)
#endif

// The compiler cannot see through these. They keep it from holding on to addresses and partial results for the whole
// of a fast version, merely because later code computes them too.
#ifdef __CUDACC__
INLINE i64 item_afresh(u32 threads) {
  u32 block, thread;
  asm volatile("mov.u32 %0, %%ctaid.x; mov.u32 %1, %%tid.x;" : "=r"(block), "=r"(thread));
  return (i64)block * threads + thread;
}

INLINE f64 afresh(f64 x) {
  asm volatile("" : "+d"(x));
  return x;
}

// Nor can it do away with a branch that holds this.
INLINE void keep_branch() { asm volatile(""); }
#else
INLINE i64 item_afresh(u32 threads) { return (i64)blockIdx.x * threads + threadIdx.x; }
INLINE f64 afresh(f64 x) { return x; }
INLINE void keep_branch() {}
#endif
