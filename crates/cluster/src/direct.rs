//! Messages straight from and into a device's memory, as a CUDA-aware MPI can carry them.
//!
//! Their sender must wait until they are received, which cannot take for ever either. A rank in the same exchange
//! receives all that it is due, even after an error. Any other is on its way there, or has given up and is draining.

use crate::communicator::Connections;
use crate::{Communicator, Error, Result};

/// Below MPI's limit on a count, and below the pieces of an ordinary message.
const MOST_BYTES: usize = 1 << 29;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Host,
    Gpu,
}

/// Bytes in this process's address space, and the rank that they go to or come from.
#[derive(Clone, Copy, Debug)]
pub struct Parcel {
    pub peer: usize,
    pub address: usize,
    pub bytes: usize,
}

/// The unsafe methods need parcels of at most [`MOST_BYTES`], in memory that the transport reaches.
pub(crate) trait Direct {
    fn reaches(&self, memory: Memory) -> bool;

    /// Starts to send. The bytes must stay as they are until [`Self::reclaim`].
    unsafe fn lend(&mut self, parcel: Parcel);

    /// Waits for the peer's next message, and receives it only if it was lent and has the parcel's size.
    unsafe fn fill(&mut self, parcel: Parcel) -> bool;

    /// Waits until all that was lent has gone.
    fn reclaim(&mut self);
}

fn pieces(parcels: impl Iterator<Item = Parcel>) -> impl Iterator<Item = Parcel> {
    parcels.flat_map(|Parcel { peer, address, bytes }| {
        let piece = move |done| Parcel { peer, address: address + done, bytes: MOST_BYTES.min(bytes - done) };
        (0..bytes).step_by(MOST_BYTES).map(piece)
    })
}

impl Communicator {
    /// Whether [`Self::exchange_directly`] can be given such memory.
    pub fn reaches(&self, memory: Memory) -> bool {
        !self.is_alone() && self.connections().transport.direct().is_some_and(|direct| direct.reaches(memory))
    }

    /// Sends and receives parcels. When it returns, with or without an error, none is in use any more.
    ///
    /// # Safety
    /// The parcels must lie apart, in memory that this communicator [reaches](Self::reaches) and that nothing else
    /// touches meanwhile.
    pub unsafe fn exchange_directly(
        &self,
        sent: impl Iterator<Item = Parcel>,
        received: impl Iterator<Item = Parcel>,
    ) -> Result<()> {
        let mut connections = self.connections();
        // SAFETY: the caller vouches for the parcels, and they are reclaimed below.
        pieces(sent).for_each(|parcel| unsafe { connections.direct().lend(parcel) });
        let mut receive = |parcel: Parcel| {
            connections.require_present(parcel.peer)?;
            // SAFETY: the caller vouches for the parcel.
            if unsafe { connections.direct().fill(parcel) } {
                return Ok(());
            }
            connections.receive(parcel.peer).and(Err(Error::Unexpected(parcel.peer)))
        };
        let mut outcome = Ok(());
        for parcel in pieces(received) {
            outcome = outcome.and(receive(parcel));
        }
        connections.direct().reclaim();
        outcome
    }
}

impl Connections {
    fn direct(&mut self) -> &mut dyn Direct {
        self.transport.direct().expect("it reaches some memory")
    }
}
