//! The calls that a worker makes to NVIDIA's driver, as `cuda.h` declares them.
//!
//! Codes, attributes and limits stay plain numbers, because they pass to and from a program that may know more of
//! them than we do.

use std::ffi::{c_char, c_void};

use blastema_device::{DeviceError, Result};

pub type Handle = *mut c_void;

#[must_use]
#[repr(transparent)]
pub struct Code(pub i32);

impl Code {
    /// For a call that CUDA may refuse.
    pub fn outcome(self) -> std::result::Result<(), i32> {
        if self.0 == 0 { Ok(()) } else { Err(self.0) }
    }

    pub fn check(self) -> Result<()> {
        self.outcome().map_err(failure)
    }
}

const FAILURE: &str = "CUDA error ";

pub fn failure(code: i32) -> DeviceError {
    DeviceError::Failed(format!("{FAILURE}{code}"))
}

/// The inverse of [`failure`].
pub fn code_of(error: &DeviceError) -> Option<i32> {
    let DeviceError::Failed(text) = error else { return None };
    text.strip_prefix(FAILURE)?.parse().ok()
}

/// `CUmemAllocationProp`.
#[repr(C)]
pub struct AllocationProperties {
    pub kind: i32,
    pub handle_kinds: i32,
    pub location: [i32; 2],
    pub unused: [u64; 2],
}

/// The source or the destination of a `CUDA_MEMCPY2D`.
#[repr(C)]
pub struct Plane {
    pub origin: [u64; 2],
    pub memory_kind: i32,
    pub host: u64,
    pub device: u64,
    pub array: u64,
    pub pitch: u64,
}

#[repr(C)]
pub struct Copy2D {
    pub from: Plane,
    pub to: Plane,
    pub width: u64,
    pub rows: u64,
}

macro_rules! driver {
    ($($name:ident($($parameter:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Driver {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> Code,)*
        }

        impl Driver {
            /// The library stays open for as long as the process lives.
            pub fn open() -> Result<Self> {
                let unavailable = |problem: &str| DeviceError::Unavailable(problem.to_owned());
                // SAFETY: this is NVIDIA's library, and the types are those of its header.
                unsafe {
                    let library = libloading::Library::new("libcuda.so.1").map_err(|_| {
                        unavailable("no NVIDIA driver is installed (libcuda.so.1 was not found); \
                                     use --servers for the GPUs of other machines")
                    })?;
                    let library = Box::leak(Box::new(library));
                    Ok(Self {$(
                        $name: *library.get(stringify!($name)).map_err(|_| {
                            unavailable(concat!("the driver lacks ", stringify!($name), "; update it to CUDA 12.4"))
                        })?,
                    )*})
                }
            }
        }
    };
}

driver! {
    cuInit(u32);
    cuDriverGetVersion(*mut i32);
    cuDeviceGet(*mut i32, i32);
    cuDeviceGetName(*mut c_char, i32, i32);
    cuDeviceGetUuid_v2(*mut [u8; 16], i32);
    cuDeviceGetAttribute(*mut i32, i32, i32);
    cuDevicePrimaryCtxRetain(*mut Handle, i32);
    cuCtxSetCurrent(Handle);
    cuCtxGetLimit(*mut u64, i32);
    cuCtxSetLimit(i32, u64);
    cuMemGetInfo_v2(*mut u64, *mut u64);
    cuMemAlloc_v2(*mut u64, u64);
    cuMemFree_v2(u64);
    cuMemAddressReserve(*mut u64, u64, u64, u64, u64);
    cuMemAddressFree(u64, u64);
    cuMemCreate(*mut u64, u64, *const AllocationProperties, u64);
    cuMemRelease(u64);
    cuMemMap(u64, u64, u64, u64, u64);
    cuMemUnmap(u64, u64);
    cuMemSetAccess(u64, u64, *const [i32; 3], u64);
    cuMemcpyHtoDAsync_v2(u64, *const u8, u64, Handle);
    cuMemcpyDtoHAsync_v2(*mut u8, u64, u64, Handle);
    cuMemcpyDtoDAsync_v2(u64, u64, u64, Handle);
    cuMemcpy2DUnaligned_v2(*const Copy2D);
    cuMemsetD8Async(u64, u8, u64, Handle);
    cuMemsetD16Async(u64, u16, u64, Handle);
    cuMemsetD32Async(u64, u32, u64, Handle);
    cuMemsetD2D8Async(u64, u64, u8, u64, u64, Handle);
    cuModuleLoadData(*mut Handle, *const c_void);
    cuModuleUnload(Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleGetGlobal_v2(*mut u64, *mut u64, Handle, *const c_char);
    cuFuncGetParamInfo(Handle, u64, *mut u64, *mut u64);
    cuFuncGetAttribute(*mut i32, i32, Handle);
    cuFuncSetAttribute(Handle, i32, i32);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(*mut i32, Handle, i32, u64);
    cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut *mut c_void, *mut *mut c_void);
    cuLaunchCooperativeKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut *mut c_void);
    cuStreamCreate(*mut Handle, u32);
    cuStreamSynchronize(Handle);
    cuStreamWaitEvent(Handle, Handle, u32);
    cuEventCreate(*mut Handle, u32);
    cuEventRecord(Handle, Handle);
    cuEventElapsedTime(*mut f32, Handle, Handle);
}

/// Calls the driver. Every use passes handles that the driver gave, device ranges that were checked, and pointers to
/// live values of the declared types.
macro_rules! cuda {
    ($driver:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: as above.
        unsafe { ($driver.$name)($($argument),*) }
    };
}

pub(super) use cuda;
