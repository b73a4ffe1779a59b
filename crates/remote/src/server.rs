//! Offering this machine's devices over TCP.
//!
//! The server authenticates a client, by certificate and then by token, before it starts anything for it. Each
//! client then gets a worker process of its own, and the server only relays bytes: the keys stay out of the process
//! that runs the client's kernels, and what the client sends is decoded only there.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use rustls::ServerConnection;
use subtle::ConstantTimeEq;

use crate::credentials::random_hex;
use crate::process::WorkerProcess;
use crate::protocol::{Admission, Hello, Setup, greet};
use crate::watch::{Watch, Watched};
use crate::wire::{self, HANDSHAKE_LIMIT, WireError};
use crate::{Log, ServerCredentials, WorkerCommand, discovery, tls};

pub const DEFAULT_PORT: u16 = 7471;
/// Connections that have not yet been authenticated.
const STRANGER_LIMIT: usize = 64;

pub struct ServerOptions {
    pub listen: SocketAddr,
    pub credentials: ServerCredentials,
    pub worker: WorkerCommand,
    /// The devices that clients may have, such as `cpu` or `gpu:1`. If empty, any.
    pub devices: Vec<String>,
    pub worker_limit: usize,
    /// For each worker.
    pub thread_limit: Option<usize>,
    /// For each worker's buffers, in bytes.
    pub memory_limit: Option<u64>,
    /// A worker is ended when it or its client has sent nothing, not even a heartbeat, for this long.
    pub idle_limit: Duration,
    pub allow_injection: bool,
    /// Whether to be found by multicast DNS.
    pub announce: bool,
    pub log: Log,
}

impl ServerOptions {
    /// Listens on loopback, and neither announces itself nor lets faults be injected.
    pub fn new(credentials: ServerCredentials, worker: WorkerCommand, log: Log) -> Self {
        Self {
            listen: ([127, 0, 0, 1], DEFAULT_PORT).into(),
            credentials,
            worker,
            devices: vec![],
            worker_limit: 8,
            thread_limit: None,
            memory_limit: None,
            idle_limit: Duration::from_secs(300),
            allow_injection: false,
            announce: false,
            log,
        }
    }

    /// The offered device that best fits what a client asked for.
    fn choose_device(&self, asked: &str) -> Result<String, String> {
        let kind = |device: &'_ str| device.split(':').next().unwrap_or_default().to_owned();
        if self.devices.is_empty() || self.devices.contains(&kind(asked)) {
            return Ok(asked.to_owned());
        }
        let fitting =
            self.devices.iter().find(|offered| asked == "auto" || *offered == asked || kind(offered) == asked);
        fitting.cloned().ok_or_else(|| format!("it offers {}, not {asked:?}", self.devices.join(" and ")))
    }
}

pub struct Server {
    listener: TcpListener,
    shared: Arc<Shared>,
    _announcement: Option<discovery::Daemon>,
}

struct Shared {
    options: ServerOptions,
    identity: String,
    strangers: Arc<AtomicUsize>,
    workers: Arc<AtomicUsize>,
}

/// One of a limited number, given back when dropped.
struct Seat(Arc<AtomicUsize>);

