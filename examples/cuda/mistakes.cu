// Makes mistakes, prints what CUDA says to each, and ends with status 7. With an argument, it also asks for managed
// memory, and resets the device at the end.
#include "common.h"

__global__ void store(long *place) { *place = 1; }

#define SHOW(call) std::printf(#call ": %s\n", cudaGetErrorName(call))

int main(int argument_count, char **) {
    long *word = to_device(std::vector<long>(1)), *other, host[2];
    SHOW(cudaMalloc(&other, 1ul << 50));
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaSetDevice(99));
    SHOW(cudaFree(host));
    SHOW(cudaMemcpy(host, word, 1 << 30, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpyToSymbol(host, host, 8));
    store<<<1, 2048>>>(word);
    SHOW(cudaGetLastError());
    store<<<0, 1>>>(word);
    SHOW(cudaGetLastError());
    store<<<1, 1, 1 << 20>>>(word);
    SHOW(cudaGetLastError());
    if (argument_count > 1) SHOW(cudaMallocManaged(&other, 8));
    SHOW(cudaDeviceSynchronize());
    store<<<1, 1>>>(nullptr);
    std::printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
    SHOW(cudaMalloc(&other, 8));
    SHOW(cudaGetLastError());
    if (argument_count > 1) {
        SHOW(cudaDeviceReset());
        store<<<1, 1>>>(to_device(std::vector<long>(1)));
        SHOW(cudaDeviceSynchronize());
    }
    return 7;
}
