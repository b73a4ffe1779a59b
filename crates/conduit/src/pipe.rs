//! A byte stream between two processes, through a ring of shared memory in each direction.
//!
//! A launch must cost less than a system call can. So bytes are only copied into the ring, and a side that has
//! nothing to do watches it for a while. Only then does it say that it sleeps and read from a socket, on which the
//! other side wakes it. The socket's end also tells it that the other side is gone.

use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::ptr::{copy_nonoverlapping, null_mut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const RING_BYTES: usize = 4 << 20;
/// Long transfers are published in steps, so that both sides copy at once.
const STEP_BYTES: usize = 256 << 10;

#[repr(C, align(128))]
struct Counter(AtomicUsize);

/// What one side changes. All zeros is the initial state.
#[repr(C)]
struct Side {
    written: Counter,
    read: Counter,
    asleep: Counter,
}

#[repr(C)]
struct Shared {
    sides: [Side; 2],
    rings: [[u8; RING_BYTES]; 2],
}

/// Linux's `msghdr` and `cmsghdr`, for one byte and one descriptor.
#[repr(C)]
struct Message([usize; 2], *mut [usize; 2], usize, *mut Rights, usize, c_int);
#[repr(C)]
struct Rights(usize, c_int, c_int, c_int);

const READ_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;
const NO_SIGNAL: c_int = 0x4000;
const CLOSE_ON_EXEC: c_int = 0x4000_0000;

unsafe extern "C" {
    fn memfd_create(name: *const c_char, flags: c_int) -> c_int;
    fn mmap(at: *mut c_void, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> *mut c_void;
    fn munmap(at: *mut c_void, bytes: usize) -> c_int;
    fn send(socket: c_int, bytes: *const c_void, length: usize, flags: c_int) -> isize;
    fn sendmsg(socket: c_int, message: *const Message, flags: c_int) -> isize;
    fn recvmsg(socket: c_int, message: *mut Message, flags: c_int) -> isize;
}

pub struct Pipe {
    shared: *mut Shared,
    side: usize,
    socket: UnixStream,
    /// How long it watches the ring before it sleeps.
    patience: Duration,
}

// SAFETY: the mapping belongs to the pipe, and not to a thread.
unsafe impl Send for Pipe {}

/// Sends or receives a descriptor by `transfer`.
fn pass(descriptor: c_int, transfer: impl Fn(&mut Message) -> isize) -> io::Result<c_int> {
    // A length without its padding, `SOL_SOCKET` and `SCM_RIGHTS`.
    let (mut byte, mut rights) = (0_u8, Rights(size_of::<usize>() + 3 * size_of::<c_int>(), 1, 1, descriptor));
    let mut data = [(&raw mut byte).expose_provenance(), 1];
    loop {
        match transfer(&mut Message([0; 2], &mut data, 1, &mut rights, size_of::<Rights>(), 0)) {
            1 if rights.3 >= 0 => return Ok(rights.3),
            -1 if io::Error::last_os_error().kind() == ErrorKind::Interrupted => {}
            _ => return Err(ErrorKind::UnexpectedEof.into()),
        }
    }
}

impl Pipe {
    /// Makes the rings, and hands them to the [`Self::join`] at the other end of `socket`.
    pub fn offer(socket: UnixStream, patience: Duration) -> io::Result<Self> {
        // SAFETY: the name ends in NUL, and the flag is `MFD_CLOEXEC`.
        let descriptor = unsafe { memfd_create(c"blastema".as_ptr(), 1) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new.
        let file = unsafe { File::from_raw_fd(descriptor) };
        file.set_len(size_of::<Shared>() as u64)?;
        // SAFETY: `pass` gives a message whose parts are all live.
        pass(descriptor, |message| unsafe { sendmsg(socket.as_raw_fd(), message, NO_SIGNAL) })?;
        Self::map(&file, 0, socket, patience)
    }

    pub fn join(socket: UnixStream, patience: Duration) -> io::Result<Self> {
        // SAFETY: `pass` gives a message whose parts are all live.
        let descriptor = pass(-1, |message| unsafe { recvmsg(socket.as_raw_fd(), message, CLOSE_ON_EXEC) })?;
        // SAFETY: the descriptor has just arrived.
        Self::map(&unsafe { File::from_raw_fd(descriptor) }, 1, socket, patience)
    }

    fn map(file: &File, side: usize, socket: UnixStream, patience: Duration) -> io::Result<Self> {
        // SAFETY: a new mapping at an address of the system's choice disturbs nothing.
        let shared = unsafe { mmap(null_mut(), size_of::<Shared>(), READ_WRITE, MAP_SHARED, file.as_raw_fd(), 0) };
        if shared.addr() == usize::MAX {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { shared: shared.cast(), side, socket, patience })
    }

    /// Ours and theirs.
    fn sides(&self) -> (&Side, &Side) {
        // SAFETY: the mapping lives as long as the pipe, and these are all atomics.
        let sides = unsafe { &(*self.shared).sides };
        (&sides[self.side], &sides[1 - self.side])
    }

    /// Where `position` lies in a side's ring, and how many bytes may be copied there at once.
    fn window(&self, side: usize, position: usize) -> (*mut u8, usize) {
        let offset = position % RING_BYTES;
        // SAFETY: the offset lies in the ring.
        let start = unsafe { (&raw mut (*self.shared).rings[side]).cast::<u8>().add(offset) };
        (start, (RING_BYTES - offset).min(STEP_BYTES))
    }

    /// Waits until `available` is not zero, and gives it. Zero means that the other side is gone.
    fn wait(&self, available: impl Fn() -> usize) -> usize {
        let mut start = None;
        while available() == 0 {
            if start.get_or_insert_with(Instant::now).elapsed() < self.patience {
                (0..64).for_each(|_| std::hint::spin_loop());
                std::thread::yield_now();
                continue;
            }
            self.sides().0.asleep.0.store(1, SeqCst);
            if available() == 0 {
                match (&self.socket).read(&mut [0; 64]) {
                    Ok(1..) => {}
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    _ => break,
                }
            }
        }
        available()
    }

    fn publish(&self, counter: &Counter, value: usize) {
        counter.0.store(value, SeqCst);
        let asleep = &self.sides().1.asleep.0;
        if asleep.load(SeqCst) != 0 && asleep.swap(0, SeqCst) != 0 {
            // SAFETY: it reads the one byte. If it fails, the next wait finds the other side gone.
            while unsafe { send(self.socket.as_raw_fd(), [0_u8].as_ptr().cast(), 1, NO_SIGNAL) } < 0
                && io::Error::last_os_error().kind() == ErrorKind::Interrupted
            {}
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let (ours, theirs) = self.sides();
        let position = ours.read.0.load(SeqCst);
        let (start, room) = self.window(1 - self.side, position);
        let count = self.wait(|| theirs.written.0.load(SeqCst).wrapping_sub(position)).min(room).min(bytes.len());
        // SAFETY: the window lies in the ring, and the other side leaves it alone until we publish.
        unsafe { copy_nonoverlapping(start, bytes.as_mut_ptr(), count) };
        self.publish(&ours.read, position.wrapping_add(count));
        Ok(count)
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (ours, theirs) = self.sides();
        let position = ours.written.0.load(SeqCst);
        let (start, room) = self.window(self.side, position);
        let free = || RING_BYTES.saturating_sub(position.wrapping_sub(theirs.read.0.load(SeqCst)));
        let count = self.wait(free).min(room).min(bytes.len());
        // SAFETY: the window lies in the ring, and the other side leaves it alone until we publish.
        unsafe { copy_nonoverlapping(bytes.as_ptr(), start, count) };
        self.publish(&ours.written, position.wrapping_add(count));
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        // SAFETY: `map` made the mapping, and nothing refers to it any more.
        unsafe { munmap(self.shared.cast(), size_of::<Shared>()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_a_ring_arrives_in_order_and_the_end_is_seen() {
        let (near, far) = UnixStream::pair().unwrap();
        let sent: Vec<u8> = (0..3 * RING_BYTES + 17).map(|index| (index % 251) as u8).collect();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut pipe = Pipe::join(far, Duration::ZERO).unwrap();
                sent.chunks(99_991).for_each(|piece| pipe.write_all(piece).unwrap());
            });
            let (mut pipe, mut arrived) = (Pipe::offer(near, Duration::ZERO).unwrap(), vec![]);
            pipe.read_to_end(&mut arrived).unwrap();
            assert!(arrived == sent);
            assert_eq!(pipe.write_all(&sent).unwrap_err().kind(), ErrorKind::WriteZero);
        });
    }
}
