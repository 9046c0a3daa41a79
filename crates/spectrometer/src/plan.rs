//! From the states of a block's heaps to the transforms that it needs, for either device.
//!
//! A frame outside a gate adds a known amount to channel 0 and nothing else, so it is counted and
//! not transformed. Only frames that straddle a change of state go into both gates.

use std::ops::Range;

use quadriga_spectrometer_kernels::gates::{GATE, LOST, SATURATED};
use quadriga_spectrometer_kernels::run::Run;

use crate::config::Config;
use crate::record::Counts;

/// The most spectra that are summed in single precision. A steady tone rounds the same way at every
/// addition, and 1024 of those can be wrong by more than 1e-5.
pub(crate) const LONGEST_SUM: u32 = 256;

/// What a spectrometer has taken in so far. With two polarisations, a pair of heaps counts as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Blocks.
    pub blocks: u64,
    /// Samples of each polarisation, lost ones included.
    pub samples: u64,
    /// Heaps, lost ones included.
    pub heaps: u64,
    /// Heaps that never arrived.
    pub lost_heaps: u64,
    /// Heaps in which the digitiser saturated.
    pub saturated_heaps: u64,
    /// Records finished.
    pub records: u64,
}

/// One gate's work in a segment.
#[derive(Clone, Debug, Default)]
pub(crate) struct GateWork {
    /// Indices into [`Batch::runs`].
    pub runs: Range<usize>,
    /// Frames that no run covers.
    pub absent: u32,
}

/// The part of a record that lies in one block.
#[derive(Clone, Debug, Default)]
pub(crate) struct Segment {
    pub gates: [GateWork; 2],
    /// The record began in an earlier block.
    pub continued: bool,
    /// The record's counts, if it ends here.
    pub finished: Option<Counts>,
}

impl Segment {
    /// Whether it is all of its record.
    pub fn is_whole(&self) -> bool {
        !self.continued && self.finished.is_some()
    }
}

/// Consecutive segments. Only the first can be continued, and only the last unfinished.
#[derive(Default)]
pub(crate) struct Batch {
    pub segments: Vec<Segment>,
    pub runs: Vec<Run>,
}

impl Batch {
    pub fn finished(&self) -> impl Iterator<Item = Counts> {
        self.segments.iter().filter_map(|segment| segment.finished)
    }
}

/// Neighbouring heaps, up to time `end`.
struct Stretch {
    end: u32,
    /// A bit for each state among them. There are several only where the state changes so often that
    /// planning each change would take the host longer than masking every frame takes the device.
    states: u8,
}

/// Heaps that are looked at together, and the most changes of state among them that are planned.
const CHUNK: usize = 64;
const FEW_CHANGES: u8 = 3;

pub(crate) struct Planner {
    config: Config,
    /// Samples in a unit: a whole number of frames.
    unit: u32,
    heap_samples: u32,
    stretches: Vec<Stretch>,
    any_saturated: bool,
    /// The first time of the block that is not planned yet.
    time: u32,
    open: Counts,
    pub totals: Totals,
}

impl Planner {
    pub fn new(config: Config, unit: usize) -> Self {
        let (stretches, open, totals) = Default::default();
        Self {
            config,
            unit: unit as u32,
            heap_samples: config.packing().turn,
            stretches,
            any_saturated: false,
            time: 0,
            open,
            totals,
        }
    }

    /// The time from one transform of a run to the next.
    pub fn advance(&self) -> u32 {
        if self.config.is_complex() { self.unit } else { 2 * self.unit }
    }

    /// Frames in the record under way.
    pub fn open_frames(&self) -> u64 {
        self.open.frames
    }

