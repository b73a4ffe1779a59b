//! Servers on loopback: whom they admit, and what they allow.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::{fs, thread};

use blastema_device::{BufferId, BufferRole, Device, DeviceError};
use blastema_remote::{ClientCredentials, Fault, Server, ServerCredentials, ServerOptions, credentials};
use blastema_virtual::{Endpoint, Options, VirtualDevice};
use tempfile::TempDir;

use crate::support::{Lines, SHORT_SILENCE, eventually, is_gone, local, run, worker_command};
use crate::workload::{CELLS, cell, spec};

pub fn new_credentials() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    credentials::create(folder.path()).unwrap();
    folder
}

pub struct Running {
    address: SocketAddr,
    lines: Lines,
}

impl Running {
    /// Serves from a thread that lasts as long as the tests do.
    pub fn start(credentials: &TempDir, adjust: impl FnOnce(&mut ServerOptions)) -> Self {
        let (credentials, lines) = (ServerCredentials::load(credentials.path()).unwrap(), Lines::default());
        let mut options = ServerOptions::new(credentials, worker_command(), lines.log());
        assert!(options.listen.ip().is_loopback());
        options.listen.set_port(0);
        adjust(&mut options);
        let server = Server::bind(options).unwrap();
        let address = server.address().unwrap();
        thread::spawn(move || server.run());
        Self { address, lines }
    }

    pub fn endpoint(&self) -> Endpoint {
        self.address.to_string().parse().unwrap()
    }

    /// The process ids of all workers that it has started.
    pub fn workers(&self) -> Vec<u32> {
        self.lines.text().lines().filter_map(|line| line.split_once("has worker process ")?.1.parse().ok()).collect()
    }

    fn client(&self, credentials: &TempDir, options: Options) -> Options {
        let (workers, spares) =
            (vec![self.endpoint(); options.workers.len()], vec![self.endpoint(); options.spares.len()]);
        Options { workers, spares, credentials: Some(ClientCredentials::load(credentials.path()).unwrap()), ..options }
    }
}

#[track_caller]
fn refused(options: &Options, reason: &str) {
    let error = VirtualDevice::open(options).err().expect("it was admitted").to_string();
    assert!(error.contains(reason), "{error}");
}

#[test]
fn remote_workers_recover_like_local_ones_and_end_with_their_client() {
    let credentials = new_credentials();
    let server = Running::start(&credentials, |options| options.allow_injection = true);
    let options = local(2, 2, [(Fault::Flip(cell(0)), 20), (Fault::Kill, 45), (Fault::Stall, 70)]);
    assert_eq!(run(server.client(&credentials, Options { silence: SHORT_SILENCE, ..options })).survived(), [3, 3, 2]);
    assert_eq!(server.workers().len(), 4);
    eventually(|| server.workers().into_iter().all(is_gone));
}

#[test]
fn nothing_is_started_for_a_stranger() {
    let (ours, theirs) = (new_credentials(), new_credentials());
    let server = Running::start(&ours, |_| ());
    let borrow = |name| fs::copy(ours.path().join(name), theirs.path().join(name)).unwrap();

    // They do not trust the server; then the server does not trust them; then only the token is theirs.
    refused(&server.client(&theirs, local(1, 0, [])), "same credentials");
    borrow("authority.pem");
    refused(&server.client(&theirs, local(1, 0, [])), "same credentials");
    borrow("client.pem");
    refused(&server.client(&theirs, local(1, 0, [])), "the token is wrong");
    refused(&Options { credentials: None, ..server.client(&ours, local(1, 0, [])) }, "need credentials");

    let mut plain = TcpStream::connect(server.address).unwrap();
    plain.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    let _ = plain.read_to_end(&mut vec![]);
    eventually(|| server.lines.text().matches("turned away").count() == 4);
    assert_eq!(server.workers(), []);

    borrow("token");
    run(server.client(&theirs, local(1, 0, []))).survived();
}

#[test]
fn a_server_offers_only_what_it_was_told_to() {
    let credentials = new_credentials();
    let server =
        Running::start(&credentials, |options| (options.devices, options.worker_limit) = (vec!["gpu".into()], 2));
    let asking_for = |device: &str, options| Options { device: device.into(), ..server.client(&credentials, options) };
    refused(&asking_for("interpreter", local(1, 0, [])), "it offers gpu");
    refused(&asking_for("gpu", local(1, 0, [(Fault::Kill, 1)])), "--allow-injection");
    let both = VirtualDevice::open(&asking_for("auto", local(2, 0, []))).unwrap();
    assert!(both.info().to_string().starts_with("gpu"));
    refused(&asking_for("gpu", local(1, 0, [])), "limit of 2 workers");
    drop(both);
    eventually(|| VirtualDevice::open(&asking_for("gpu", local(1, 0, []))).is_ok());
}

#[test]
fn memory_is_capped_and_checkpoints_make_do_with_it() {
    let credentials = new_credentials();
    // Enough for the workload, and not for a copy of it.
    let limit = 7 * 8 * CELLS;
    let server =
        Running::start(&credentials, |options| (options.memory_limit, options.allow_injection) = (Some(limit), true));
    let outcome =
        run(server.client(&credentials, Options { device: "gpu".into(), ..local(1, 1, [(Fault::Kill, 90)]) }));
    assert!(outcome.survived() == [1, 1, 1] && outcome.counts.checkpoints >= 2);

    let mut device = VirtualDevice::open(&server.client(&credentials, local(1, 0, []))).unwrap();
    assert_eq!(device.info().free_bytes, Some(limit));
    device.allocate(BufferId(0), spec(2 * CELLS, BufferRole::State)).unwrap();
    // The copy that a checkpoint leaves behind gives way to the client's own buffers.
    [0, 25].into_iter().try_for_each(|step| device.mark(step)).unwrap();
    device.allocate(BufferId(1), spec(5 * CELLS, BufferRole::State)).unwrap();
    assert_eq!(device.allocate(BufferId(2), spec(1, BufferRole::State)), Err(DeviceError::OutOfMemory { bytes: 8 }));
}

#[test]
fn a_loopback_server_cannot_be_announced() {
    let credentials = ServerCredentials::load(new_credentials().path()).unwrap();
    let options =
        ServerOptions { announce: true, ..ServerOptions::new(credentials, worker_command(), Lines::default().log()) };
    assert!(Server::bind(options).err().unwrap().to_string().contains("loopback"));
}
