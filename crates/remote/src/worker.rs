//! The process that runs one client's calls on one real device.
//!
//! One thread reads requests, one writes replies and heartbeats, and one drives the device. The process ends, at
//! once and whatever the device is doing, when its connection does, and takes any compiler that it started with it.

mod outbox;
mod sabotage;
mod session;
mod snapshot;

use std::convert::Infallible;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use blastema_device::Result;
use rustix::process::{Signal, getpid, kill_process, kill_process_group};

use self::outbox::Outbox;
use self::session::Session;
use crate::foreign::Hardware;
use crate::protocol::{Reply, Request, Setup, WorkerRequest, greet};
use crate::watch::{Watch, Watched};
use crate::wire::{self, FRAME_LIMIT, HANDSHAKE_LIMIT, WireError};

/// Requests that are read ahead of the device.
const READ_AHEAD: usize = 64;
/// A client that has just been answered sends more work sooner than this. A snapshot must not get in its way.
const IDLE: Duration = Duration::from_millis(2);
/// Kernels are decoded, verified and compiled by recursion.
const STACK_BYTES: usize = 64 << 20;

/// Serves the socket that is this process's standard input, on the device that `open` gives. It returns only if the
/// process was not started as a worker.
pub fn run<Opened: Into<Hardware>>(
    open: impl FnOnce(&WorkerRequest) -> Result<Opened> + Send,
) -> std::result::Result<Infallible, WireError> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.local_addr().map_err(|_| io::Error::other("a worker is started by a run or a server, not by hand"))?;
    #[cfg(target_os = "linux")]
    {
        // So that even a stopped worker finds its connection closed. SIGKILL would leave its compiler running.
        rustix::process::set_parent_process_death_signal(Some(Signal::CONT)).map_err(io::Error::from)?;
        rustix::thread::set_no_new_privs(true).map_err(io::Error::from)?;
    }
    // Batch systems signal every process of a job. The run needs its workers to save a checkpoint then.
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register(signal, std::sync::Arc::default())?;
    }
    greet(&mut &socket, &mut &socket)?;
    let (setup, _) = wire::receive::<Setup>(&mut &socket, HANDSHAKE_LIMIT)?;

    let (outbox, watch) = (Outbox::start(socket.try_clone()?), Watch::new(setup.request.foreign));
    let (received, requests) = mpsc::sync_channel(READ_AHEAD);
    thread::spawn(move || {
        let mut reader = BufReader::with_capacity(64 << 10, Watched(socket, watch));
        while let Ok(message) = wire::receive(&mut reader, FRAME_LIMIT) {
            if message.0 != Request::Heartbeat && received.send(message).is_err() {
                break;
            }
        }
        end_process();
    });

    let drive = move || {
        let session = open(&setup.request).and_then(|device| Session::new(device.into(), &setup, outbox.clone()));
        outbox.send(&Reply::Opened(session.as_ref().map(Session::info).map_err(Clone::clone)), vec![]);
        match session {
            Ok(session) => serve(session, &requests, watch),
            // The client hangs up when it has read the error.
            Err(_) => requests.iter().for_each(drop),
        }
    };
    thread::scope(|scope| {
        let driver = thread::Builder::new().name("device".into()).stack_size(STACK_BYTES).spawn_scoped(scope, drive)?;
        let _ = driver.join();
        end_process()
    })
}

fn serve(mut session: Session, requests: &Receiver<(Request, Vec<u8>)>, mut watch: Watch) {
    loop {
        match watch.receive(requests, if session.is_draining() { IDLE } else { Duration::MAX }) {
            Ok((request, payload)) => session.handle(request, payload),
            Err(RecvTimeoutError::Timeout) => session.drain(),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// Skips exit handlers, which may wait for a device that is busy or broken.
fn end_process() -> ! {
    // There is a group with this id only if the worker was started in one of its own.
    let _ = kill_process_group(getpid(), Signal::KILL).or_else(|_| kill_process(getpid(), Signal::KILL));
    std::process::abort()
}
