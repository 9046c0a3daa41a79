//! The partitions' arenas in device memory, and copying parts of them to the host and back.

use std::ops::Range;

use quadriga_device::{Buffer, Stream};

use crate::Result;
use crate::engine::Change;
use crate::plan::Arena;

/// Parts this many words apart share a copy, which takes less time than starting another.
const NEAR: usize = 1 << 13;
/// The words from which a copy is long enough.
const LONG: usize = 1 << 20;

/// The arenas of one kind, at equal distances.
pub struct Arenas {
    pub buffer: Buffer<u32>,
    pub words: u32,
}

/// One copy from the device.
#[derive(Default)]
struct Stretch {
    start: usize,
    words: Vec<u32>,
    /// Where in `words` its partitions' parts are.
    parts: Vec<Range<usize>>,
}

impl Stretch {
    fn len(&self) -> usize {
        self.parts.last().map_or(0, |part| part.end)
    }

    fn parts_mut(&mut self) -> impl Iterator<Item = &mut [u32]> {
        let (mut rest, mut passed) = (&mut self.words[..], 0);
        self.parts.iter().map(move |part| {
            let words;
            (words, rest) = std::mem::take(&mut rest)[part.start - passed..].split_at_mut(part.len());
            passed = part.end;
            words
        })
    }
}

impl Arenas {
    pub fn upload(stream: &Stream, arenas: &[Arena]) -> Result<Self> {
        let words = arenas.iter().map(|arena| arena.len()).max().unwrap_or(0).next_multiple_of(32);
        let mut buffer = stream.zeros(words * arenas.len())?;
        for (partition, arena) in arenas.iter().enumerate() {
            stream.write(buffer.slice_mut(partition * words..partition * words + arena.len()), arena)?;
        }
        Ok(Self { buffer, words: words as u32 })
    }

    fn download(&self, stream: &Stream, ranges: &[Range<u32>]) -> Result<Vec<Stretch>> {
        let mut all = vec![Stretch::default()];
        for (partition, range) in ranges.iter().enumerate() {
            let (start, last) = (partition * self.words as usize + range.start as usize, all.len() - 1);
            let (last, len) = (&mut all[last], range.len());
            if len == 0 {
                last.parts.push(last.len()..last.len());
            } else if (1..LONG).contains(&last.len()) && start <= last.start + last.len() + NEAR {
                last.parts.push(start - last.start..start - last.start + len);
            } else {
                all.push_mut(Stretch { start, ..Stretch::default() }).parts.push(0..len);
            }
        }
        for stretch in all.iter_mut().filter(|stretch| stretch.len() > 0) {
            stretch.words =
                stream.download(self.buffer.slice(stretch.start..stretch.start + stretch.len()))?;
        }
        Ok(all)
    }

    pub fn read(&self, stream: &Stream, ranges: &[Range<u32>]) -> Result<Vec<Vec<u32>>> {
        let parts = |Stretch { words, parts, .. }| parts.into_iter().map(move |part| words[part].to_vec());
        Ok(self.download(stream, ranges)?.into_iter().flat_map(parts).collect())
    }

    pub fn edit(&mut self, stream: &Stream, ranges: &[Range<u32>], change: Change) -> Result<()> {
        let mut all = self.download(stream, ranges)?;
        change(&mut all.iter_mut().flat_map(Stretch::parts_mut).collect::<Vec<_>>());
        for Stretch { start, words, .. } in all.iter().filter(|stretch| stretch.len() > 0) {
            stream.write(self.buffer.slice_mut(*start..start + words.len()), words)?;
        }
        Ok(())
    }
}
