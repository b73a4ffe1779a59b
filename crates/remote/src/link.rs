//! A client's end of a connection to one worker.
//!
//! One thread writes and another reads, so sending never waits, whatever state the worker is in. Calls that pile up
//! while the writer is busy leave in one piece.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use blastema_device::{DeviceError, DeviceInfo, Result};
use rustls::ClientConnection;

use crate::credentials::SERVER_NAME;
use crate::process::WorkerProcess;
use crate::protocol::{self, Admission, Call, ChunkId, HEARTBEAT, Hello, Reply, Request, Setup, WorkerRequest, greet};
use crate::wire::{self, FRAME_LIMIT, Frame, HANDSHAKE_LIMIT, WireError};
use crate::{ClientCredentials, WorkerCommand, tls};

const CONNECTING_TIME: Duration = Duration::from_secs(5);
/// For a driver to start and a few small kernels to compile.
const OPENING_TIME: Duration = Duration::from_secs(120);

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
    outbox: Sender<Frame>,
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
        let (process, socket) = Setup { request, memory_limit: None }.start(command, silence).map_err(failed)?;
        let writer = socket.try_clone().map_err(|error| failed(error.into()))?;
        let mut reader = BufReader::new(socket);
        let info = await_device(&mut reader).map_err(failed)??;
        let place = format!("process {}", process.id());
        Ok(Self::begin(info, place, End::Process(process), reader, writer, silence))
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
            let end = End::Server { socket, identity };
            Ok(info.map(|info| Self::begin(info, name.to_owned(), end, reader, writer, silence)))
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
        mut reader: impl Read + Send + 'static,
        writer: impl Write + Send + 'static,
        silence: Duration,
    ) -> Self {
        let (outbox, frames) = mpsc::channel();
        // When writing fails, the reader finds out why.
        thread::spawn(move || write_calls(&frames, writer));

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
        Self { info, place, outbox, answers, chunks, loss, owed: 0, unwanted: 0, end }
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
        let _ = self.outbox.send(call.frame().clone());
    }

    /// Passes over the answers to everything sent so far.
    pub fn disregard_answers(&mut self) {
        self.unwanted = self.owed;
    }

    /// The next answer, if it comes within `patience`.
    pub fn answer(&mut self, patience: Duration) -> std::result::Result<Option<Answer>, Loss> {
        while let Some(answer) = self.wait(&self.answers, patience)? {
            self.owed = self.owed.saturating_sub(1);
            if self.unwanted == 0 {
                return Ok(Some(answer));
            }
            self.unwanted -= 1;
        }
        Ok(None)
    }

    /// The next piece of a snapshot, if it comes within `patience`.
    pub fn chunk(&self, patience: Duration) -> std::result::Result<Option<Chunk>, Loss> {
        self.wait(&self.chunks, patience)
    }

    fn wait<T>(&self, channel: &Receiver<T>, patience: Duration) -> std::result::Result<Option<T>, Loss> {
        match channel.recv_timeout(patience) {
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

fn write_calls(frames: &Receiver<Frame>, writer: impl Write) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(64 << 10, writer);
    loop {
        match frames.recv_timeout(HEARTBEAT) {
            Ok(frame) => frame.write(&mut writer)?,
            Err(RecvTimeoutError::Timeout) => Frame::new(&Request::Heartbeat).write(&mut writer)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        frames.try_iter().try_for_each(|frame| frame.write(&mut writer))?;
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
