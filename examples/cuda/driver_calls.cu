// Uses the driver's own forms of copies, fills and launches, which it looks up through the runtime.
#include <cuda.h>

#include <numeric>

#include "common.h"

// Declares a pointer with the function's name and type.
#define FIND(name)                                                                                                     \
    decltype(&::name) name;                                                                                            \
    CHECK(cudaGetDriverEntryPointByVersion(#name, (void **)&name, 13000, cudaEnableDefault))
#define DRIVE(call) CHECK(cudaError_t(call))

__global__ void add(int *values, int amount) { values[threadIdx.x] += amount; }

void show(const char *title, const std::vector<int> &values) {
    std::printf("%s:", title);
    for (int value : values) std::printf(" %d", value);
    std::printf("\n");
}

int main() {
    FIND(cuMemcpy2D);
    FIND(cuMemcpy3D);
    FIND(cuMemsetD16);
    FIND(cuMemsetD2D32);
    FIND(cuLaunchKernel);
    FIND(cuLaunchKernelEx);
    FIND(cuPointerGetAttribute);
    std::vector<int> counting(24), corner(4);
    std::iota(counting.begin(), counting.end(), 0);
    int *values = to_device(counting);
    CUdeviceptr address = CUdeviceptr(values), start;

    CUDA_MEMCPY2D plane = {};
    plane.srcMemoryType = CU_MEMORYTYPE_DEVICE, plane.srcDevice = address, plane.srcPitch = 16;
    plane.srcXInBytes = 4, plane.srcY = 2, plane.WidthInBytes = 8, plane.Height = 2;
    plane.dstMemoryType = CU_MEMORYTYPE_HOST, plane.dstHost = corner.data(), plane.dstPitch = 8;
    DRIVE(cuMemcpy2D(&plane));
    show("plane", corner);

    CUDA_MEMCPY3D volume = {};
    volume.srcMemoryType = CU_MEMORYTYPE_DEVICE, volume.srcDevice = address, volume.srcPitch = 16, volume.srcHeight = 2;
    volume.srcY = 1, volume.srcZ = 1, volume.WidthInBytes = 8, volume.Height = 1, volume.Depth = 2;
    volume.dstMemoryType = CU_MEMORYTYPE_HOST, volume.dstHost = corner.data(), volume.dstPitch = 8;
    volume.dstHeight = 1;
    DRIVE(cuMemcpy3D(&volume));
    show("volume", corner);

    DRIVE(cuMemsetD2D32(address, 16, 7, 2, 2));
    DRIVE(cuMemsetD16(address + 8, 1, 2));
    show("fills", to_host(values, 8));

    struct {
        int *values, amount;
    } packed = {values + 8, 100};
    size_t bytes = 12;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
    void *arguments[] = {&packed.values, &packed.amount};
    CUfunction function;
    CHECK(cudaGetFuncBySymbol(&function, (void *)add));
    CUlaunchConfig configuration = {1, 1, 1, 2, 1, 1};
    DRIVE(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
    DRIVE(cuLaunchKernelEx(&configuration, function, arguments, nullptr));
    halfway();
    CHECK(cudaLaunchCooperativeKernel((void *)add, 1, 3, arguments, 0, nullptr));
    show("launches", to_host(values + 8, 4));

    DRIVE(cuPointerGetAttribute(&start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address + 40));
    std::printf("start: %s\n", verdict(start == address));
}
