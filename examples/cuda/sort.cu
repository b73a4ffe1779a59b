// Sorts a million numbers with Thrust.
#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <algorithm>

#include "common.h"

__global__ void scramble(unsigned long long *keys) {
    keys[blockIdx.x * blockDim.x + threadIdx.x] *= 0x9e3779b97f4a7c15;
}

int main() {
    std::vector<unsigned long long> expected(1 << 20), sorted(expected.size());
    for (auto &key : expected) key = uniform() * 0x1p53;
    thrust::device_vector<unsigned long long> keys(expected.begin(), expected.end());
    for (int round = 0; round < 2; round++) {
        scramble<<<keys.size() / 256, 256>>>(thrust::raw_pointer_cast(keys.data()));
        thrust::sort(keys.begin(), keys.end());
        if (round == 0) halfway();
        for (auto &key : expected) key *= 0x9e3779b97f4a7c15;
    }
    thrust::copy(keys.begin(), keys.end(), sorted.begin());
    std::sort(expected.begin(), expected.end());
    std::printf("the order is %s: %016llx\n", verdict(sorted == expected), checksum(sorted));
}
