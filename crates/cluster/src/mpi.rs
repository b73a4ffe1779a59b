//! Ranks that are MPI processes. An error inside MPI ends the whole job, which is MPI's default.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use ::mpi::environment::Universe;
use ::mpi::raw::AsRaw;
use ::mpi::traits::{Communicator as _, Equivalence as _, Source as _};
use ::mpi::{Threading, ffi};

use crate::communicator::{DATA, Transport};
use crate::direct::Direct;
use crate::{Communicator, Error, Memory, Parcel, Result};

/// MPI counts in 32 bits, so a message goes in pieces, of which only the last is shorter than this.
const PIECE_BYTES: usize = 1 << 30;

/// Tags. A direct message has no byte for its kind. Receivers take any tag, which keeps the order.
const ORDINARY: i32 = 0;
const DIRECT: i32 = 1;

/// Cray's MPICH and MVAPICH reach GPUs if these are 1. Open MPI and MPICH have a function that tells.
const CUDA_VARIABLES: [&str; 2] = ["MPICH_GPU_SUPPORT_ENABLED", "MV2_USE_CUDA"];

struct Mpi {
    /// The messages that MPI may still be reading. Their requests are in the order of their pieces.
    sending: Vec<(Vec<u8>, Vec<ffi::MPI_Request>)>,
    lent: Vec<ffi::MPI_Request>,
    universe: Universe,
}

// SAFETY: MPI was started for calls from any one thread at a time, and every call needs `&mut self`.
unsafe impl Send for Mpi {}

pub fn join() -> Result<Communicator> {
    let (universe, _) = ::mpi::initialize_with_threading(Threading::Serialized)
        .filter(|(_, granted)| *granted >= Threading::Serialized)
        .ok_or_else(|| Error::Unavailable("MPI is in use already, or does not allow threads".into()))?;
    let world = universe.world();
    Ok(Communicator::new(world.rank() as usize, world.size() as usize, Mpi { sending: vec![], lent: vec![], universe }))
}

impl Mpi {
    /// # Safety
    /// The bytes, at most a piece, must stay as they are until the request is complete.
    unsafe fn start(&self, to: usize, tag: i32, bytes: *const u8, length: usize) -> ffi::MPI_Request {
        let (world, mut request) = (self.universe.world().as_raw(), MaybeUninit::uninit());
        // SAFETY: the caller vouches for the bytes. The call sets the request.
        unsafe {
            ffi::MPI_Isend(
                bytes.cast(),
                length as i32,
                ffi::RSMPI_UINT8_T,
                to as i32,
                tag,
                world,
                request.as_mut_ptr(),
            );
            request.assume_init()
        }
    }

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
        let start = |offset: usize| {
            let piece = &message[offset..];
            // SAFETY: the message is kept, unchanged, until the request is complete.
            unsafe { self.start(to, ORDINARY, piece.as_ptr(), piece.len().min(PIECE_BYTES)) }
        };
        let requests = (0..=message.len()).step_by(PIECE_BYTES).map(start).collect();
        self.sending.push((message, requests));
    }

    fn receive(&mut self, from: usize) -> Vec<u8> {
        let world = self.universe.world();
        let next = || world.process_at_rank(from as i32).receive_vec::<u8>();
        let (mut message, status) = next();
        let mut last = message.len();
        message.extend((status.tag() == DIRECT).then_some(DATA));
        while last == PIECE_BYTES {
            let (piece, _) = next();
            last = piece.len();
            message.extend(piece);
        }
        self.tidy();
        message
    }

    fn has_message(&mut self, from: usize) -> bool {
        self.universe.world().process_at_rank(from as i32).immediate_probe().is_some()
    }

    fn direct(&mut self) -> Option<&mut dyn Direct> {
        Some(self)
    }

    fn must_be_drained(&self) -> bool {
        true
    }
}

impl Direct for Mpi {
    fn reaches(&self, memory: Memory) -> bool {
        let this = libloading::os::unix::Library::this();
        // SAFETY: it has this signature in each MPI that has it, and only reports a setting.
        let asked = || unsafe { this.get::<extern "C" fn() -> c_int>("MPIX_Query_cuda_support") }.map(|ask| ask());
        let is_set = |name| std::env::var_os(name).is_some_and(|value| value == "1");
        memory == Memory::Host || asked().map_or_else(|_| CUDA_VARIABLES.iter().any(is_set), |answer| answer == 1)
    }

    unsafe fn lend(&mut self, Parcel { peer, address, bytes }: Parcel) {
        // SAFETY: the caller keeps the bytes until `reclaim`.
        let request = unsafe { self.start(peer, DIRECT, std::ptr::with_exposed_provenance(address), bytes) };
        self.lent.push(request);
    }

    unsafe fn fill(&mut self, Parcel { peer, address, bytes }: Parcel) -> bool {
        let world = self.universe.world();
        let next = world.process_at_rank(peer as i32).probe();
        let fits = next.tag() == DIRECT && next.count(u8::equivalent_datatype()) as usize == bytes;
        if fits {
            let (to, world) = (std::ptr::with_exposed_provenance_mut(address), world.as_raw());
            // SAFETY: the caller vouches for the memory, and this is the message that was probed.
            unsafe {
                ffi::MPI_Recv(
                    to,
                    bytes as i32,
                    ffi::RSMPI_UINT8_T,
                    peer as i32,
                    DIRECT,
                    world,
                    ffi::RSMPI_STATUS_IGNORE,
                )
            };
        }
        fits
    }

    fn reclaim(&mut self) {
        // SAFETY: the requests came from `MPI_Isend`.
        unsafe { ffi::MPI_Waitall(self.lent.len() as i32, self.lent.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE) };
        self.lent.clear();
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
