//! Lending this machine's devices to a run in another process.

use std::env::var_os;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use blastema_device::{Device, DeviceError};
use blastema_diagnostics::Problem;
use blastema_remote::foreign::Hardware;
use blastema_remote::protocol::WorkerRequest;

use crate::{DeviceChoice, DeviceRequest};

/// `$BLASTEMA_CREDENTIALS`, or else `blastema/credentials` in the user's configuration folder.
pub fn credentials_folder() -> Result<PathBuf, Problem> {
    let variable = |name| var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let configuration = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
    (variable("BLASTEMA_CREDENTIALS").or_else(|| Some(configuration?.join("blastema/credentials"))))
        .ok_or_else(|| Problem::new("there is no home folder to keep credentials in; set BLASTEMA_CREDENTIALS"))
}

/// Turns this process into a worker. It returns only if no run or server started it as one.
pub fn run_worker() -> Problem {
    let Err(error) = blastema_remote::worker::run(open_hardware);
    Problem::new(error.to_string())
}

fn open_hardware(request: &WorkerRequest) -> Result<Hardware, DeviceError> {
    match request.device.parse() {
        _ if !request.foreign => open(request).map(Hardware::Own),
        Ok(DeviceChoice::Auto) => blastema_exec::open_card(0),
        Ok(DeviceChoice::Gpu(number)) => blastema_exec::open_card(number),
        _ => Err(DeviceError::Unavailable("a CUDA program needs a GPU".into())),
    }
}

fn open(request: &WorkerRequest) -> Result<Box<dyn Device>, DeviceError> {
    let choice = request.device.parse().map_err(|problem: Problem| DeviceError::Unavailable(problem.message))?;
    let request = DeviceRequest { choice, threads: request.threads.and_then(NonZeroUsize::new), ..Default::default() };
    if choice != DeviceChoice::Auto {
        return request.open(choice);
    }
    // A worker does not know the work in advance, and so takes the most powerful device.
    (request.open(DeviceChoice::Gpu(0)))
        .or_else(|_| request.open(DeviceChoice::Cpu))
        .or_else(|_| request.open(DeviceChoice::Interpreter))
}
