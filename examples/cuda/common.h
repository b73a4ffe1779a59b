// What the example programs share.
#pragma once
#include <cuda_runtime.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                                                                    \
    if (cudaError_t error = (call)) {                                                                                  \
        std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(error));                            \
        std::exit(2);                                                                                                  \
    }

template <class T> T *to_device(const std::vector<T> &values) {
    T *pointer;
    CHECK(cudaMalloc(&pointer, values.size() * sizeof(T)));
    CHECK(cudaMemcpy(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return pointer;
}

template <class T> std::vector<T> to_host(const T *pointer, size_t count) {
    std::vector<T> values(count);
    CHECK(cudaMemcpy(values.data(), pointer, count * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
}

// FNV-1a, so that any changed bit shows in the output.
template <class T> unsigned long long checksum(const std::vector<T> &values) {
    unsigned long long sum = 0xcbf29ce484222325;
    auto bytes = reinterpret_cast<const unsigned char *>(values.data());
    for (size_t index = 0; index < values.size() * sizeof(T); index++) sum = (sum ^ bytes[index]) * 0x100000001b3;
    return sum;
}

// Uniform in [0, 1), and the same on every machine.
inline double uniform() {
    static unsigned long long state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 11) * 0x1p-53;
}

inline const char *verdict(bool holds) { return holds ? "right" : "WRONG"; }

// With PAUSE_HALFWAY set, waits for a line of input, so that something can be done to the running program.
inline void halfway() {
    if (!std::getenv("PAUSE_HALFWAY")) return;
    std::fputs("halfway\n", stderr);
    for (int letter = 0; letter != '\n' && letter != EOF;) letter = std::getchar();
}
