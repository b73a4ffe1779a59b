//! The thread that writes a worker's replies and heartbeats.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;

use super::end_process;
use crate::protocol::{HEARTBEAT, Reply};
use crate::wire::Frame;

/// Beyond this the device waits for a client that does not read.
const CAPACITY: usize = 16;
/// Chunks of a snapshot may take this much of it. An answer can be held up by as many.
const CHUNK_CAPACITY: usize = 4;

enum Item {
    Frame(Frame),
    /// Half a frame, and then death.
    Truncation,
}

#[derive(Clone)]
pub struct Outbox {
    items: SyncSender<Item>,
    unsent: Arc<AtomicUsize>,
}

impl Outbox {
    pub fn start(writer: impl Write + Send + 'static) -> Self {
        let ((items, queue), unsent) = (mpsc::sync_channel(CAPACITY), Arc::new(AtomicUsize::new(0)));
        let outbox = Self { items, unsent: unsent.clone() };
        thread::spawn(move || {
            if write_replies(&queue, &unsent, BufWriter::new(writer)).is_err() {
                end_process();
            }
        });
        outbox
    }

    pub fn send(&self, reply: &Reply, payload: Vec<u8>) {
        self.unsent.fetch_add(1, Ordering::Relaxed);
        let _ = self.items.send(Item::Frame(Frame::with_payload(reply, Some(payload.into()))));
    }

    pub fn has_room_for_chunk(&self) -> bool {
        self.unsent.load(Ordering::Relaxed) < CHUNK_CAPACITY
    }

    pub fn truncate(&self) {
        let _ = self.items.send(Item::Truncation);
    }
}

fn write_replies(queue: &Receiver<Item>, unsent: &AtomicUsize, mut writer: impl Write) -> io::Result<()> {
    loop {
        match queue.recv_timeout(HEARTBEAT) {
            Ok(Item::Frame(frame)) => {
                frame.write(&mut writer)?;
                unsent.fetch_sub(1, Ordering::Relaxed);
            }
            Ok(Item::Truncation) => {
                let mut bytes = vec![];
                Frame::with_payload(&Reply::Answer(Ok(())), Some(vec![0; 64].into())).write(&mut bytes)?;
                writer.write_all(&bytes[..bytes.len() / 2])?;
                writer.flush()?;
                end_process();
            }
            Err(RecvTimeoutError::Timeout) => Frame::new(&Reply::Heartbeat).write(&mut writer)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        writer.flush()?;
    }
}
