//! The names of errors, and the runtime's memory of the last one. Programs print both, so they are CUDA's own.

use std::cell::Cell;
use std::ffi::{CStr, c_char};

use blastema_conduit::status::INVALID_VALUE;

use crate::abi::Out;
use crate::{contexts, gpu};

/// A code, the driver's name for it, the runtime's, and its text.
type Error = (i32, &'static CStr, &'static CStr, &'static CStr);

#[rustfmt::skip]
const ERRORS: &[Error] = &[
    (0, c"CUDA_SUCCESS", c"cudaSuccess", c"no error"),
    (1, c"CUDA_ERROR_INVALID_VALUE", c"cudaErrorInvalidValue", c"invalid argument"),
    (2, c"CUDA_ERROR_OUT_OF_MEMORY", c"cudaErrorMemoryAllocation", c"out of memory"),
    (3, c"CUDA_ERROR_NOT_INITIALIZED", c"cudaErrorInitializationError", c"initialization error"),
    (9, c"", c"cudaErrorInvalidConfiguration", c"invalid configuration argument"),
    (12, c"", c"cudaErrorInvalidPitchValue", c"invalid pitch argument"),
    (13, c"", c"cudaErrorInvalidSymbol", c"invalid device symbol"),
    (21, c"", c"cudaErrorInvalidMemcpyDirection", c"invalid copy direction for memcpy"),
    (52, c"", c"cudaErrorMissingConfiguration", c"__global__ function call is not configured"),
    (98, c"", c"cudaErrorInvalidDeviceFunction", c"invalid device function"),
    (100, c"CUDA_ERROR_NO_DEVICE", c"cudaErrorNoDevice", c"no CUDA-capable device is detected"),
    (101, c"CUDA_ERROR_INVALID_DEVICE", c"cudaErrorInvalidDevice", c"invalid device ordinal"),
    (200, c"CUDA_ERROR_INVALID_IMAGE", c"cudaErrorInvalidKernelImage", c"device kernel image is invalid"),
    (201, c"CUDA_ERROR_INVALID_CONTEXT", c"cudaErrorDeviceUninitialized", c"invalid device context"),
    (209, c"CUDA_ERROR_NO_BINARY_FOR_GPU", c"cudaErrorNoKernelImageForDevice",
        c"no kernel image is available for execution on the device"),
    (214, c"CUDA_ERROR_ECC_UNCORRECTABLE", c"cudaErrorECCUncorrectable", c"uncorrectable ECC error encountered"),
    (215, c"CUDA_ERROR_UNSUPPORTED_LIMIT", c"cudaErrorUnsupportedLimit",
        c"limit is not supported on this architecture"),
    (217, c"CUDA_ERROR_PEER_ACCESS_UNSUPPORTED", c"cudaErrorPeerAccessUnsupported",
        c"peer access is not supported between these two devices"),
    (218, c"CUDA_ERROR_INVALID_PTX", c"cudaErrorInvalidPtx", c"a PTX JIT compilation failed"),
    (222, c"CUDA_ERROR_UNSUPPORTED_PTX_VERSION", c"cudaErrorUnsupportedPtxVersion",
        c"the provided PTX was compiled with an unsupported toolchain."),
    (300, c"CUDA_ERROR_INVALID_SOURCE", c"cudaErrorInvalidSource", c"device kernel image is invalid"),
    (301, c"CUDA_ERROR_FILE_NOT_FOUND", c"cudaErrorFileNotFound", c"file not found"),
    (400, c"CUDA_ERROR_INVALID_HANDLE", c"cudaErrorInvalidResourceHandle", c"invalid resource handle"),
    (500, c"CUDA_ERROR_NOT_FOUND", c"cudaErrorSymbolNotFound", c"named symbol not found"),
    (600, c"CUDA_ERROR_NOT_READY", c"cudaErrorNotReady", c"device not ready"),
    (700, c"CUDA_ERROR_ILLEGAL_ADDRESS", c"cudaErrorIllegalAddress", c"an illegal memory access was encountered"),
    (701, c"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", c"cudaErrorLaunchOutOfResources",
        c"too many resources requested for launch"),
    (702, c"CUDA_ERROR_LAUNCH_TIMEOUT", c"cudaErrorLaunchTimeout", c"the launch timed out and was terminated"),
    (705, c"CUDA_ERROR_PEER_ACCESS_NOT_ENABLED", c"cudaErrorPeerAccessNotEnabled", c"peer access has not been enabled"),
    (710, c"CUDA_ERROR_ASSERT", c"cudaErrorAssert", c"device-side assert triggered"),
    (712, c"CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", c"cudaErrorHostMemoryAlreadyRegistered",
        c"part or all of the requested memory range is already mapped"),
    (713, c"CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED", c"cudaErrorHostMemoryNotRegistered",
        c"pointer does not correspond to a registered memory region"),
    (714, c"CUDA_ERROR_HARDWARE_STACK_ERROR", c"cudaErrorHardwareStackError", c"hardware stack error"),
    (715, c"CUDA_ERROR_ILLEGAL_INSTRUCTION", c"cudaErrorIllegalInstruction", c"an illegal instruction was encountered"),
    (716, c"CUDA_ERROR_MISALIGNED_ADDRESS", c"cudaErrorMisalignedAddress", c"misaligned address"),
    (717, c"CUDA_ERROR_INVALID_ADDRESS_SPACE", c"cudaErrorInvalidAddressSpace",
        c"operation not supported on global/shared address space"),
    (718, c"CUDA_ERROR_INVALID_PC", c"cudaErrorInvalidPc", c"invalid program counter"),
    (719, c"CUDA_ERROR_LAUNCH_FAILED", c"cudaErrorLaunchFailure", c"unspecified launch failure"),
    (720, c"CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE", c"cudaErrorCooperativeLaunchTooLarge",
        c"too many blocks in cooperative launch"),
    (800, c"CUDA_ERROR_NOT_PERMITTED", c"cudaErrorNotPermitted", c"operation not permitted"),
    (801, c"CUDA_ERROR_NOT_SUPPORTED", c"cudaErrorNotSupported", c"operation not supported"),
    (999, c"CUDA_ERROR_UNKNOWN", c"cudaErrorUnknown", c"unknown error"),
];

const UNRECOGNIZED: &CStr = c"unrecognized error code";

thread_local! {
    static LAST: Cell<i32> = const { Cell::new(0) };
}

pub fn remember(code: i32) {
    LAST.set(code);
}

fn find(code: i32) -> Option<&'static Error> {
    ERRORS.iter().find(|error| error.0 == code)
}

fn describe(code: i32, to: Out<*const c_char>, part: impl Fn(&Error) -> &'static CStr) -> crate::abi::Result {
    let error = find(code).filter(|error| !error.1.is_empty());
    to.set(error.map_or(UNRECOGNIZED, part).as_ptr()).and(error.map(drop).ok_or(INVALID_VALUE))
}

exports! {
    [cuGetErrorName](code: i32, name: Out<*const c_char>) { describe(code, name, |error| error.1) }
    [cuGetErrorString](code: i32, text: Out<*const c_char>) { describe(code, text, |error| error.3) }
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(code: i32) -> *const c_char {
    find(code).map_or(UNRECOGNIZED, |error| error.2).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(code: i32) -> *const c_char {
    find(code).map_or(UNRECOGNIZED, |error| error.3).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> i32 {
    contexts::current_gpu().ok().and_then(|ordinal| gpu::health(ordinal).err()).unwrap_or(LAST.get())
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> i32 {
    let code = cudaPeekAtLastError();
    LAST.set(0);
    code
}
