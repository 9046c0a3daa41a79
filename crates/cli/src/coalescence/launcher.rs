//! Running as one of the ranks that `mpirun` started, or alone.

use quadriga_coalescence::study::{Alone, Cluster};

use crate::{Failure, Result};

/// This process's place in a cluster.
pub struct Rank<'a> {
    pub cluster: &'a dyn Cluster,
    /// Its number on its machine.
    pub local: usize,
}

pub fn launch(run: impl FnOnce(Rank) -> Result<()>) -> Result<()> {
    // Open MPI sets the first; MPICH and its kin, and Slurm with PMI, the second; Slurm with PMIx only the third.
    let is_one_of_several = |name| std::env::var(name).is_ok_and(|size| size != "1");
    let is_launched = is_one_of_several("OMPI_COMM_WORLD_SIZE") || is_one_of_several("PMI_SIZE");
    if is_launched || cfg!(feature = "mpi") && std::env::var_os("PMIX_RANK").is_some() {
        return in_cluster(run);
    }
    run(Rank { cluster: &Alone, local: 0 })
}

#[cfg(feature = "mpi")]
fn in_cluster(run: impl FnOnce(Rank) -> Result<()>) -> Result<()> {
    let mpi = quadriga_coalescence::study::Mpi::start()
        .ok_or_else(|| Failure::running("MPI has been started before in this process"))?;
    run(Rank { cluster: &mpi, local: mpi.local_rank() })?;
    mpi.finish();
    Ok(())
}

#[cfg(not(feature = "mpi"))]
fn in_cluster(_: impl FnOnce(Rank) -> Result<()>) -> Result<()> {
    Err(Failure::bad_input(
        "this program was built without MPI, so every rank would repeat the whole run: build it with `--features mpi`",
    ))
}
