//! The thread that writes a worker's replies and heartbeats.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;

use super::end_process;
use crate::outlet::Outlet;
use crate::protocol::{HEARTBEAT, Reply};
use crate::wire::Frame;

/// Beyond this the device waits for a client that does not read.
const CAPACITY: usize = 16;
/// Chunks of a snapshot may take this much of it. An answer can be held up by as many.
const CHUNK_CAPACITY: usize = 4;
/// A reply of up to this size is written sooner than the thread could be woken.
const DIRECT_BYTES: usize = 16 << 10;

enum Item {
    Frame(Frame),
    /// Half a frame, and then death.
    Truncation,
}

#[derive(Clone)]
pub struct Outbox {
    items: SyncSender<Item>,
    outlet: Arc<Outlet>,
}

impl Outbox {
    pub fn start(writer: impl Write + Send + 'static) -> Self {
        let ((items, queue), outlet) = (mpsc::sync_channel(CAPACITY), Arc::new(Outlet::new(writer)));
        let outbox = Self { items, outlet: outlet.clone() };
        thread::spawn(move || {
            if write_replies(&queue, &outlet).is_err() {
                end_process();
            }
        });
        outbox
    }

    pub fn send(&self, reply: &Reply, payload: Vec<u8>) {
        let (is_small, frame) = (payload.len() <= DIRECT_BYTES, Frame::with_payload(reply, Some(payload.into())));
        self.outlet.send(frame, is_small, |frame| drop(self.items.send(Item::Frame(frame))));
    }

    pub fn has_room_for_chunk(&self) -> bool {
        self.outlet.queued() < CHUNK_CAPACITY
    }

    pub fn truncate(&self) {
        let _ = self.items.send(Item::Truncation);
    }
}

fn write_replies(queue: &Receiver<Item>, outlet: &Outlet) -> io::Result<()> {
    loop {
        let (received, mut writer) = (queue.recv_timeout(HEARTBEAT), outlet.writer());
        match received {
            Ok(Item::Frame(frame)) => outlet.write_queued(&frame, &mut writer)?,
            Ok(Item::Truncation) => {
                let mut bytes = vec![];
                Frame::with_payload(&Reply::Answer(Ok(())), Some(vec![0; 64].into())).write(&mut bytes)?;
                writer.write_all(&bytes[..bytes.len() / 2])?;
                writer.flush()?;
                end_process();
            }
            Err(RecvTimeoutError::Timeout) => Frame::new(&Reply::Heartbeat).write(&mut *writer)?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        writer.flush()?;
    }
}
