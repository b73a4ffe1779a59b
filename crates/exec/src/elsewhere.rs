//! What is left on systems that NVIDIA's Linux libraries are not for.

use std::ffi::{OsStr, OsString};

use blastema_device::DeviceError;
use blastema_remote::foreign::Hardware;

const REFUSAL: &str = "CUDA programs can be run only on Linux";

pub fn run(_: &OsStr, _: &[OsString], _: crate::Plan) -> Result<u8, String> {
    Err(REFUSAL.into())
}

pub fn open_card(_: usize) -> Result<Hardware, DeviceError> {
    Err(DeviceError::Unavailable(REFUSAL.into()))
}
