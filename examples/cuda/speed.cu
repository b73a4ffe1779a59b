// Measures what a remote GPU could make slower, and prints a name and a number on each line.
#include <chrono>

#include "common.h"

__global__ void spin(double *value, int rounds) {
    double x = *value;
    for (int round = 0; round < rounds; round++) x = x * 0.999 + 0.001;
    *value = x;
}

template <class Work> double seconds(Work work) {
    auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int main(int argument_count, char **arguments) {
    // About a millisecond on an H200.
    int rounds = argument_count > 1 ? std::atoi(arguments[1]) : 240000;
    double *value = to_device(std::vector<double>(1));
    auto run = [&](int batches, int launches) {
        for (int batch = 0; batch < batches; batch++) {
            for (int launch = 0; launch < launches; launch++) spin<<<1, 1>>>(value, rounds);
            to_host(value, 1);
        }
    };
    run(1, 100);
    std::printf("ms per kernel, read back every 20: %.4f\n", seconds([&] { run(15, 20); }) / 300 * 1e3);
    std::printf("ms per kernel, read back each: %.4f\n", seconds([&] { run(200, 1); }) / 200 * 1e3);

    const int launches = 50000;
    double queueing = seconds([&] {
        for (int launch = 0; launch < launches; launch++) spin<<<1, 1>>>(value, 0);
    });
    double finishing = seconds([&] { CHECK(cudaDeviceSynchronize()); });
    std::printf("launches queued per second: %.0f\nlaunches run per second: %.0f\n", launches / queueing,
                launches / (queueing + finishing));

    std::vector<char> host(128 << 20, 1);
    char *device = to_device(host);
    auto rate = [&](void *to, void *from) {
        return 3e-9 * host.size() / seconds([&] {
                   for (int copy = 0; copy < 3; copy++) CHECK(cudaMemcpy(to, from, host.size(), cudaMemcpyDefault));
                   CHECK(cudaDeviceSynchronize());
               });
    };
    CHECK(cudaDeviceSynchronize());
    std::printf("GB/s to the device: %.2f\n", rate(device, host.data()));
    std::printf("GB/s to the host: %.2f\n", rate(host.data(), device));
}
