//! A client's end of a connection to one worker.
//!
//! One thread writes and another reads, so sending never waits, whatever state the worker is in. Calls that pile up
//! while the writer is busy leave in one piece. The first few small ones to an idle worker are written at once, since
//! the connection is sure to have room for them.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use blastema_device::{DeviceError, DeviceInfo, Result};
use rustls::ClientConnection;

use crate::credentials::SERVER_NAME;
use crate::outlet::Outlet;
use crate::process::WorkerProcess;
use crate::protocol::{self, Admission, Call, ChunkId, HEARTBEAT, Hello, Reply, Request, Setup, WorkerRequest, greet};
use crate::watch::{Watch, Watched};
use crate::wire::{self, FRAME_LIMIT, Frame, HANDSHAKE_LIMIT, WireError};
use crate::{ClientCredentials, WorkerCommand, tls};

const CONNECTING_TIME: Duration = Duration::from_secs(5);
/// For a driver to start and a few small kernels to compile.
const OPENING_TIME: Duration = Duration::from_secs(120);
/// How many calls of what size fit the least buffer that a system gives a connection.
const DIRECT_CALLS: usize = 4;
const DIRECT_BYTES: usize = 2 << 10;

/// What a worker says to a call that asks something.
pub type Answer = Result<Vec<u8>>;

/// A piece of a snapshot, with the digest of the bytes as they arrived.
pub struct Chunk {
    pub snapshot: u64,
    pub id: ChunkId,
    pub bytes: Vec<u8>,
    pub digest: protocol::Digest,
}

/// Why a link is of no more use, in words that follow the worker's name.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Loss {
    #[error("died or lost its connection")]
    Closed,
    #[error("has been silent for {} s", .0.as_secs_f64())]
    Silent(Duration),
    #[error("broke the protocol ({0})")]
    Garbled(String),
}

enum End {
    Process(WorkerProcess),
    Server { socket: TcpStream, identity: String },
}

pub struct Link {
    info: DeviceInfo,
    place: String,
    outlet: Arc<Outlet>,
    outbox: Sender<Frame>,
    /// The calls since the last that is answered, and how many more may be written without the thread.
    unanswered: usize,
    direct_calls: usize,
    watch: Watch,
    answers: Receiver<Answer>,
    chunks: Receiver<Chunk>,
    loss: Arc<OnceLock<Loss>>,
    /// Answers still to come, and how many of the first of them nobody wants.
    owed: usize,
    unwanted: usize,
    end: End,
}

impl Link {
    /// Starts a worker as a child process. It is lost after `silence` without a heartbeat.
    pub fn spawn(command: &WorkerCommand, request: WorkerRequest, silence: Duration) -> Result<Self> {
        let failed = |error: WireError| {
            DeviceError::Unavailable(format!("cannot start a worker with {}: {error}", command.program.display()))
        };
        let watch = Watch::new(request.foreign);
        let (process, socket) = Setup { request, memory_limit: None }.start(command, silence).map_err(failed)?;
        let writer = socket.try_clone().map_err(|error| failed(error.into()))?;
        let mut reader = BufReader::new(Watched(socket, watch));
        let info = await_device(&mut reader).map_err(failed)??;
        let place = format!("process {}", process.id());
        Ok(Self::begin(info, place, End::Process(process), (reader, writer), silence, watch))
    }

    /// Asks the server called `name`, at the first of `addresses` that answers, for a worker.
    pub fn connect(
        name: &str,
        addresses: &[SocketAddr],
        credentials: &ClientCredentials,
        request: WorkerRequest,
        silence: Duration,
    ) -> Result<Self> {
        let unavailable = |cause: String| DeviceError::Unavailable(format!("cannot use the server {name}: {cause}"));
        let watch = Watch::new(request.foreign);
        let attempt = || -> std::result::Result<Result<Self>, WireError> {
            let socket = reach(addresses)?;
            let name_in_certificate = SERVER_NAME.try_into().expect("a valid name");
            let tls = ClientConnection::new(credentials.tls.clone(), name_in_certificate).map_err(io::Error::other)?;
            let (mut reader, mut writer) = tls::handshake(&socket, tls)?;
            greet(&mut reader, &mut writer)?;
            wire::send(&mut writer, &Hello { token: credentials.token.clone(), request })?;
            reader.settle(silence.max(protocol::STARTING_TIME))?;
            let identity = match wire::receive(&mut reader, HANDSHAKE_LIMIT)?.0 {
                Admission::Admitted { identity } => identity,
                Admission::Refused(reason) => return Ok(Err(DeviceError::Unavailable(reason))),
            };
            let info = await_device(&mut reader)?;
            reader.settle(silence)?;
            reader.watch = watch;
            let end = End::Server { socket, identity };
            Ok(info.map(|info| Self::begin(info, name.to_owned(), end, (reader, writer), silence, watch)))
        };
        match attempt() {
            Ok(link) => link.map_err(|error| unavailable(error.to_string())),
            Err(WireError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Err(unavailable(format!("TLS failed ({error}); do both machines have the same credentials?")))
            }
            Err(error) => Err(unavailable(error.to_string())),
        }
    }

