//! Starting the program with our libraries in the place of NVIDIA's.

use std::env::var_os;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use blastema_conduit::{GPUS_VARIABLE, SOCKET_VARIABLE};

use crate::{Plan, host, system};

const LIBRARIES: [(&str, &[u8]); 3] = [
    ("libcuda.so.1", include_bytes!(concat!(env!("OUT_DIR"), "/libcuda.so.1"))),
    ("libcudart.so.13", include_bytes!(concat!(env!("OUT_DIR"), "/libcudart.so.13"))),
    ("libcudart.so.12", include_bytes!(concat!(env!("OUT_DIR"), "/libcudart.so.12"))),
];

/// A program such as `env -i`, `sudo` or `ssh` drops both our libraries and the variable that hides the real cards.
const UNUSED: &str = "the program used no virtual GPU. If it reached a real one, by clearing its environment or \
                      through another process, that work was not protected";

/// Runs a program and gives its exit status. That is 1 if a GPU was lost, which
/// has then been reported. Each of the program's processes gets its own workers when it first uses a GPU.
pub fn run(program: &OsStr, arguments: &[OsString], plan: Plan) -> Result<u8, String> {
    let cannot_unpack = |error| format!("cannot unpack the CUDA libraries: {error}; TMPDIR says where they go");
    let private = fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("blastema-").permissions(private).tempdir().map_err(cannot_unpack)?;
    let listener = unpack(folder.path()).map_err(cannot_unpack)?;

    let preloads = LIBRARIES.map(|(name, _)| folder.path().join(name).into_os_string()).join(":".as_ref());
    let mut child = Command::new(program)
        .args(arguments)
        .env("LD_PRELOAD", before_existing("LD_PRELOAD", preloads))
        .env("LD_LIBRARY_PATH", before_existing("LD_LIBRARY_PATH", folder.path().into()))
        .env(SOCKET_VARIABLE, folder.path().join("socket"))
        .env(GPUS_VARIABLE, plan.gpus.len().to_string())
        // Should the program reach NVIDIA's driver after all, it finds no card to run on unprotected.
        .env("CUDA_VISIBLE_DEVICES", "")
        .spawn()
        .map_err(|error| format!("cannot run {}: {error}", program.display()))?;
    system::forward_signals(child.id());
    system::recycle_large_allocations();

    let (plan, failed) = (Arc::new(plan), Arc::new(AtomicBool::new(false)));
    let (started, hosts) = std::sync::mpsc::channel();
    let failure = failed.clone();
    thread::spawn(move || {
        for socket in listener.incoming().map_while(Result::ok) {
            let (plan, failure) = (plan.clone(), failure.clone());
            let _ = started.send(thread::spawn(move || host::serve(socket, &plan, &failure)));
        }
    });
    let status = child.wait().map_err(|error| format!("cannot wait for {}: {error}", program.display()))?;
    let hosts: Vec<_> = hosts.try_iter().collect();
    if hosts.is_empty() && status.success() {
        let _ = writeln!(io::stderr(), "warning: {UNUSED}");
    }
    await_briefly(hosts);
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    Ok(if failed.load(Ordering::SeqCst) { 1 } else { code as u8 })
}

/// Lets hosts report and reap their workers. One that is waiting for a kernel, or serves a process that the program
/// left behind, ends with this process, and so do its workers.
fn await_briefly(hosts: Vec<thread::JoinHandle<()>>) {
    let start = Instant::now();
    while !hosts.iter().all(thread::JoinHandle::is_finished) && start.elapsed() < Duration::from_secs(1) {
        thread::sleep(Duration::from_millis(1));
    }
}

fn unpack(folder: &Path) -> io::Result<UnixListener> {
    if folder.as_os_str().as_encoded_bytes().iter().any(|byte| b": ".contains(byte)) {
        return Err(io::Error::other(format!("{} has a space or a colon in it", folder.display())));
    }
    LIBRARIES.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))?;
    symlink("libcuda.so.1", folder.join("libcuda.so"))?;
    symlink("libcudart.so.13", folder.join("libcudart.so"))?;
    UnixListener::bind(folder.join("socket"))
}

fn before_existing(variable: &str, ours: OsString) -> OsString {
    let existing = var_os(variable).filter(|existing| !existing.is_empty());
    [ours].into_iter().chain(existing).collect::<Vec<_>>().join(":".as_ref())
}