    /// Starts on a block, and returns the samples that each gate keeps. A plain one has no `states`.
    pub fn begin(&mut self, states: &[u8], samples: usize) -> [u64; 2] {
        self.stretches.clear();
        (self.time, self.any_saturated) = (0, false);
        let heap_samples = self.heap_samples;
        let mut heaps = [0; 3];
        let mut end = 0;
        let mut add = |counts: [usize; 3]| {
            let states = (0..3).fold(0, |states, i| states | u8::from(counts[i] > 0) << i);
            (0..3).for_each(|i| heaps[i] += counts[i] as u64);
            end += counts.iter().sum::<usize>() as u32 * heap_samples;
            self.stretches.pop_if(|last| last.states == states);
            self.stretches.push(Stretch { end, states });
        };
        let mut rest = states;
        while let Some(&state) = rest.first() {
            let alike = |state: u8, len| [0, 1, LOST].map(|gate| if state & GATE == gate { len } else { 0 });
            let same = 32 * rest.as_chunks().0.iter().take_while(|&&chunk| chunk == [state; 32]).count();
            let chunk;
            (chunk, rest) = rest.split_at(same.max(CHUNK).min(rest.len()));
            if same >= CHUNK {
                self.any_saturated |= state & SATURATED != 0;
                add(alike(state, same));
                continue;
            }
            self.any_saturated |= count(chunk, SATURATED, SATURATED) > 0;
            let is_same = |a: &u8, b: &u8| (a ^ b) & GATE == 0;
            if chunk.iter().zip(&chunk[1..]).map(|(a, b)| u8::from(!is_same(a, b))).sum::<u8>() <= FEW_CHANGES
            {
                chunk.chunk_by(is_same).for_each(|heaps| add(alike(heaps[0], heaps.len())));
            } else {
                add([0, 1, LOST].map(|gate| count(chunk, GATE, gate)));
            }
        }
        self.totals.blocks += 1;
        self.totals.samples += samples as u64;
        self.totals.heaps += states.len() as u64;
        self.totals.lost_heaps += heaps[usize::from(LOST)];
        if states.is_empty() {
            self.stretches.push(Stretch { end: samples as u32, states: 1 });
            return [samples as u64, 0];
        }
        [0, 1].map(|gate| heaps[gate] * u64::from(heap_samples))
    }

    /// Plans the block's next segments, at most `most`. False if none is left.
    pub fn next(&mut self, states: &[u8], most: usize, batch: &mut Batch) -> bool {
        batch.segments.clear();
        batch.runs.clear();
        let end = self.stretches.last().map_or(0, |last| last.end);
        let mut first = self.stretches.partition_point(|stretch| stretch.end <= self.time);
        while self.time < end && batch.segments.len() < most {
            let length = self.config.fft_length as u32;
            let frames = (self.config.accumulate - self.open.frames).min(((end - self.time) / length).into());
            let window = self.time..self.time + frames as u32 * length;
            while self.stretches[first].end <= window.start {
                first += 1;
            }
            let continued = self.open.frames > 0;
            let gates = [0, 1].map(|gate| self.plan_gate(states, gate, &window, first, &mut batch.runs));
            let finished = self.pass(states, frames);
            batch.segments.push(Segment { gates, continued, finished });

            // Records within one state differ only in their times, and there may be millions.
            let (stretch, len) = (&self.stretches[first], window.end - window.start);
            if !continued && stretch.states.is_power_of_two() && len.is_multiple_of(self.unit) {
                let alike = (stretch.end.saturating_sub(self.time) / len) as usize;
                self.repeat(states, alike.min(most - batch.segments.len()), batch);
            }
        }
        !batch.segments.is_empty()
    }

    /// Moves past `frames` frames, and gives the counts of the record if that ends it.
    fn pass(&mut self, states: &[u8], frames: u64) -> Option<Counts> {
        let window = self.time..self.time + frames as u32 * self.config.fft_length as u32;
        if self.any_saturated {
            self.count_saturated(states, &window);
        }
        self.open.frames += frames;
        self.time = window.end;
        (self.open.frames == self.config.accumulate).then(|| self.close())
    }

    /// Plans the next `count` records as the batch's last.
    fn repeat(&mut self, states: &[u8], count: usize, batch: &mut Batch) {
        let Some(Segment { gates, finished: Some(counts), .. }) = batch.segments.last().cloned() else {
            return;
        };
        let (runs, start) = (gates[0].runs.start..gates[1].runs.end, self.time);
        let len = counts.frames as u32 * self.config.fft_length as u32;
        for _ in 0..count {
            let (later, further) = (self.time - start + len, batch.runs.len() - runs.start);
            for i in runs.clone() {
                let run = batch.runs[i];
                let [starts, window] = [run.starts, run.window].map(|times| times.map(|time| time + later));
                batch.runs.push(Run { starts, window, ..run });
            }
            let gates = gates.each_ref().map(|GateWork { runs, absent }| GateWork {
                runs: runs.start + further..runs.end + further,
                absent: *absent,
            });
            self.open.samples = counts.samples;
            batch.segments.push(Segment {
                gates,
                continued: false,
                finished: self.pass(states, counts.frames),
            });
        }
    }

