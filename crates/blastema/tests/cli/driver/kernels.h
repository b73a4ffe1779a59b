// Lets a host compiler build the kernels of a CUDA source, for driver.cpp to run.
#pragma once
#include <cuda_runtime.h>

#undef __shared__
#define __shared__ static

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;
void __syncthreads();

inline void atomicAdd(float *sum, float term) { *sum += term; }
