//! The processes that share a study.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Processes that each run the same study.
pub trait Cluster {
    /// Which this is, from 0.
    fn rank(&self) -> u32;
    /// How many there are.
    fn size(&self) -> u32;
    /// Waits for all. Rank 0 gets every rank's message, in order, and the others get none.
    fn gather(&self, message: Vec<u8>) -> Vec<Vec<u8>>;
    /// Rank 0's value.
    fn broadcast(&self, value: u64) -> u64;
}

/// One process.
pub struct Alone;

impl Cluster for Alone {
    fn rank(&self) -> u32 {
        0
    }

    fn size(&self) -> u32 {
        1
    }

    fn gather(&self, message: Vec<u8>) -> Vec<Vec<u8>> {
        vec![message]
    }

    fn broadcast(&self, value: u64) -> u64 {
        value
    }
}

pub(super) fn gather<T: Serialize + DeserializeOwned>(cluster: &dyn Cluster, value: T) -> Result<Vec<T>> {
    if cluster.size() == 1 {
        return Ok(vec![value]);
    }
    let garbled =
        |error| Error::invalid("partitioning", format!("the ranks do not run the same program: {error}"));
    let messages = cluster.gather(postcard::to_stdvec(&value).map_err(garbled)?);
    messages.iter().map(|message| postcard::from_bytes(message).map_err(garbled)).collect()
}

/// Whether `holds` is true on every rank.
pub(super) fn all_agree(cluster: &dyn Cluster, holds: bool) -> Result<bool> {
    Ok(cluster.broadcast(gather(cluster, holds)?.iter().all(|&holds| holds).into()) != 0)
}

#[cfg(feature = "mpi")]
pub use world::Mpi;

#[cfg(feature = "mpi")]
mod world {
    use std::mem::ManuallyDrop;

    use mpi::Threading;
    use mpi::environment::Universe;
    use mpi::traits::{Communicator, Destination, Root, Source};

    /// MPI counts in 32 bits, so longer messages go in pieces.
    const PIECE: usize = 1 << 30;

    /// The ranks that `mpirun` started.
    ///
    /// Dropping it does not finalise MPI, which would wait for ranks that are waiting for this one: a
    /// rank that fails just exits, and the launcher ends the others. Call [`Self::finish`] on success.
    pub struct Mpi(ManuallyDrop<Universe>);

    impl Mpi {
        /// Joins the others, unless this process has done so before.
        pub fn start() -> Option<Self> {
            mpi::initialize_with_threading(Threading::Funneled)
                .map(|(universe, _)| Self(ManuallyDrop::new(universe)))
        }

        /// This rank's number among those on its machine, for choosing a GPU. Every rank must call it.
        pub fn local_rank(&self) -> usize {
            self.0.world().split_shared(0).rank() as usize
        }

        /// Leaves in good order.
        pub fn finish(self) {
            drop(ManuallyDrop::into_inner(self.0));
        }
    }

    impl super::Cluster for Mpi {
        fn rank(&self) -> u32 {
            self.0.world().rank() as u32
        }

        fn size(&self) -> u32 {
            self.0.world().size() as u32
        }

        fn gather(&self, message: Vec<u8>) -> Vec<Vec<u8>> {
            let world = self.0.world();
            if world.rank() != 0 {
                let root = world.process_at_rank(0);
                root.send(&(message.len() as u64));
                message.chunks(PIECE).for_each(|piece| root.send(piece));
                return vec![];
            }
            let receive = |rank| {
                let sender = world.process_at_rank(rank);
                let mut message = vec![0u8; sender.receive::<u64>().0 as usize];
                message.chunks_mut(PIECE).for_each(|piece| _ = sender.receive_into(piece));
                message
            };
            std::iter::once(message).chain((1..world.size()).map(receive)).collect()
        }

        fn broadcast(&self, mut value: u64) -> u64 {
            self.0.world().process_at_rank(0).broadcast_into(&mut value);
            value
        }
    }
}
