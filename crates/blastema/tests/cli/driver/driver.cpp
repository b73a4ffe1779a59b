// A stand-in for NVIDIA's driver, so that real workers can run on a machine without a GPU.
//
// Whatever image is loaded, the module is a fresh instance of the library $TEST_KERNELS: the program's source, built
// for the host. Device memory is host memory. As on a GPU, blocks run in no fixed order, variables lie at different
// addresses in each process, new memory is not zero, and an illegal address spoils the context.
#include <cuda.h>
#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <fstream>
#include <functional>
#include <numeric>
#include <random>
#include <sstream>
#include <vector>

#include "kernels.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

struct Parameter {
    size_t offset, size;
    bool is_real;
};

struct CUfunc_st {
    void *code;
    std::vector<Parameter> parameters;
};

struct CUevent_st {
    std::chrono::steady_clock::time_point time;
};

namespace {

constexpr size_t MEMORY = 4ul << 30, STACK = 64 << 10;
constexpr CUresult OK = CUDA_SUCCESS;

CUresult fault = OK;
sigjmp_buf escape;
std::function<void()> kernel;
ucontext_t scheduler, *running;
bool has_returned;

void hash_chunks(const uint64_t (*chunks)[4], uint64_t (*sums)[2]) {
    if (blockIdx.y || threadIdx.x) return;
    auto [start, count, key, size] = chunks[blockIdx.x];
    auto fold = [](uint64_t word) { return word ^ word >> 32; };
    for (uint64_t index = 0; index < count; index++) {
        uint64_t bits = size == 8 ? ((uint64_t *)start)[index] : ((uint8_t *)start)[index];
        uint64_t salt = (key + index) * 0x9e3779b97f4a7c15 + 0x6a09e667f3bcc909;
        uint64_t first = fold(fold(fold(bits ^ salt) * 0xbb67ae8584caa73b) * 0x3c6ef372fe94f82b);
        sums[blockIdx.x][0] += first;
        sums[blockIdx.x][1] += fold(fold(first + salt) * 0xa54ff53a5f1d36f1);
    }
}

// Threads are coroutines, which take turns from barrier to barrier. If the first meets none, nor will the others.
void run_block() {
    static std::vector<char> stacks(1024 * STACK);
    static ucontext_t threads[1024];
    unsigned count = blockDim.x * blockDim.y * blockDim.z;
    auto select = [](unsigned n) {
        threadIdx = {n % blockDim.x, n / blockDim.x % blockDim.y, n / blockDim.x / blockDim.y};
    };
    has_returned = false;
    for (bool is_new = true; !has_returned; is_new = false) {
        for (unsigned number = 0; number < count; number++) {
            select(number);
            if (is_new && has_returned) {
                kernel();
                continue;
            }
            running = &threads[number];
            if (is_new) {
                getcontext(running);
                running->uc_stack = {&stacks[number * STACK], 0, STACK};
                running->uc_link = &scheduler;
                makecontext(running, [] { kernel(), has_returned = true; }, 0);
            }
            swapcontext(&scheduler, running);
        }
    }
}

template <class T> CUresult fill(CUdeviceptr to, T value, size_t count) {
    return std::fill_n((T *)to, count, value), fault;
}

} // namespace

void __syncthreads() { swapcontext(running, &scheduler); }

CUresult cuInit(unsigned) { return OK; }
CUresult cuDriverGetVersion(int *version) { return *version = 13000, OK; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    return *device = ordinal, ordinal < 2 ? OK : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetName(char *name, int, CUdevice device) {
    return strcpy(name, device ? "Other card" : "Test card"), OK;
}
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice) { return *uuid = {}, OK; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *, CUdevice) { return OK; }
CUresult cuCtxSetCurrent(CUcontext) { return OK; }
CUresult cuCtxGetLimit(size_t *, CUlimit) { return CUDA_ERROR_UNSUPPORTED_LIMIT; }
CUresult cuCtxSetLimit(CUlimit, size_t) { return CUDA_ERROR_UNSUPPORTED_LIMIT; }

// Those that limit no launch all differ, so that a misplaced one shows.
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice) {
    switch (which) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK ... CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return *value = 1024, OK;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X ... CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return *value = 65535, OK;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = 9, OK;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = 0, OK;
    default: return *value = which, OK;
    }
}

CUresult cuMemGetInfo(size_t *free, size_t *total) { return *free = *total = MEMORY, OK; }
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) { return *address = (CUdeviceptr)malloc(bytes), fault; }
CUresult cuMemFree(CUdeviceptr address) { return free((void *)address), fault; }
CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) { return munmap((void *)address, bytes), OK; }
CUresult cuMemCreate(CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, unsigned long long) {
    return fault;
}
CUresult cuMemRelease(CUmemGenericAllocationHandle) { return OK; }
CUresult cuMemMap(CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) { return OK; }
CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) { return mprotect((void *)address, bytes, PROT_NONE), fault; }

