// Adds floats with atomics, whose order differs from run to run. With an argument it prints the sums; without, they
// are scratch, and only a count is read back.
#include "common.h"

constexpr int SUMS = 64, BLOCKS = 512;

__global__ void accumulate(long *count, float *sums) {
    atomicAdd(&sums[threadIdx.x], 1.0f / (1 + (blockIdx.x * 7919 + threadIdx.x) % 1000));
    if (blockIdx.x == 0 && threadIdx.x == 0) *count += 1;
}

int main(int argument_count, char **) {
    long *count = to_device(std::vector<long>(1));
    float *sums = to_device(std::vector<float>(SUMS));
    for (int round = 0; round < 8; round++) {
        for (int step = 0; step < 4; step++) accumulate<<<BLOCKS, SUMS>>>(count, sums);
        if (round == 4) halfway();
        std::printf("%ld launches\n", to_host(count, 1)[0]);
        if (argument_count > 1) std::printf("the first sum is about %.0f\n", to_host(sums, SUMS)[0]);
    }
}
