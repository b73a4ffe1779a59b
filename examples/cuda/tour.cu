// Tries the runtime's other services, and checks each against the host.
#include <algorithm>
#include <numeric>
#include <thread>

#include "common.h"

__device__ long table[4] = {1, 2, 3, 4};
__device__ long *third = table + 2;

__global__ void add(long *values, long amount) { values[blockIdx.x * blockDim.x + threadIdx.x] += amount; }
__global__ void follow(long *result) { *result = *third; }
__global__ void greet(int number) { printf("kernel %d says hello\n", number); }

std::vector<long> counting(size_t count, long first) {
    std::vector<long> values(count);
    std::iota(values.begin(), values.end(), first);
    return values;
}

bool properties() {
    cudaDeviceProp device;
    CHECK(cudaGetDeviceProperties(&device, 0));
    auto is = [](long value, cudaDeviceAttr which) {
        int expected;
        return !cudaDeviceGetAttribute(&expected, which, 0) && value == expected;
    };
    std::printf("%s has %d multiprocessors\n", device.name, device.multiProcessorCount);
    return is(device.major, cudaDevAttrComputeCapabilityMajor) && is(device.warpSize, cudaDevAttrWarpSize) &&
           is(device.maxSurfaceCubemap, cudaDevAttrMaxSurfaceCubemapWidth) &&
           is(device.l2CacheSize, cudaDevAttrL2CacheSize) &&
           is(device.sharedMemPerBlockOptin, cudaDevAttrMaxSharedMemoryPerBlockOptin) &&
           is(device.hostRegisterSupported, cudaDevAttrHostRegisterSupported);
}

bool planes() {
    // More than a megabyte, with rows that are not whole words.
    const size_t width = 1001, rows = 1500;
    std::vector<char> sent(width * rows), back(sent.size());
    for (char &byte : sent) byte = 100 * uniform();
    char *padded, *dense;
    size_t pitch;
    CHECK(cudaMallocPitch(&padded, &pitch, width, rows));
    CHECK(cudaMalloc(&dense, sent.size()));
    CHECK(cudaMemcpy2D(padded, pitch, sent.data(), width, width, rows, cudaMemcpyHostToDevice));
    CHECK(cudaMemset2D(padded + pitch + 3, pitch, 7, 5, 2));
    for (int row : {1, 2}) std::fill_n(&sent[row * width + 3], 5, 7);
    CHECK(cudaMemcpy2D(dense, width, padded, pitch, width, rows, cudaMemcpyDeviceToDevice));
    CHECK(cudaMemcpy2D(back.data(), width, padded, pitch, width, rows, cudaMemcpyDeviceToHost));
    return back == sent && to_host(dense, sent.size()) == sent;
}

bool volumes() {
    std::vector<long> sent = counting(4 * 5 * 6, 0), corner(2 * 2 * 2);
    cudaMemcpy3DParms in = {}, out = {};
    in.srcPtr = {sent.data(), 4 * sizeof(long), 4 * sizeof(long), 5};
    in.extent = {4 * sizeof(long), 5, 6};
    in.kind = out.kind = cudaMemcpyDefault;
    CHECK(cudaMalloc3D(&in.dstPtr, in.extent));
    CHECK(cudaMemcpy3D(&in));
    out.srcPtr = in.dstPtr;
    out.srcPos = {sizeof(long), 2, 3};
    out.dstPtr = {corner.data(), 2 * sizeof(long), 2 * sizeof(long), 2};
    out.extent = {2 * sizeof(long), 2, 2};
    CHECK(cudaMemcpy3D(&out));
    return corner == std::vector<long>{69, 70, 73, 74, 89, 90, 93, 94};
}

bool symbols() {
    long *address, *result = to_device(counting(1, 0)), tail[2];
    CHECK(cudaGetSymbolAddress((void **)&address, table));
    add<<<1, 3>>>(address + 1, 10);
    follow<<<1, 1>>>(result);
    CHECK(cudaMemcpyFromSymbol(tail, table, sizeof tail, 2 * sizeof(long)));
    return tail[0] == 13 && tail[1] == 14 && to_host(result, 1)[0] == 13;
}

bool mapped() {
    long *host, *device;
    CHECK(cudaHostAlloc(&host, 8 * sizeof(long), cudaHostAllocMapped));
    CHECK(cudaHostGetDevicePointer(&device, host, 0));
    std::iota(host, host + 8, 0);
    add<<<1, 4>>>(device, 1000);
    // The kernel may be running, but not on this half.
    host[7] = 70;
    add<<<1, 4>>>(host + 4, 2000);
    CHECK(cudaDeviceSynchronize());
    bool is_right =
        std::vector<long>(host, host + 8) == std::vector<long>{1000, 1001, 1002, 1003, 2004, 2005, 2006, 2070};
    CHECK(cudaFreeHost(host));
    return is_right;
}

bool threads() {
    std::vector<std::thread> threads;
    int right[4];
    for (int number = 0; number < 4; number++) {
        threads.emplace_back([&right, number] {
            long *values = to_device(counting(64, 0));
            for (int step = 0; step < 20; step++) add<<<2, 32, 0, cudaStreamPerThread>>>(values, number);
            CHECK(cudaStreamSynchronize(cudaStreamPerThread));
            right[number] = to_host(values, 64) == counting(64, 20 * number);
            CHECK(cudaFree(values));
        });
    }
    for (auto &thread : threads) thread.join();
    return std::accumulate(right, right + 4, 0) == 4;
}

// Passes values through every GPU that there is.
bool peers() {
    int count;
    CHECK(cudaGetDeviceCount(&count));
    long *values = to_device(counting(200000, 0));
    for (int turn = 1; turn <= 6; turn++) {
        CHECK(cudaDeviceSynchronize());
        CHECK(cudaSetDevice(turn % count));
        long *next;
        CHECK(cudaMalloc(&next, 200000 * sizeof(long)));
        CHECK(cudaMemcpyPeer(next, turn % count, values, (turn - 1) % count, 200000 * sizeof(long)));
        add<<<800, 250>>>(values = next, 1);
    }
    return to_host(values, 200000) == counting(200000, 6);
}

bool events() {
    cudaEvent_t start, end;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&end));
    CHECK(cudaEventRecord(start));
    greet<<<1, 1>>>(1);
    bool was_called = false;
    CHECK(cudaLaunchHostFunc(0, [](void *flag) { *static_cast<bool *>(flag) = true; }, &was_called));
    CHECK(cudaEventRecord(end));
    while (cudaEventQuery(end) == cudaErrorNotReady) {
    }
    CHECK(cudaDeviceSynchronize());
    float milliseconds = -1;
    CHECK(cudaEventElapsedTime(&milliseconds, start, end));
    return was_called && milliseconds >= 0;
}

int main() {
#define TRY(service) std::printf(#service ": %s\n", verdict(service()))
    TRY(properties);
    TRY(events);
    TRY(planes);
    TRY(volumes);
    TRY(symbols);
    halfway();
    TRY(mapped);
    TRY(threads);
    TRY(peers);
}
