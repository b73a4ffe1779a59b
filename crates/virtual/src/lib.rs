//! A device that survives wrong results and lost workers, after fault-tolerant DS-CUDA (Oikawa et al., 2014).
//!
//! A [`VirtualDevice`] runs every call on one to four worker processes. With two or more, its caller gets the bits of
//! a fault-free run or an error; with one, it survives a lost worker but cannot see a wrong result. Six rules make
//! that so:
//!
//! 1. **Agree before delivering.** A read or `finish` returns only what all workers gave (`group`).
//! 2. **Verify before committing.** A checkpoint is compared among the workers and hashed again on arrival, and the
//!    one before is kept until then (`checkpoints`).
//! 3. **Never copy unverified state.** Workers are restored only from that checkpoint and the log (`history`).
//! 4. **Replay invisibly.** A replay delivers nothing, and must reproduce all that was delivered (`member`).
//! 5. **Assign blame,** by majority, by replay or with a spare's help. An error that every worker has is the
//!    caller's (`group`).
//! 6. **Bound everything:** retries, the log, and silence.
//!
//! A [`ForeignGroup`] does the same for the commands of a CUDA program.

mod checkpoints;
mod device;
mod endpoint;
mod events;
mod foreign;
mod group;
mod history;
mod member;
mod options;
mod pool;
mod question;

pub use device::VirtualDevice;
pub use endpoint::Endpoint;
pub use events::{Counts, Monitor};
pub use foreign::{ForeignGroup, Mode};
pub use options::{Injection, MAX_REDUNDANCY, Options};