// It does not follow the hint $TEST_TAKEN_ADDRESS.
CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t, CUdeviceptr hint, unsigned long long) {
    if (auto taken = getenv("TEST_TAKEN_ADDRESS"); taken && strtoull(taken, nullptr, 0) == hint) hint = 0;
    return *address =
               (CUdeviceptr)mmap((void *)hint, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
           OK;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *, size_t) {
    mprotect((void *)address, bytes, PROT_READ | PROT_WRITE);
    return fill<char>(address, getpid(), bytes);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream) {
    return memcpy((void *)to, from, bytes), fault;
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream) {
    return memcpy(to, (void *)from, bytes), fault;
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
    return memcpy((void *)to, (void *)from, bytes), fault;
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream) { return fill(to, value, count); }
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream) {
    return fill(to, value, count);
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream) { return fill(to, value, count); }

CUresult cuMemsetD2D8Async(CUdeviceptr to, size_t pitch, unsigned char value, size_t width, size_t rows, CUstream) {
    for (size_t row = 0; row < rows; row++) fill(to + row * pitch, value, width);
    return fault;
}

CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D *copy) {
    auto from = copy->srcMemoryType == CU_MEMORYTYPE_HOST ? (char *)copy->srcHost : (char *)copy->srcDevice;
    auto to = copy->dstMemoryType == CU_MEMORYTYPE_HOST ? (char *)copy->dstHost : (char *)copy->dstDevice;
    for (size_t row = 0; row < copy->Height; row++)
        memcpy(to + row * copy->dstPitch, from + row * copy->srcPitch, copy->WidthInBytes);
    return fault;
}

// A library is loaded afresh only from a file with a new name.
CUresult cuModuleLoadData(CUmodule *module, const void *) {
    std::string copy = "/proc/self/fd/" + std::to_string(memfd_create("kernels", 0));
    std::ofstream(copy) << std::ifstream(getenv("TEST_KERNELS")).rdbuf();
    *module = (CUmodule)dlopen(copy.c_str(), RTLD_LAZY);
    return *module ? fault : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleUnload(CUmodule module) { return dlclose(module), fault; }

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *bytes, CUmodule module, const char *name) {
    Dl_info file;
    ElfW(Sym) * symbol;
    *address = (CUdeviceptr)dlsym(module, name);
    if (!dladdr1((void *)*address, &file, (void **)&symbol, RTLD_DL_SYMENT)) return CUDA_ERROR_NOT_FOUND;
    return *bytes = symbol->st_size, OK;
}

// The parameters are read from the mangled name. They must be pointers, integers or doubles.
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    if (!strcmp(name, "hash_chunks")) return *function = new CUfunc_st{(void *)hash_chunks, {{0, 8}, {8, 8}}}, OK;
    *function = new CUfunc_st{dlsym(module, name)};
    if (!(*function)->code) return CUDA_ERROR_NOT_FOUND;
    std::string signature = abi::__cxa_demangle(name, nullptr, nullptr, nullptr);
    signature.pop_back();
    std::istringstream types(signature.substr(signature.find('(') + 1));
    size_t end = 0;
    for (std::string type; std::getline(types >> std::ws, type, ',');) {
        size_t size = type == "int" ? 4 : 8, offset = (end + size - 1) / size * size;
        (*function)->parameters.push_back({offset, size, type == "double"});
        end = offset + size;
    }
    return OK;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    if (index >= function->parameters.size()) return CUDA_ERROR_INVALID_VALUE;
    return *offset = function->parameters[index].offset, *size = function->parameters[index].size, OK;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction) {
    return *value = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0, OK;
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return CUDA_ERROR_INVALID_VALUE; }
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction, int, size_t) { return *blocks = 1, OK; }

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned i, unsigned j, unsigned k,
                        unsigned, CUstream, void **arguments, void **) {
    if (fault) return fault;
    // Integers and reals travel in registers of their own, so one signature fits all.
    long words[6] = {}, *word = words;
    double reals[2] = {}, *real = reals;
    for (auto &parameter : function->parameters)
        memcpy(parameter.is_real ? (void *)real++ : word++, *arguments++, parameter.size);
    auto code = (void (*)(long, long, long, long, long, long, double, double))function->code;
    kernel = [&] { code(words[0], words[1], words[2], words[3], words[4], words[5], reals[0], reals[1]); };
    gridDim = {x, y, z}, blockDim = {i, j, k};
    std::vector<unsigned> blocks(x * y * z);
    std::iota(blocks.begin(), blocks.end(), 0);
    static std::mt19937 chance{std::random_device()()};
    std::shuffle(blocks.begin(), blocks.end(), chance);
    signal(SIGSEGV, [](int) { siglongjmp(escape, 1); });
    if (sigsetjmp(escape, true)) return fault = CUDA_ERROR_ILLEGAL_ADDRESS, OK;
    for (unsigned block : blocks) blockIdx = {block % x, block / x % y, block / x / y}, run_block();
    return OK;
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned i, unsigned j,
                                   unsigned k, unsigned shared, CUstream stream, void **arguments) {
    return cuLaunchKernel(function, x, y, z, i, j, k, shared, stream, arguments, nullptr);
}

CUresult cuStreamCreate(CUstream *, unsigned) { return OK; }
CUresult cuStreamSynchronize(CUstream) { return fault; }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return fault; }
CUresult cuEventCreate(CUevent *event, unsigned) { return *event = new CUevent_st, OK; }
CUresult cuEventRecord(CUevent event, CUstream) { return event->time = std::chrono::steady_clock::now(), fault; }

// The header gives this name to a later form, which drivers before 12.8 lack.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count(), OK;
}
