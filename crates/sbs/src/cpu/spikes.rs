//! Loads or draws the spikes of a tile of populations, a stretch of slots at a time.

use std::ops::Range;
use std::slice;

use bytemuck::Pod;
use quadriga_sbs_kernels::memory::{Fault, Memory};
use quadriga_sbs_kernels::update::Job;

use super::{Host, raw};

/// The most populations in a tile.
pub(super) const TILE: usize = 64;
/// The most slots in a stretch; a multiple of four.
pub(super) const STRETCH: usize = 64;

/// One slot's row of weights for each population of a tile; row S if there is no spike.
pub(super) type Rows = [u32; TILE];

/// Fills `rows` with the slots from `first` on.
#[inline(always)]
pub(super) fn fill(job: &Job, tile: Range<u32>, first: u32, rows: &mut [Rows], ended: &mut [bool; TILE]) {
    match job.spike_bytes {
        0 => draw(job, tile, first, rows),
        1 => load::<u8>(job, tile, first, rows, ended),
        2 => load::<u16>(job, tile, first, rows, ended),
        4 => load::<i32>(job, tile, first, rows, ended),
        _ => load::<i64>(job, tile, first, rows, ended),
    }
}

#[inline(always)]
fn load<T: Pod + Into<i64>>(
    job: &Job,
    tile: Range<u32>,
    first: u32,
    rows: &mut [Rows],
    ended: &mut [bool; TILE],
) {
    let mut number = tile.start;
    // The populations of one image have their spikes side by side.
    while number < tile.end {
        let (len, p) = (
            (tile.end - number).min(job.positions.get() - job.positions.split(number).1),
            (number - tile.start) as usize,
        );
        // Setting up a vector loop costs more than a few spikes do.
        if len < 8 {
            load_run::<T>(job, number, first, rows, p..p + 1, ended);
            number += 1;
        } else {
            load_run::<T>(job, number, first, rows, p..p + len as usize, ended);
            number += len;
        }
    }
}

/// For the tile's populations in `run`, which belong to one image and start with `number`.
#[inline(always)]
fn load_run<T: Pod + Into<i64>>(
    job: &Job,
    number: u32,
    first: u32,
    rows: &mut [Rows],
    run: Range<usize>,
    ended: &mut [bool; TILE],
) {
    let ((image, position), positions, inputs) =
        (job.positions.split(number), job.positions.get() as usize, job.inputs);
    let (ended, train) = (&mut ended[run.clone()], job.spikes.cast::<T>());
    let mut some_ended = job.negative_ends != 0 && ended.contains(&true);
    let mut at = (image as usize * job.slots as usize + first as usize) * positions + position as usize;
    for rows in rows {
        let (rows, mut greatest) = (&mut rows[run.clone()], 0);
        // SAFETY: the run lies within one slot of one image; see `Host`.
        let spikes = unsafe { slice::from_raw_parts(raw(train.add(at)), rows.len()) };
        for (row, &spike) in rows.iter_mut().zip(spikes) {
            *row = spike.into().cast_unsigned().min(inputs.into()) as u32;
            greatest = greatest.max(*row);
        }
        if greatest == inputs || some_ended {
            some_ended = sort_out(job, at, spikes, rows, ended);
        }
        at += positions;
    }
}

/// Reports spikes that are too large and ends trains. Returns whether any has ended.
fn sort_out<T: Pod + Into<i64>>(
    job: &Job,
    at: usize,
    spikes: &[T],
    rows: &mut [u32],
    ended: &mut [bool],
) -> bool {
    if let Some(bad) = spikes.iter().position(|&spike| spike.into() >= job.inputs.into()) {
        let before = job.first_image * u64::from(job.slots) * u64::from(job.positions.get());
        Host.report(job.status, Fault::Spikes as u32, before + (at + bad) as u64);
    }
    if job.negative_ends == 0 {
        return false;
    }
    for ((&spike, row), ended) in spikes.iter().zip(rows).zip(ended.iter_mut()) {
        *ended |= spike.into() < 0;
        *row = if *ended { job.inputs } else { *row };
    }
    ended.contains(&true)
}

#[inline(always)]
fn draw(job: &Job, tile: Range<u32>, first: u32, rows: &mut [Rows]) {
    const QUADS: usize = STRETCH / 4;
    let sampler = job.sampler;
    for (p, number) in tile.enumerate() {
        let site = sampler.site(Host, number);
        if site.silent {
            rows.iter_mut().for_each(|rows| rows[p] = job.inputs);
            continue;
        }
        for level in 0..1 + u32::from(sampler.cells.has_channels()) {
            // In a loop of their own, the random numbers are made in vector registers.
            let mut words = [[0; QUADS]; 4];
            for quad in 0..QUADS {
                let four = sampler.words(&site, first / 4 + quad as u32, level);
                for (words, word) in words.iter_mut().zip(four) {
                    words[quad] = word;
                }
            }
            for (slot, rows) in rows.iter_mut().take(STRETCH).enumerate() {
                let word = words[slot % 4][slot / 4];
                rows[p] = match level {
                    0 => sampler.cell(word, |cell| sampler.cell_entry(Host, &site, cell)),
                    _ => sampler.finish(sampler.start(Host, &site, rows[p], word)),
                };
            }
        }
    }
}
