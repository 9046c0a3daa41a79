//! Memory as 32-bit words, wherever it is: in a block's shared memory, on the device or on the host.

use core::cell::Cell;

use simt::{PtrMut, Shared};

use crate::record::{MAX_WORDS, Record, Sink, Source};

/// Words that one partition owns. On the GPU the updates are atomic; on the CPU one thread has them.
///
/// A long starts on a multiple of two words and a quad on a multiple of four.
#[allow(missing_docs)]
pub trait Memory: Copy {
    /// Whether it is a block's shared memory.
    const IS_SHARED: bool = false;

    /// The memory from word `at` on.
    fn skip(self, at: u32) -> Self;
    fn get(self, at: u32) -> u32;
    fn set(self, at: u32, value: u32);
    fn get_long(self, at: u32) -> u64;
    fn set_long(self, at: u32, value: u64);
    fn get_quad(self, at: u32) -> [u32; 4];
    fn set_quad(self, at: u32, value: [u32; 4]);
    /// Adds, wrapping, and returns the old value.
    fn fetch_add(self, at: u32, value: u32) -> u32;
    fn add_long(self, at: u32, value: u64);
    fn or(self, at: u32, value: u32);

    /// Starts to fetch the word at `at`, if that is worth it here.
    #[inline(always)]
    fn prefetch(self, _at: u32) {}

    /// The same for a word that is not needed for some steps, and so for a large cache only.
    #[inline(always)]
    fn prefetch_early(self, _at: u32) {}

    /// The word at `at`, leaving 0.
    #[inline(always)]
    fn take(self, at: u32) -> u32 {
        let value = self.get(at);
        if value != 0 {
            self.set(at, 0);
        }
        value
    }

    /// The record at `at`, which is padded to whole quads.
    #[inline(always)]
    fn record<R: Record>(self, at: u32) -> R {
        let (mut quads, from) = ([[0; 4]; MAX_WORDS / 4], self.skip(at));
        for i in 0..R::WORDS.div_ceil(4) {
            quads[i as usize] = from.get_quad(4 * i);
        }
        R::read(quads.as_flattened(), 0)
    }

    /// Stores a record of one quad.
    #[inline(always)]
    fn set_record<R: Record>(self, at: u32, record: &R) {
        const { assert!(R::WORDS == 4) };
        let mut quad = [0; 4];
        record.write(&mut quad[..], 0);
        self.set_quad(at, quad)
    }
}

macro_rules! device_memory {
    ($($pointer:ident { $($own:item)* })*) => {$(
        impl Memory for $pointer<u32> {
            $($own)*
            #[inline(always)]
            fn skip(self, at: u32) -> Self {
                self.add(at as _)
            }
            #[inline(always)]
            fn get(self, at: u32) -> u32 {
                self.load(at as _)
            }
            #[inline(always)]
            fn set(self, at: u32, value: u32) {
                self.store(at as _, value)
            }
            #[inline(always)]
            fn get_long(self, at: u32) -> u64 {
                self.skip(at).cast().load(0)
            }
            #[inline(always)]
            fn set_long(self, at: u32, value: u64) {
                self.skip(at).cast().store(0, value)
            }
            #[inline(always)]
            fn get_quad(self, at: u32) -> [u32; 4] {
                self.skip(at).cast().load(0)
            }
            #[inline(always)]
            fn set_quad(self, at: u32, value: [u32; 4]) {
                self.skip(at).cast().store(0, value)
            }
            #[inline(always)]
            fn fetch_add(self, at: u32, value: u32) -> u32 {
                self.atomic_add(at as _, value)
            }
            #[inline(always)]
            fn add_long(self, at: u32, value: u64) {
                self.skip(at).cast().atomic_add(0, value);
            }
            #[inline(always)]
            fn or(self, at: u32, value: u32) {
                self.atomic_or(at as _, value);
            }
        }
    )*};
}
device_memory! {
    Shared {
        const IS_SHARED: bool = true;

        #[inline(always)]
        fn take(self, at: u32) -> u32 {
            let value = self.load(at);
            self.store(at, 0);
            value
        }
    }
    PtrMut {
        #[inline(always)]
        fn prefetch(self, at: u32) {
            self.prefetch_l2(at as usize)
        }
        #[inline(always)]
        fn prefetch_early(self, at: u32) {
            self.prefetch(at)
        }
    }
}

/// Host memory, bounds-checked.
#[derive(Clone, Copy)]
pub struct Host<'a>(pub &'a [Cell<u32>]);

