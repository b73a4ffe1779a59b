//! Queues as a card's streams, and the events between them. Every call needs the card's context to be current.
//!
//! A call of the driver takes a microsecond, and a hop between streams more, which an exchange cannot spare. So an idle
//! stream is neither waited for nor recorded, and the host waits for an event itself if that is all a stream would do.

use std::collections::hash_map::Entry;

use blastema_device::{Event, Queue};
use cudarc::driver::result::{DriverError, event, stream};
use cudarc::driver::sys::{CUevent, CUevent_flags, CUevent_wait_flags, CUstream};
use rustc_hash::FxHashMap;

type Result<T> = std::result::Result<T, DriverError>;

#[derive(Default)]
pub(crate) struct Streams {
    /// `None` is the stream that zeroes new memory without waiting for any queue.
    streams: FxHashMap<Option<Queue>, Handle<CUstream>>,
    events: FxHashMap<Event, Handle<CUevent>>,
    /// A wait that the driver has not been told of. It is told before any more work or any signal.
    untold: Option<(Queue, CUevent)>,
}

/// It lives until [`Streams::destroy`].
struct Handle<T> {
    raw: T,
    /// Whether it may stand for work that is not done.
    is_busy: bool,
}

impl Streams {
    /// The stream to put work on.
    pub fn for_work(&mut self, queue: Option<Queue>) -> Result<CUstream> {
        self.tell()?;
        let stream = match self.streams.entry(queue) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                // Side queues carry small work that something waits for, so their blocks go first.
                let (least, greatest) = stream::get_priority_range()?;
                let priority = if queue == Some(Queue::MAIN) { least } else { greatest };
                let raw = stream::create_with_priority(stream::StreamKind::NonBlocking, priority)?;
                new.insert(Handle { raw, is_busy: false })
            }
        };
        stream.is_busy = true;
        Ok(stream.raw)
    }

    fn tell(&mut self) -> Result<()> {
        let Some((queue, event)) = self.untold.take() else { return Ok(()) };
        // SAFETY: both handles are live.
        unsafe { stream::wait_event(self.for_work(Some(queue))?, event, CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT) }
    }

    pub fn signal(&mut self, queue: Queue, event: Event) -> Result<()> {
        self.tell()?;
        let event = match self.events.entry(event) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Handle { raw: event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING)?, is_busy: false })
            }
        };
        let stream = self.streams.get(&Some(queue)).filter(|stream| stream.is_busy);
        event.is_busy = stream.is_some();
        // SAFETY: both handles are live.
        stream.map_or(Ok(()), |stream| unsafe { event::record(event.raw, stream.raw) })
    }

    /// An event that was never signalled stands for nothing.
    pub fn wait(&mut self, queue: Queue, event: Event) -> Result<()> {
        self.tell()?;
        self.untold = self.events.get(&event).filter(|event| event.is_busy).map(|event| (queue, event.raw));
        Ok(())
    }

    pub fn drain(&mut self, queue: Queue) -> Result<()> {
        if let Some((_, event)) = self.untold.take_if(|(waiting, _)| *waiting == queue) {
            // SAFETY: the handle is live.
            unsafe { event::synchronize(event) }?;
        }
        self.streams.get_mut(&Some(queue)).map_or(Ok(()), Handle::drain)
    }

    pub fn finish(&mut self) -> Result<()> {
        self.streams.values_mut().try_for_each(Handle::drain)?;
        self.untold = None;
        Ok(())
    }

    /// # Safety
    /// No stream from [`Self::for_work`] may be used again.
    pub unsafe fn destroy(&mut self) {
        let Self { streams, events, .. } = std::mem::take(self);
        // SAFETY: the handles are live, and are forgotten here.
        unsafe {
            events.into_values().for_each(|event| _ = event::destroy(event.raw));
            streams.into_values().for_each(|stream| _ = stream::destroy(stream.raw));
        }
    }
}

impl Handle<CUstream> {
    fn drain(&mut self) -> Result<()> {
        if self.is_busy {
            // SAFETY: the handle is live.
            unsafe { stream::synchronize(self.raw) }?;
            self.is_busy = false;
        }
        Ok(())
    }
}
