//! A TLS connection whose two directions belong to different threads.
//!
//! The lock on the TLS state is never held while waiting for the socket, so a peer that has stopped reading cannot
//! keep us from noticing that it has also stopped writing.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustls::Connection;

use crate::watch::Watch;

/// For the whole handshake, however slowly a peer trickles it.
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 256 << 10;

struct Shared {
    tls: Mutex<Connection>,
    socket: TcpStream,
}

impl Shared {
    fn tls(&self) -> MutexGuard<'_, Connection> {
        self.tls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Reader {
    shared: Arc<Shared>,
    received: Box<[u8]>,
    undecrypted: Range<usize>,
    deadline: Option<Instant>,
    pub watch: Watch,
}

pub struct Writer {
    shared: Arc<Shared>,
    encrypted: Vec<u8>,
}

/// Runs the TLS handshake. Its deadline also holds for what is read next, until [`Reader::settle`].
pub fn handshake(socket: &TcpStream, tls: impl Into<Connection>) -> io::Result<(Reader, Writer)> {
    socket.set_nodelay(true)?;
    socket.set_write_timeout(Some(HANDSHAKE_TIME))?;
    let mut tls = tls.into();
    tls.set_buffer_limit(None);
    let shared = Arc::new(Shared { tls: Mutex::new(tls), socket: socket.try_clone()? });
    let (received, deadline) = (vec![0; BUFFER_BYTES].into(), Some(Instant::now() + HANDSHAKE_TIME));
    let mut reader = Reader { shared: shared.clone(), received, undecrypted: 0..0, deadline, watch: Watch::default() };
    let mut writer = Writer { shared, encrypted: vec![] };
    writer.flush()?;
    while reader.shared.tls().is_handshaking() {
        let progress = reader.decrypt_more();
        // After a failure this sends the alert that tells the peer why.
        progress.and(writer.flush())?;
    }
    Ok((reader, writer))
}

impl Reader {
    /// Ends the handshake's deadline. From now on only `silence` without a byte is an error.
    pub fn settle(&mut self, silence: Duration) -> io::Result<()> {
        self.deadline = None;
        self.shared.socket.set_write_timeout(None)?;
        self.shared.socket.set_read_timeout(Some(silence))
    }

    fn decrypt_more(&mut self) -> io::Result<()> {
        let socket = &self.shared.socket;
        if self.undecrypted.is_empty() {
            if let Some(deadline) = self.deadline {
                let left = deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
                socket.set_read_timeout(Some(left.ok_or(io::ErrorKind::TimedOut)?))?;
            }
            match self.watch.read(socket, &mut self.received) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => self.undecrypted = 0..count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
                Err(error) => return Err(error),
            }
        }
        let mut tls = self.shared.tls();
        match tls.read_tls(&mut &self.received[self.undecrypted.clone()])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => self.undecrypted.start += count,
        }
        tls.process_new_packets().map(drop).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }
}

impl Read for Reader {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            let outcome = self.shared.tls().reader().read(bytes);
            match outcome {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.decrypt_more()?,
                outcome => return outcome,
            }
        }
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.shared.tls().writer().write(&bytes[..bytes.len().min(BUFFER_BYTES)])?;
        self.flush().map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encrypted.clear();
        let mut tls = self.shared.tls();
        while tls.wants_write() {
            tls.write_tls(&mut self.encrypted)?;
        }
        drop(tls);
        (&self.shared.socket).write_all(&self.encrypted)
    }
}