    /// A batch that ends the record under way. False if there is none.
    pub fn cut_short(&mut self, batch: &mut Batch) -> bool {
        *batch = Batch::default();
        if self.open.frames > 0 {
            batch.segments.push(Segment {
                continued: true,
                finished: Some(self.close()),
                ..Segment::default()
            });
        }
        !batch.segments.is_empty()
    }

    fn close(&mut self) -> Counts {
        self.totals.records += 1;
        std::mem::replace(&mut self.open, Counts { index: self.totals.records, ..Counts::default() })
    }

    fn count_saturated(&mut self, states: &[u8], window: &Range<u32>) {
        let heap = |time: u32| time.div_ceil(self.heap_samples) as usize;
        let states = &states[heap(window.start)..heap(window.end)];
        for gate in 0..2 {
            let count = count(states, GATE | SATURATED, gate | SATURATED) as u64;
            self.open.saturated_heaps[usize::from(gate)] += count;
            self.totals.saturated_heaps += count;
        }
    }

    /// `first` is the stretch in which the window starts.
    fn plan_gate(
        &mut self,
        states: &[u8],
        gate: u8,
        window: &Range<u32>,
        first: usize,
        runs: &mut Vec<Run>,
    ) -> GateWork {
        let unit = self.unit;
        let mut pairing = Pairing {
            first_run: runs.len(),
            runs,
            template: Run { flags: gate.into(), window: [window.start, window.end], ..Run::default() },
            unit,
            advance: self.advance(),
            waiting: None,
            next: 0,
            covered: 0,
        };
        let mut start = window.start;
        for stretch in &self.stretches[first..] {
            let end = stretch.end.min(window.end);
            if stretch.states == 1 << gate {
                self.open.samples[usize::from(gate)] += u64::from(end - start);
                let whole_from = if start == window.start { start / unit } else { start.div_ceil(unit) };
                let whole_to = if end == window.end { end.div_ceil(unit) } else { end / unit };
                pairing.add(start / unit..whole_from, true);
                pairing.add(whole_from..whole_to, false);
                pairing.add(whole_to..end.div_ceil(unit), true);
            } else if stretch.states & 1 << gate != 0 {
                let kept = kept(states, self.heap_samples, gate, start..end);
                self.open.samples[usize::from(gate)] += u64::from(kept);
                if kept > 0 {
                    pairing.add(start / unit..end.div_ceil(unit), true);
                }
            }
            start = end;
            if start == window.end {
                break;
            }
        }
        let absent = (window.end - window.start - pairing.covered) / self.config.fft_length as u32;
        GateWork { runs: pairing.finish(), absent }
    }
}

/// How many `states` have `wanted` in the bits of `mask`. Sums of bytes vectorise best.
fn count(states: &[u8], mask: u8, wanted: u8) -> usize {
    let of_chunk = |chunk: &[u8]| chunk.iter().map(|state| u8::from(state & mask == wanted)).sum::<u8>();
    states.chunks(128).map(|chunk| usize::from(of_chunk(chunk))).sum()
}

/// The samples among `times` that `gate` keeps.
fn kept(states: &[u8], heap_samples: u32, gate: u8, times: Range<u32>) -> u32 {
    let (first, end) = (times.start / heap_samples, times.end.div_ceil(heap_samples));
    let keeps = |heap: u32| u32::from(states[heap as usize] & GATE == gate);
    count(&states[first as usize..end as usize], GATE, gate) as u32 * heap_samples
        - keeps(first) * (times.start - first * heap_samples)
        - keeps(end - 1) * (end * heap_samples - times.end)
}

#[derive(Clone, Copy)]
struct Unit {
    start: u32,
    mixed: bool,
    /// It reaches outside the window.
    cut: bool,
}

/// Turns one gate's units, in order, into runs of pairs.
struct Pairing<'a> {
    runs: &'a mut Vec<Run>,
    first_run: usize,
    template: Run,
    unit: u32,
    advance: u32,
    /// A unit without a partner so far.
    waiting: Option<Unit>,
    /// The first unit that has not been added.
    next: u32,
    /// Samples of the window in the units added.
    covered: u32,
}