impl<'a> Host<'a> {
    /// Borrows `words`.
    #[inline(always)]
    pub fn new(words: &'a mut [u32]) -> Self {
        Self(Cell::from_mut(words).as_slice_of_cells())
    }
}

impl Memory for Host<'_> {
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn prefetch(self, at: u32) {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 has the instruction, and it faults at no address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(self.0.as_ptr().wrapping_add(at as usize).cast()) }
    }
    #[inline(always)]
    fn skip(self, at: u32) -> Self {
        Self(&self.0[at as usize..])
    }
    #[inline(always)]
    fn get(self, at: u32) -> u32 {
        self.0[at as usize].get()
    }
    #[inline(always)]
    fn set(self, at: u32, value: u32) {
        self.0[at as usize].set(value)
    }
    #[inline(always)]
    fn get_long(self, at: u32) -> u64 {
        let pair = &self.0[at as usize..at as usize + 2];
        u64::from(pair[0].get()) | u64::from(pair[1].get()) << 32
    }
    #[inline(always)]
    fn set_long(self, at: u32, value: u64) {
        let pair = &self.0[at as usize..at as usize + 2];
        pair[0].set(value as u32);
        pair[1].set((value >> 32) as u32);
    }
    #[inline(always)]
    fn get_quad(self, at: u32) -> [u32; 4] {
        let quad = &self.0[at as usize..at as usize + 4];
        [quad[0].get(), quad[1].get(), quad[2].get(), quad[3].get()]
    }
    #[inline(always)]
    fn set_quad(self, at: u32, value: [u32; 4]) {
        self.0[at as usize..at as usize + 4].iter().zip(value).for_each(|(cell, word)| cell.set(word));
    }
    #[inline(always)]
    fn fetch_add(self, at: u32, value: u32) -> u32 {
        let cell = &self.0[at as usize];
        cell.replace(cell.get().wrapping_add(value))
    }
    #[inline(always)]
    fn add_long(self, at: u32, value: u64) {
        self.set_long(at, self.get_long(at).wrapping_add(value))
    }
    #[inline(always)]
    fn or(self, at: u32, value: u32) {
        self.set(at, self.get(at) | value)
    }
}

/// The neurons in a tile, and so the words in one of its rows.
pub const TILE: u32 = 32;

/// One neuron's column of a tile. Word `at` of a record is in row `at`; a 64-bit field takes two
/// rows, as 32 longs.
#[derive(Clone, Copy)]
pub struct Column<M> {
    /// The tile's first row.
    pub rows: M,
    /// The neuron's place in the tile.
    pub lane: u32,
}

impl<M: Memory> Source for Column<M> {
    #[inline(always)]
    fn word(&self, at: u32) -> u32 {
        self.rows.skip(self.lane).get(at * TILE)
    }
    #[inline(always)]
    fn long(&self, at: u32) -> u64 {
        self.rows.skip(2 * self.lane).get_long(at * TILE)
    }
}

impl<M: Memory> Sink for Column<M> {
    #[inline(always)]
    fn set_word(&mut self, at: u32, value: u32) {
        self.rows.skip(self.lane).set(at * TILE, value)
    }
    #[inline(always)]
    fn set_long(&mut self, at: u32, value: u64) {
        self.rows.skip(2 * self.lane).set_long(at * TILE, value)
    }
}

/// The constants of a neuron, of which only the words in `varied` have rows in its tile.
pub struct Varied<M> {
    /// The population's own copy.
    pub shared: M,
    /// The rows, one for each bit of `varied`.
    pub own: Column<M>,
    /// A bit for each word that differs between neurons.
    pub varied: u64,
}

/// The row that word `at` has among those in `varied`, if any.
#[inline(always)]
pub fn varied_row(varied: u64, at: u32) -> Option<u32> {
    (varied >> at & 1 != 0).then(|| (varied & ((1 << at) - 1)).count_ones())
}

impl<M: Memory> Source for Varied<M> {
    #[inline(always)]
    fn word(&self, at: u32) -> u32 {
        varied_row(self.varied, at).map_or_else(|| self.shared.get(at), |row| self.own.word(row))
    }
    #[inline(always)]
    fn long(&self, at: u32) -> u64 {
        let shared = || u64::from(self.shared.get(at)) | u64::from(self.shared.get(at + 1)) << 32;
        varied_row(self.varied, at).map_or_else(shared, |row| self.own.long(row))
    }
}