    fn begin(
        info: DeviceInfo,
        place: String,
        end: End,
        (mut reader, writer): (impl Read + Send + 'static, impl Write + Send + 'static),
        silence: Duration,
        watch: Watch,
    ) -> Self {
        let ((outbox, frames), outlet) = (mpsc::channel(), Arc::new(Outlet::new(writer)));
        let shared = outlet.clone();
        // When writing fails, the reader finds out why.
        thread::spawn(move || write_calls(&frames, &shared));

        let ((answered, answers), (drained, chunks)) = (mpsc::channel(), mpsc::channel());
        let loss = Arc::new(OnceLock::new());
        let found = loss.clone();
        thread::spawn(move || {
            let Err(error) = read_replies(&mut reader, &answered, &drained);
            // The cause is set before the channels close.
            let _ = found.set(match error {
                WireError::Silent => Loss::Silent(silence),
                WireError::Closed | WireError::Io(_) => Loss::Closed,
                error => Loss::Garbled(error.to_string()),
            });
        });
        let (unanswered, direct_calls, owed, unwanted) = (0, 0, 0, 0);
        Self {
            info,
            place,
            outlet,
            outbox,
            unanswered,
            direct_calls,
            watch,
            answers,
            chunks,
            loss,
            owed,
            unwanted,
            end,
        }
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// Where the worker is, for people.
    pub fn place(&self) -> &str {
        &self.place
    }

    /// The random name that the worker's server took when it started. It is the same at all its addresses.
    pub fn server(&self) -> Option<&str> {
        match &self.end {
            End::Server { identity, .. } => Some(identity),
            End::Process(_) => None,
        }
    }

    pub fn loss(&self) -> Option<&Loss> {
        self.loss.get()
    }

    /// Queues a call. If the link is lost, that shows when an answer is due.
    pub fn send(&mut self, call: &Call) {
        self.owed += usize::from(call.is_answered());
        self.unanswered = if call.is_answered() { 0 } else { self.unanswered + 1 };
        // Heartbeats fill the connection to a worker that has long been silent.
        let has_room = self.direct_calls > 0 && call.bytes() <= DIRECT_BYTES && self.loss().is_none();
        self.direct_calls = if has_room { self.direct_calls - 1 } else { 0 };
        self.outlet.send(call.frame().clone(), has_room, |frame| drop(self.outbox.send(frame)));
    }

    /// Passes over the answers to everything sent so far.
    pub fn disregard_answers(&mut self) {
        self.unwanted = self.owed;
    }

    /// The next answer, if it comes within `patience`.
    pub fn answer(&mut self, patience: Duration) -> std::result::Result<Option<Answer>, Loss> {
        loop {
            let received = self.watch.receive(&self.answers, patience);
            let Some(answer) = self.outcome(received)? else { return Ok(None) };
            self.owed = self.owed.saturating_sub(1);
            if (self.owed, self.unanswered) == (0, 0) {
                self.direct_calls = DIRECT_CALLS;
            }
            if self.unwanted == 0 {
                return Ok(Some(answer));
            }
            self.unwanted -= 1;
        }
    }

    /// The next piece of a snapshot, if it comes within `patience`.
    pub fn chunk(&self, patience: Duration) -> std::result::Result<Option<Chunk>, Loss> {
        self.outcome(self.chunks.recv_timeout(patience))
    }

    fn outcome<T>(&self, received: std::result::Result<T, RecvTimeoutError>) -> std::result::Result<Option<T>, Loss> {
        match received {
            Ok(item) => Ok(Some(item)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(self.loss().cloned().unwrap_or(Loss::Closed)),
        }
    }

    /// Ends the worker without waiting for it to go.
    pub fn close(&self) {
        match &self.end {
            End::Process(process) => process.kill(),
            End::Server { socket, .. } => drop(socket.shutdown(Shutdown::Both)),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

fn reach(addresses: &[SocketAddr]) -> std::result::Result<TcpStream, WireError> {
    let mut failure = io::Error::other("it has no address");
    for address in addresses {
        match TcpStream::connect_timeout(address, CONNECTING_TIME) {
            Ok(socket) => return Ok(socket),
            Err(error) => failure = error,
        }
    }
    Err(failure.into())
}

fn await_device(reader: &mut impl Read) -> std::result::Result<Result<DeviceInfo>, WireError> {
    let began = Instant::now();
    loop {
        match wire::receive(reader, FRAME_LIMIT)?.0 {
            Reply::Heartbeat if began.elapsed() > OPENING_TIME => {
                let problem = format!("a worker did not open its device in {} s", OPENING_TIME.as_secs());
                return Ok(Err(DeviceError::Unavailable(problem)));
            }
            Reply::Heartbeat => {}
            Reply::Opened(info) => return Ok(info),
            _ => return Err(WireError::Malformed("the worker answered before it was asked".into())),
        }
    }
}

fn write_calls(frames: &Receiver<Frame>, outlet: &Outlet) -> io::Result<()> {
    loop {
        let (received, mut writer) = (frames.recv_timeout(HEARTBEAT), outlet.writer());
        match received {
            Ok(frame) => outlet.write_queued(&frame, &mut writer)?,
            Err(RecvTimeoutError::Timeout) => Frame::new(&Request::Heartbeat).write(&mut *writer)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        frames.try_iter().try_for_each(|frame| outlet.write_queued(&frame, &mut writer))?;
        writer.flush()?;
    }
}

fn read_replies(
    reader: &mut impl Read,
    answers: &Sender<Answer>,
    chunks: &Sender<Chunk>,
) -> std::result::Result<std::convert::Infallible, WireError> {
    loop {
        let (reply, bytes) = wire::receive(reader, FRAME_LIMIT)?;
        let wanted = match reply {
            Reply::Heartbeat => true,
            Reply::Answer(outcome) => answers.send(outcome.map(|()| bytes)).is_ok(),
            Reply::Chunk { snapshot, id, element } => {
                chunks.send(Chunk { snapshot, id, digest: id.digest(element, &bytes), bytes }).is_ok()
            }
            Reply::Opened(_) => return Err(WireError::Malformed("the worker opened its device twice".into())),
        };
        if !wanted {
            return Err(WireError::Closed);
        }
    }
}