impl Pairing<'_> {
    fn add(&mut self, units: Range<u32>, mixed: bool) {
        let (mut start, end) = (units.start.max(self.next) * self.unit, units.end * self.unit);
        let [from, to] = self.template.window;
        while start < end {
            let cut = start < from || start + self.unit > to;
            let count = if cut { 1 } else { (end.min(to) - start) / self.unit };
            self.add_alike(Unit { start, mixed, cut }, count);
            self.covered += (start + count * self.unit).min(to) - start.max(from);
            start += count * self.unit;
            self.next = units.end;
        }
    }

    fn add_alike(&mut self, mut first: Unit, mut count: u32) {
        if self.advance == self.unit {
            return self.push([first, first], count, 0);
        }
        if let Some(waiting) = self.waiting.take() {
            self.push([waiting, first], 1, 0);
            (first.start, count) = (first.start + self.unit, count - 1);
        }
        if count >= 2 {
            self.push([first, Unit { start: first.start + self.unit, ..first }], count / 2, 0);
        }
        if count % 2 == 1 {
            self.waiting = Some(Unit { start: first.start + (count - 1) * self.unit, ..first });
        }
    }

    fn push(&mut self, units: [Unit; 2], count: u32, mut flags: u32) {
        for (unit, mixed) in units.iter().zip(Run::MIXED) {
            flags |= if unit.mixed { mixed } else { 0 } | if unit.cut { Run::IRREGULAR } else { 0 };
        }
        let starts = units.map(|unit| unit.start);
        let run = Run { starts, count, flags: flags | self.template.flags, ..self.template };
        match self.runs[self.first_run..].last_mut() {
            Some(last)
                if last.flags == run.flags && skip(*last, last.count, self.advance).starts == starts =>
            {
                last.count += count;
            }
            _ => self.runs.push(run),
        }
    }

    fn finish(mut self) -> Range<usize> {
        if let Some(last) = self.waiting.take() {
            self.push([last, Unit { mixed: false, ..last }], 1, Run::LONE);
        }
        self.first_run..self.runs.len()
    }
}

/// What is left of `run` after its first `transforms`.
#[inline]
fn skip(run: Run, transforms: u32, advance: u32) -> Run {
    let starts = run.starts.map(|start| start.wrapping_add(transforms.wrapping_mul(advance)));
    Run { starts, count: run.count - transforms, ..run }
}

/// Hands out a spectrum's transforms in portions, or as an iterator one by one.
#[derive(Clone)]
pub(crate) struct Portions<'a> {
    runs: std::slice::Iter<'a, Run>,
    current: Run,
    advance: u32,
    flags: u32,
    /// Transforms not handed out yet.
    pub left: u32,
}

impl<'a> Portions<'a> {
    #[inline]
    pub fn new(runs: &'a [Run], polarisation: usize, advance: u32) -> Self {
        let left = runs.iter().map(|run| run.count).sum();
        let flags = polarisation as u32 * Run::POLARISATION;
        Self { runs: runs.iter(), current: Run::default(), advance, flags, left }
    }

    /// A run of the next `most` transforms, or of fewer. That many must be left.
    #[inline]
    fn next_run(&mut self, most: u32) -> Run {
        if self.current.count == 0 {
            self.current = *self.runs.next().expect("`left` counts the transforms of the runs");
        }
        let run = Run {
            count: most.min(self.current.count),
            flags: self.current.flags | self.flags,
            ..self.current
        };
        self.current = skip(self.current, run.count, self.advance);
        self.left -= run.count;
        run
    }

    /// Appends the runs of the next `most` transforms, or of all that are left, and counts them.
    #[inline]
    pub fn append(&mut self, most: u32, runs: &mut Vec<Run>) -> u32 {
        let (taken, after) = (most.min(self.left), self.left.saturating_sub(most));
        while self.left > after {
            runs.push(self.next_run(self.left - after));
        }
        taken
    }

    /// Hands out the next `count` transforms together.
    pub fn split_front(&mut self, count: u32) -> Self {
        let (front, after) = (Self { left: count, ..self.clone() }, self.left - count);
        while self.left > after {
            self.next_run(self.left - after);
        }
        front
    }
}

impl Iterator for Portions<'_> {
    type Item = Run;

    #[inline]
    fn next(&mut self) -> Option<Run> {
        (self.left > 0).then(|| self.next_run(1))
    }
}
