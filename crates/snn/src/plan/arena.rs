//! A partition's memory while it is being laid out.

use std::ops::{Deref, DerefMut};

use quadriga_snn_kernels::layout::{Table, padded};
use quadriga_snn_kernels::record::Record;

/// Which of a partition's two arenas.
#[derive(Clone, Copy)]
pub enum Kind {
    Hot,
    Cold,
}

/// Words that grow in whole quads.
pub struct Arena(Vec<u32>);

impl Arena {
    pub fn zeroed(words: u32) -> Self {
        Self(vec![0; words.next_multiple_of(4) as usize])
    }

    /// The address of `words` new zeros.
    pub fn grow(&mut self, words: usize) -> u32 {
        let at = self.0.len();
        self.0.resize(at + words.next_multiple_of(4), 0);
        at as u32
    }

    /// Makes the next address a multiple of `words`.
    pub fn align(&mut self, words: usize) {
        self.0.resize(self.0.len().next_multiple_of(words), 0);
    }

    pub fn put<R: Record>(&mut self, at: u32, record: &R) {
        record.write(&mut self.0[at as usize..], 0);
    }

    /// Appends a record, and gives its address.
    pub fn push<R: Record>(&mut self, record: &R) -> u32 {
        let at = self.grow(padded::<R>() as usize);
        self.put(at, record);
        at
    }

    /// Appends words, and gives their address.
    pub fn extend(&mut self, words: &[u32]) -> u32 {
        let at = self.grow(words.len());
        self.0[at as usize..][..words.len()].copy_from_slice(words);
        at
    }

    pub fn table<R: Record>(&mut self, records: &[R]) -> Table {
        let at = self.grow(0);
        records.iter().for_each(|record| _ = self.push(record));
        Table { at, len: records.len() as u32 }
    }
}

impl Deref for Arena {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0
    }
}

impl DerefMut for Arena {
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.0
    }
}
