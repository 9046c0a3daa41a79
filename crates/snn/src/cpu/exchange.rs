//! How the workers tell each other their spikes.
//!
//! Each has two outboxes, used in turn. Waiting for every outbox of a window is the only
//! synchronisation: a worker cannot get two windows ahead, because it needs the slowest one's spikes.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use quadriga_snn_kernels::layout::Spike;

use crate::plan::Plan;

/// Polls before a waiting worker starts to offer its core to others.
const SPINS: u32 = 500;

/// The number of the window that it holds, from 1; the count of spikes; then the spikes.
type Outbox = Vec<AtomicU32>;

pub struct Exchange {
    outboxes: [Vec<Outbox>; 2],
    failed: AtomicBool,
}

/// Tells the others, if a worker panics, to stop waiting for it.
pub struct Presence<'a>(&'a AtomicBool);

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.store(true, Relaxed);
        }
    }
}

impl Exchange {
    pub fn new(plan: &Plan) -> Self {
        // The spare words keep two outboxes off one cache line.
        let words = 2 + plan.emitters as usize * plan.layout.window as usize + 32;
        let outboxes =
            [(); 2].map(|()| (0..plan.layout.partitions).map(|_| bytemuck::zeroed_vec(words)).collect());
        Self { outboxes, failed: false.into() }
    }

    /// Starts the windows at 1 again.
    pub fn reset(&self) {
        self.outboxes.iter().flatten().for_each(|outbox| outbox[0].store(0, Relaxed));
    }

    pub fn join(&self) -> Presence<'_> {
        Presence(&self.failed)
    }

    pub fn post(&self, window: u32, partition: u32, spikes: &[Spike]) {
        let outbox = &self.outboxes[window as usize % 2][partition as usize];
        outbox[2..].iter().zip(spikes).for_each(|(word, spike)| word.store(spike.0, Relaxed));
        outbox[1].store(spikes.len() as u32, Relaxed);
        outbox[0].store(window, Release);
    }

    /// Appends the spikes of every worker, waiting for those that have not posted.
    pub fn gather(&self, window: u32, spikes: &mut Vec<Spike>) {
        for outbox in &self.outboxes[window as usize % 2] {
            let mut polls = 0;
            while outbox[0].load(Acquire) != window {
                assert!(!self.failed.load(Relaxed), "another worker failed");
                if polls < SPINS {
                    polls += 1;
                    std::hint::spin_loop();
                } else {
                    std::thread::yield_now();
                }
            }
            let count = outbox[1].load(Relaxed) as usize;
            spikes.extend(outbox[2..][..count].iter().map(|word| Spike(word.load(Relaxed))));
        }
    }
}
