//! Adding a window's drive to the ring, a tile at a time where its neurons share their odds.

use quadriga_snn_kernels::drive::{Feed, Odds, QUAD};
use quadriga_snn_kernels::layout::{Clock, Header, Layout, padded};
use quadriga_snn_kernels::memory::{Host, TILE};
use quadriga_snn_kernels::record::Record;
use quadriga_snn_kernels::tier::Full;
use simt::math::round_to_i64;

const LANES: usize = TILE as usize;

#[inline(always)]
pub fn drive(layout: &Layout, hot: &mut [u32], header: &Header, clock: &Clock, steps: u32) {
    for i in 0..header.feeds.len {
        let feed = Feed::read(hot, header.feeds.address::<Feed>(i));
        for offset in 0..steps {
            let slot_start = layout.slot_after(clock.slot, offset) * layout.slot_words;
            // Drawn first for as many quads as a feed can have, so that they are drawn as vectors.
            let (mut random, step) = ([[0; QUAD as usize]; LANES], clock.step() + u64::from(offset));
            for (quad, random) in random.iter_mut().enumerate() {
                *random = feed.random(quad as u32, step);
            }
            let random = &random[..feed.quads as usize];
            if feed.odds_step != 0 {
                for (quad, &random) in (0..).zip(random) {
                    feed.add::<Full>(Host::new(hot), quad, slot_start, random);
                }
                continue;
            }
            // The CPU's tiles are full, and a cell past a population's end is never read as a neuron's.
            for (tile, words) in (0..).zip(random.as_flattened().as_chunks::<LANES>().0) {
                let (odds, events) = events(hot, feed.odds, words);
                let cells = &mut hot[(slot_start + feed.cell + tile * feed.extent.cell_step) as usize..];
                if feed.wide {
                    let (weight, rows) =
                        (round_to_i64(f32::from_bits(odds.payload)), &mut cells[..2 * LANES]);
                    let mut sums: [i64; LANES] = bytemuck::pod_read_unaligned(bytemuck::cast_slice(rows));
                    for (sum, &events) in sums.iter_mut().zip(&events) {
                        *sum = sum.wrapping_add(weight.wrapping_mul(events.into()));
                    }
                    rows.copy_from_slice(bytemuck::cast_slice(&sums));
                } else {
                    for (cell, &events) in cells[..LANES].iter_mut().zip(&events) {
                        *cell = cell.wrapping_add(odds.payload.wrapping_mul(events));
                    }
                }
            }
        }
    }
}

/// The odds at `at`, and the events that they give each of `words`.
#[inline(always)]
fn events(hot: &[u32], at: u32, words: &[u32; LANES]) -> (Odds, [u32; LANES]) {
    let odds = Odds::read(hot, at);
    let (mut events, mut highest) = ([odds.least; LANES], 0);
    for &word in words {
        highest = highest.max(word);
    }
    for &threshold in &hot[(at + padded::<Odds>()) as usize..] {
        if threshold >= highest {
            break;
        }
        for (events, &word) in events.iter_mut().zip(words) {
            *events += u32::from(threshold < word);
        }
    }
    (odds, events)
}