impl Seat {
    fn take(taken: &Arc<AtomicUsize>, limit: usize) -> Option<Self> {
        let seat = Self(taken.clone());
        (taken.fetch_add(1, Ordering::SeqCst) < limit).then_some(seat)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Server {
    pub fn bind(options: ServerOptions) -> io::Result<Self> {
        if options.announce && options.listen.ip().is_loopback() {
            return Err(io::Error::other("other machines cannot reach a loopback address, so it cannot be announced"));
        }
        let (listener, identity) = (TcpListener::bind(options.listen)?, random_hex(8));
        let address = listener.local_addr()?;
        let announce = || discovery::announce(&identity, &options.credentials.group, address);
        let _announcement = options.announce.then(announce).transpose().map_err(io::Error::other)?;
        let shared = Arc::new(Shared { options, identity, strangers: Arc::default(), workers: Arc::default() });
        Ok(Self { listener, shared, _announcement })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves clients until the process ends.
    pub fn run(&self) -> ! {
        let log = &self.shared.options.log;
        loop {
            let started = self.listener.accept().and_then(|(socket, peer)| {
                let Some(seat) = Seat::take(&self.shared.strangers, STRANGER_LIMIT) else { return Ok(()) };
                let shared = self.shared.clone();
                let serve = move || {
                    if let Err(error) = shared.serve(&socket, peer, seat) {
                        (shared.options.log)(&format!("{peer} was turned away: {error}"));
                        linger(&socket);
                    }
                };
                thread::Builder::new().name("client".into()).spawn(serve).map(drop)
            });
            if let Err(error) = started {
                log(&format!("cannot accept a connection: {error}"));
                thread::sleep(Duration::from_millis(100));
            }
        }
    }
}

impl Shared {
    fn serve(&self, socket: &TcpStream, peer: SocketAddr, stranger: Seat) -> Result<(), WireError> {
        let options = &self.options;
        let tls = ServerConnection::new(options.credentials.tls.clone()).map_err(io::Error::other)?;
        let (mut reader, mut writer) = tls::handshake(socket, tls)?;
        greet(&mut reader, &mut writer)?;
        let (hello, _) = wire::receive::<Hello>(&mut reader, HANDSHAKE_LIMIT)?;
        let watch = Watch::new(hello.request.foreign);
        let (_seat, process, worker) = match self.admit(hello) {
            Ok(admitted) => admitted,
            Err(reason) => {
                wire::send(&mut writer, &Admission::Refused(reason.clone()))?;
                return Err(io::Error::other(reason).into());
            }
        };
        drop(stranger);
        wire::send(&mut writer, &Admission::Admitted { identity: self.identity.clone() })?;
        reader.settle(options.idle_limit)?;
        reader.watch = watch;
        socket.set_write_timeout(Some(options.idle_limit))?;
        (options.log)(&format!("{peer} has worker process {}", process.id()));

        // Whichever direction ends first releases the other.
        let hang_up = |_ending: io::Result<()>| {
            process.kill();
            let _ = worker.shutdown(Shutdown::Both);
            let _ = socket.shutdown(Shutdown::Read);
        };
        thread::scope(|scope| {
            scope.spawn(|| hang_up(relay(Watched(&worker, watch), writer)));
            hang_up(relay(reader, &worker));
        });
        (options.log)(&format!("{peer} is done with worker process {}", process.id()));
        Ok(())
    }

    fn admit(&self, Hello { token, mut request }: Hello) -> Result<(Seat, WorkerProcess, UnixStream), String> {
        let options = &self.options;
        if !bool::from(token.as_bytes().ct_eq(options.credentials.token.as_bytes())) {
            return Err("the token is wrong".into());
        }
        if request.injection && !options.allow_injection {
            return Err("it injects faults only when started with --allow-injection".into());
        }
        request.device = options.choose_device(&request.device)?;
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let thread_limit = options.thread_limit.unwrap_or(cores);
        request.threads = Some(request.threads.map_or(thread_limit, |threads| threads.clamp(1, thread_limit.max(1))));
        let seat = Seat::take(&self.workers, options.worker_limit)
            .ok_or_else(|| format!("it already runs its limit of {} workers", options.worker_limit))?;
        let started = Setup { request, memory_limit: options.memory_limit }.start(&options.worker, options.idle_limit);
        let (process, socket) = started.map_err(|error| format!("it cannot start a worker: {error}"))?;
        Ok((seat, process, socket))
    }
}

fn relay(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut bytes = vec![0; 256 << 10];
    loop {
        match from.read(&mut bytes) {
            Ok(0) => return Ok(()),
            Ok(count) => to.write_all(&bytes[..count])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// Closing a socket with unread bytes resets the connection, which could destroy the reason that we just sent.
fn linger(mut socket: &TcpStream) {
    let _ = socket.shutdown(Shutdown::Write);
    if socket.set_read_timeout(Some(Duration::from_millis(200))).is_ok() {
        let _ = socket.read(&mut [0; HANDSHAKE_LIMIT]);
    }
}
