//! One thread's loop over windows.

use std::sync::atomic::Ordering::Relaxed;

use quadriga_snn_kernels::generate::row;
use quadriga_snn_kernels::handler::Contest;
use quadriga_snn_kernels::impact::{ADD_WIDE, Entry, POST, Partition};
use quadriga_snn_kernels::layout::{Clock, Layout, Run, Spike};
use quadriga_snn_kernels::memory::{Host, Memory};
use quadriga_snn_kernels::models::dispatch;
use quadriga_snn_kernels::plasticity::{self, additive, trace};
use quadriga_snn_kernels::record::Record;
use quadriga_snn_kernels::team::Alone;
use quadriga_snn_kernels::tier::{Full, Lean};

use super::drive::drive;
use super::exchange::Exchange;
use super::neurons::Update;
use super::rows::{Rows, SharedEntry};
use super::vectorised;
use crate::engine::Batch;

pub struct Worker<'a> {
    pub layout: &'a Layout,
    pub index: u32,
    pub hot: &'a mut [u32],
    pub cold: &'a mut [u32],
    pub rows: &'a Rows,
    pub exchange: &'a Exchange,
    pub batch: &'a Batch,
}

/// A worker's part of a harvest.
#[derive(Default)]
pub struct Part {
    pub steps: u32,
    pub log: Vec<u64>,
    /// Words, each after its place among all samples.
    pub samples: Vec<(u32, u32)>,
}

/// The rows of one partition.
#[derive(Clone, Copy)]
struct OwnRows<'a>(&'a Rows, &'a Layout, u32);

impl<'a> OwnRows<'a> {
    #[inline(always)]
    fn of(self, source: u32) -> &'a [SharedEntry] {
        self.0.row(row(self.1, source, self.2))
    }
}

impl plasticity::Rows for OwnRows<'_> {
    #[inline(always)]
    fn set_payload(&self, source: u32, rank: u32, payload: u32) {
        self.of(source)[rank as usize][1].store(payload, Relaxed);
    }
}

type Own<'a> = Partition<'a, Host<'a>, Host<'a>>;

impl Worker<'_> {
    fn own(&mut self) -> Own<'_> {
        Partition { layout: self.layout, hot: Host::new(self.hot), cold: Host::new(self.cold) }
    }

    pub fn run(mut self) -> Part {
        let (layout, batch, exchange, _present) =
            (self.layout, self.batch, self.exchange, self.exchange.join());
        let (header, rows) = (self.own().header(), OwnRows(self.rows, layout, self.index));
        let (mut clock, mut part) = (batch.clock, Part::default());
        let (mut spikes, mut learners, mut logged) = (Vec::new(), Vec::new(), 0);
        for number in 1.. {
            let window = clock.window::<Full>(layout, batch.steps);
            if window == 0 || logged > batch.spike_limit as usize {
                break;
            }
            if header.feeds.len > 0 {
                vectorised(
                    #[inline(always)]
                    || drive(layout, self.hot, &header, &clock, window),
                );
            }
            let (mut now, stride) = (clock, if layout.has(Layout::LEARNERS) { 1 } else { window });
            while now.done < clock.done + window {
                if layout.has(Layout::TRACE) {
                    vectorised(
                        #[inline(always)]
                        || trace::arrivals::<Full, _, _>(&self.own(), &Alone, &now),
                    );
                }
                for i in 0..header.runs.len {
                    let run = Run::read(self.hot, header.runs.address::<Run>(i));
                    let (hot, spikes, learners) = (&mut *self.hot, &mut spikes, &mut learners);
                    dispatch(
                        run.model,
                        Update { layout, hot, run, clock: &now, steps: stride, spikes, learners },
                    );
                }
                let own = self.own();
                for i in 0..header.contests.len {
                    let contest: Contest = own.hot.record(header.contests.address::<Contest>(i));
                    let emit = |source| spikes.push(Spike::new(source, now.done));
                    contest.decide(&own, &Alone, now.step(), emit);
                }
                for learner in learners.drain(..) {
                    vectorised(
                        #[inline(always)]
                        || learner.train::<Full, _, _>(&own, &rows, &Alone, now.step()),
                    );
                }
                now = now.after(layout, stride);
            }
            part.log.extend(spikes.iter().map(|spike| spike.logged(&clock)));
            if layout.partitions > 1 {
                exchange.post(number, self.index, &spikes);
                spikes.clear();
                exchange.gather(number, &mut spikes);
            }
            logged += spikes.len();
            if !batch.inputs.is_empty() {
                let [from, to] =
                    [clock.done, now.done].map(|done| batch.input_starts[done as usize] as usize);
                spikes.extend(&batch.inputs[from..to]);
            }
            let own = self.own();
            vectorised(
                #[inline(always)]
                || deliver(&own, rows, &spikes, &clock),
            );
            spikes.clear();
            for i in (0..header.runs.len).take_while(|_| layout.has(Layout::ADDITIVE)) {
                additive::learn(&own, &rows, &Alone, header.runs.address::<Run>(i), &clock);
            }
            for probe in (0..header.probes.len).take_while(|_| now.samples != clock.samples) {
                let [address, place] = [0, 1].map(|word| own.cold.get(header.probes.at + 2 * probe + word));
                part.samples.push((clock.samples * layout.sample_words + place, own.hot.get(address)));
            }
            clock = now;
        }
        Part { steps: clock.done, ..part }
    }
}

#[inline(always)]
fn deliver(general: &Own, rows: OwnRows, spikes: &[Spike], clock: &Clock) {
    // A copy, which the compiler can keep in registers past the stores to the ring.
    let layout = *general.layout;
    let own = Partition { layout: &layout, ..*general };
    for spikes in spikes.chunks(16) {
        // Touching each row first lets their cache misses overlap.
        for spike in spikes {
            rows.of(spike.source())
                .iter()
                .step_by(8)
                .take(4)
                .for_each(|entry| _ = std::hint::black_box(entry[0].load(Relaxed)));
        }
        for spike in spikes {
            let offset = spike.offset(clock);
            let (slot, step) = (layout.slot_after(clock.slot, offset), clock.step() + u64::from(offset));
            for [place, payload] in rows.of(spike.source()) {
                let entry = Entry { place: place.load(Relaxed), payload: payload.load(Relaxed) };
                if entry.place < ADD_WIDE {
                    own.apply::<Lean>(entry, slot, step);
                } else if entry.place < POST {
                    own.land::<Full>(entry, slot, step);
                } else {
                    apply_rare(general, entry, slot, step);
                }
            }
        }
    }
}

/// Out of line, which keeps the loop over plain entries tight.
#[cold]
#[inline(never)]
fn apply_rare(own: &Own, entry: Entry, slot: u32, step: u64) {
    own.apply::<Full>(entry, slot, step)
}
