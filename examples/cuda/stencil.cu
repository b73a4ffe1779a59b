// Smooths a ring of values, with the weights in constant memory and each half on a stream of its own.
#include "common.h"

constexpr int POINTS = 1024, STEPS = 40;

__constant__ double weights[3];

__global__ void smooth(const double *from, double *to, int first) {
    int point = first + blockIdx.x * blockDim.x + threadIdx.x;
    to[point] = weights[0] * from[(point + POINTS - 1) % POINTS] + weights[1] * from[point] +
                weights[2] * from[(point + 1) % POINTS];
}

int main() {
    const double taps[3] = {0.25, 0.5, 0.25};
    double *pinned, *fields[2];
    CHECK(cudaMemcpyToSymbol(weights, taps, sizeof taps));
    CHECK(cudaMallocHost(&pinned, POINTS * sizeof(double)));
    for (int point = 0; point < POINTS; point++) pinned[point] = uniform();
    std::vector<double> expected(pinned, pinned + POINTS), before;
    cudaStream_t streams[2];
    cudaEvent_t done[2];
    for (int half = 0; half < 2; half++) {
        CHECK(cudaMalloc(&fields[half], POINTS * sizeof(double)));
        CHECK(cudaStreamCreate(&streams[half]));
        CHECK(cudaEventCreateWithFlags(&done[half], cudaEventDisableTiming));
    }
    CHECK(cudaMemcpyAsync(fields[0], pinned, POINTS * sizeof(double), cudaMemcpyHostToDevice, streams[0]));
    for (int step = 0; step <= STEPS; step++) {
        for (int half = 0; half < 2; half++) CHECK(cudaEventRecord(done[half], streams[half]));
        for (int half = 0; half < 2; half++) CHECK(cudaStreamWaitEvent(streams[half], done[1 - half]));
        if (step == STEPS) break;
        for (int half = 0; half < 2; half++)
            smooth<<<POINTS / 256, 128, 0, streams[half]>>>(fields[step % 2], fields[1 - step % 2], half * POINTS / 2);
        if (step == STEPS / 2) halfway();
        before = expected;
        for (int point = 0; point < POINTS; point++)
            expected[point] = taps[0] * before[(point + POINTS - 1) % POINTS] + taps[1] * before[point] +
                              taps[2] * before[(point + 1) % POINTS];
    }
    CHECK(cudaMemcpyAsync(pinned, fields[STEPS % 2], POINTS * sizeof(double), cudaMemcpyDeviceToHost, streams[1]));
    CHECK(cudaStreamSynchronize(streams[1]));
    // Powers of two multiply exactly, so fused arithmetic gives the same.
    std::vector<double> result(pinned, pinned + POINTS);
    std::printf("the field is %s: %016llx\n", verdict(result == expected), checksum(result));
    CHECK(cudaFreeHost(pinned));
}
