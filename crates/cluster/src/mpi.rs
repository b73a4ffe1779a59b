//! Ranks that are MPI processes. An error inside MPI ends the whole job, which is MPI's default.

use std::mem::MaybeUninit;

use ::mpi::environment::Universe;
use ::mpi::raw::AsRaw;
use ::mpi::traits::{Communicator as _, Source as _};
use ::mpi::{Threading, ffi};

use crate::communicator::Transport;
use crate::{Communicator, Error, Result};

/// MPI counts in 32 bits, so a message goes in pieces, of which only the last is shorter than this.
const PIECE_BYTES: usize = 1 << 30;

struct Mpi {
    /// The messages that MPI may still be reading. Their requests are in the order of their pieces.
    sending: Vec<(Vec<u8>, Vec<ffi::MPI_Request>)>,
    universe: Universe,
}

// SAFETY: MPI was started for calls from any one thread at a time, and every call needs `&mut self`.
unsafe impl Send for Mpi {}

pub fn join() -> Result<Communicator> {
    let (universe, _) = ::mpi::initialize_with_threading(Threading::Serialized)
        .filter(|(_, granted)| *granted >= Threading::Serialized)
        .ok_or_else(|| Error::Unavailable("MPI is in use already, or does not allow threads".into()))?;
    let world = universe.world();
    Ok(Communicator::new(world.rank() as usize, world.size() as usize, Mpi { sending: vec![], universe }))
}

impl Mpi {
    /// Frees the messages that have gone.
    fn tidy(&mut self) {
        self.sending.retain_mut(|(_, requests)| {
            let mut done = 0;
            // SAFETY: the requests came from `MPI_Isend`, and their message is alive.
            unsafe {
                ffi::MPI_Testall(requests.len() as i32, requests.as_mut_ptr(), &mut done, ffi::RSMPI_STATUSES_IGNORE)
            };
            done == 0
        });
    }
}

impl Transport for Mpi {
    fn send(&mut self, to: usize, message: Vec<u8>) {
        let world = self.universe.world();
        let start = |offset: usize| {
            let (piece, mut request) = (&message[offset..], MaybeUninit::uninit());
            let (bytes, length) = (piece.as_ptr().cast(), piece.len().min(PIECE_BYTES) as i32);
            // SAFETY: the message is kept, unchanged, until the request is complete. The call sets the request.
            unsafe {
                ffi::MPI_Isend(bytes, length, ffi::RSMPI_UINT8_T, to as i32, 0, world.as_raw(), request.as_mut_ptr());
                request.assume_init()
            }
        };
        let requests = (0..=message.len()).step_by(PIECE_BYTES).map(start).collect();
        self.sending.push((message, requests));
    }

    fn receive(&mut self, from: usize) -> Vec<u8> {
        let world = self.universe.world();
        let next = || world.process_at_rank(from as i32).receive_vec::<u8>().0;
        let mut message = next();
        let mut last = message.len();
        while last == PIECE_BYTES {
            let piece = next();
            last = piece.len();
            message.extend(piece);
        }
        self.tidy();
        message
    }

    fn must_be_drained(&self) -> bool {
        true
    }
}

impl Drop for Mpi {
    /// Every rank receives up to each other's farewell, so all messages do go.
    fn drop(&mut self) {
        while !self.sending.is_empty() {
            self.tidy();
        }
    }
}
