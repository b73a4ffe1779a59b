//! All of `libcudart.so.12` and `libcudart.so.13`, each a library of its own. They give programs the name and the
//! symbol version that they ask for, and depend on `libcuda.so.1` for everything else.
#![no_std]

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

#[unsafe(no_mangle)]
extern "C" fn cudaRuntimeGetVersion(version: Option<&mut i32>) -> i32 {
    const VERSION: i32 = if let b"12" = env!("CUDA_MAJOR").as_bytes() { 12090 } else { 13000 };
    version.map_or(1, |version| {
        *version = VERSION;
        0
    })
}
