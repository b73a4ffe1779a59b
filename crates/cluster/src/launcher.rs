//! Noticing that `mpirun` or `srun` started this process.

use crate::{Communicator, Error, Result};

/// Where Open MPI, the PMI of MPICH and Intel MPI, MVAPICH and `srun` put the number of ranks. A batch script that
/// Slurm runs has no step, so a plain command in one is not taken for a rank.
const SIZE_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

/// Connects to the other ranks that a launcher started. Without a launcher, the rank is alone and MPI is not touched.
///
/// It is an error if there are others that cannot be reached, since each would do the whole run and write the same
/// files.
pub fn join_launched_ranks() -> Result<Communicator> {
    let size = SIZE_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
    match size {
        Some(size @ 2..) => join(size),
        _ => Ok(Communicator::default()),
    }
}

#[cfg(feature = "mpi")]
fn join(size: usize) -> Result<Communicator> {
    let ranks = crate::mpi::join()?;
    if ranks.is_alone() {
        return Err(Error::Unavailable(format!(
            "{size} ranks were started, but MPI sees only this one; use the `mpirun` of the MPI that Blastema was \
             built with, or `srun --mpi=pmix`"
        )));
    }
    Ok(ranks)
}

#[cfg(not(feature = "mpi"))]
fn join(size: usize) -> Result<Communicator> {
    Err(Error::Unavailable(format!(
        "{size} ranks were started, but this build has no MPI; rebuild it with `cargo build --release --features mpi`"
    )))
}
