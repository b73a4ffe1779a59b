// Enough of CUDA to run generated kernels as host C++. Blocks run one after another. A block's threads are fibres
// that take turns from barrier to barrier, so atomics need no locks and a missing barrier shows as a wrong result.

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __device__
#define __global__
#define __constant__
#define __shared__ static
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(threads, blocks)

static struct { unsigned x; } threadIdx, blockIdx;
static unsigned long long group_memory[8192];

template <class To, class From> static inline To cast_bits(From from) { return __builtin_bit_cast(To, from); }
static inline float __int_as_float(int bits) { return cast_bits<float>(bits); }
static inline float __fdiv_rn(float a, float b) { return a / b; }
static inline double __ddiv_rn(double a, double b) { return a / b; }
static inline int __float_as_int(float x) { return cast_bits<int>(x); }
static inline double __longlong_as_double(long long bits) { return cast_bits<double>(bits); }
static inline long long __double_as_longlong(double x) { return cast_bits<long long>(x); }
static inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
static inline int __double2loint(double x) { return __double_as_longlong(x); }
static inline double __hiloint2double(int high, int low) {
  return cast_bits<double>((unsigned long long)high << 32 | (unsigned)low);
}
static inline int __double2int_rz(double x) { return x > -0x1p31 - 1 && x < 0x1p31 ? (int)x : 0; }
static inline long long __double2ll_rz(double x) { return x >= -0x1p63 && x < 0x1p63 ? (long long)x : 0; }
static inline int __float2int_rz(float x) { return __double2int_rz(x); }
static inline long long __float2ll_rz(float x) { return __double2ll_rz(x); }

template <class T> static inline T __ldca(const T* source) { return *source; }
template <class T> static inline void atomicAdd(T* target, T x) { *target += x; }
template <class T> static inline void atomicMin(T* target, T x) { if (x < *target) *target = x; }
template <class T> static inline void atomicMax(T* target, T x) { if (x > *target) *target = x; }

// The hardware's estimates go from high word to high word and flush subnormals.
static inline double high_part(double x) { return __hiloint2double(__double2hiint(x), 0); }

static inline double perturbed(double x, int units) { return __hiloint2double(__double2hiint(x) + units, 0); }

// Tests may move it further.
static int root_estimate_error = ESTIMATE_ERROR;

static inline double estimate_reciprocal(double b) {
  const double size = fabs(high_part(b));
  if (size != size) return size;
  if (size < 0x1p-1022) return copysign(INFINITY, b);
  if (size > 0x1p1022) return copysign(0.0, b);
  const bool is_power_of_two = (__double2hiint(b) & 0xfffff) == 0;
  return copysign(perturbed(1 / size, is_power_of_two ? 0 : ESTIMATE_ERROR), b);
}

// For positive normal numbers.
static inline double estimate_reciprocal_root(double x) {
  return perturbed(1 / sqrt(high_part(x)), root_estimate_error);
}

namespace emulation {

const size_t STACK_BYTES = 1 << 20;

struct Fibre {
  ucontext_t context;
  char* stack;
  bool done;
};

static Fibre fibres[1024];
static ucontext_t scheduler;
static void (*entry)(void**);
static void** operands;

static void start() {
  entry(operands);
  fibres[threadIdx.x].done = true;
}

static void run_block(unsigned threads) {
  for (unsigned thread = 0; thread < threads; thread++) {
    Fibre& fibre = fibres[thread];
    if (!fibre.stack) {
      fibre.stack = (char*)malloc(STACK_BYTES);
      getcontext(&fibre.context);
    }
    fibre.context.uc_stack.ss_sp = fibre.stack;
    fibre.context.uc_stack.ss_size = STACK_BYTES;
    fibre.context.uc_link = &scheduler;
    fibre.done = false;
    makecontext(&fibre.context, start, 0);
  }
  // Barriers are the same for the whole block, so its threads all end in the same round.
  while (!fibres[0].done) {
    for (threadIdx.x = threads; threadIdx.x-- > 0;) swapcontext(&scheduler, &fibres[threadIdx.x].context);
  }
}

template <class... Operand, size_t... index>
static void call(void (*kernel)(Operand...), void** operands, std::index_sequence<index...>) {
  kernel(*(Operand*)operands[index]...);
}

template <class... Operand> static void call(void (*kernel)(Operand...), void** operands) {
  call(kernel, operands, std::index_sequence_for<Operand...>());
}

static void launch(void (*kernel)(void**), unsigned blocks, unsigned threads, void** given) {
  entry = kernel;
  operands = given;
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) run_block(threads);
  for (Fibre& fibre : fibres) free(std::exchange(fibre.stack, nullptr));
}

}

static void __syncthreads() { swapcontext(&emulation::fibres[threadIdx.x].context, &emulation::scheduler); }

#define LAUNCHER(name)                                                                                  \
  extern "C" void launch_##name(unsigned blocks, unsigned threads, void** operands) {                   \
    emulation::launch([](void** given) { emulation::call(of_##name::name, given); }, blocks, threads, operands); \
  }
