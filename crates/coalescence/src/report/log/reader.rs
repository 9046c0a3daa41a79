//! Reading the segments of any number of logs in time order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashSet};
use std::path::{Path, PathBuf};

use quadriga_common::Progress;

use super::segment::Segment;
use super::{Header, Record};
use crate::events::Sieve;
use crate::{Error, Event, Result};

const KEY: &str = "log.segments";

/// What the segments of one run cover.
struct Coverage<'a> {
    example: &'a Path,
    first: f64,
    last: f64,
    ranks: HashSet<u32>,
    size: u32,
}

/// Segments of any number of logs, to be read in time order.
pub(crate) struct LogReader {
    segments: Vec<Segment>,
}

impl LogReader {
    /// The files that match glob patterns.
    pub fn matching(patterns: &[String]) -> Result<Self> {
        let mut paths = vec![];
        for pattern in patterns {
            let options =
                glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            let found = glob::glob_with(pattern, options)
                .map_err(|error| Error::invalid(KEY, format!("{pattern}: {error}")))?;
            let found: Vec<_> =
                found.collect::<std::result::Result<_, _>>().map_err(|error| Error::invalid(KEY, error))?;
            let before = paths.len();
            paths.extend(found.into_iter().filter(|path| path.is_file()));
            if paths.len() == before {
                return Err(Error::invalid(KEY, format!("no file matches {pattern}")));
            }
        }
        paths.sort();
        paths.dedup();
        Ok(Self { segments: paths.into_iter().map(Segment::open).collect::<Result<_>>()? })
    }

    /// Every file in some folders.
    pub fn in_folders(folders: impl Iterator<Item = PathBuf>) -> Result<Self> {
        let pattern = |folder: PathBuf| format!("{}/*", glob::Pattern::escape(&folder.to_string_lossy()));
        Self::matching(&folders.map(pattern).collect::<Vec<_>>())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.segments.iter().map(|segment| &*segment.path)
    }

    /// Why these segments do not follow on each other as those of one run do.
    pub fn faults(&self) -> impl Iterator<Item = String> {
        let mut runs = self.runs();
        runs.sort_by(|a, b| a.first.total_cmp(&b.first));
        // A run that goes on from another's list of lineages starts after it.
        let mixed = runs.windows(2).find(|pair| pair[1].first <= pair[0].last).map(|pair| {
            format!("{} and {} are of different runs", pair[0].example.display(), pair[1].example.display())
        });
        mixed.into_iter().chain(self.gap().map(|path| format!("{} is left out", path.display())))
    }

    /// A part of a run of which there is no segment.
    pub fn missing_part(&self) -> Option<String> {
        self.runs().iter().find_map(|run| {
            let rank = (0..run.size).find(|rank| !run.ranks.contains(rank))?;
            Some(format!("the log of part {rank} of {} is missing", run.size))
        })
    }

    fn runs(&self) -> Vec<Coverage<'_>> {
        let mut runs = BTreeMap::new();
        for (segment, tag) in self.segments.iter().filter_map(|segment| Some((segment, segment.tag?))) {
            let (Header { first, last, .. }, part) = (segment.header, tag.part());
            let fresh =
                || Coverage { example: &segment.path, first, last, ranks: HashSet::new(), size: part.size };
            let run = runs.entry(tag.run()).or_insert_with(fresh);
            (run.first, run.last) = (run.first.min(first), run.last.max(last));
            run.ranks.insert(part.rank);
        }
        runs.into_values().collect()
    }

    /// A numbered segment that is absent although the next one is there.
    fn gap(&self) -> Option<PathBuf> {
        let present: HashSet<&Path> = self.paths().collect();
        let before =
            |path: &Path| {
                Some(path.with_file_name(
                    path.file_name()?.to_str()?.parse::<u64>().ok()?.checked_sub(1)?.to_string(),
                ))
            };
        self.paths().filter_map(before).find(|path| !present.contains(&**path))
    }

    /// Whether speciations, and dispersals, were recorded throughout.
    pub fn kinds(&self) -> (bool, bool) {
        let all = |flag: fn(&Header) -> u8| self.segments.iter().all(|segment| flag(&segment.header) != 0);
        (all(|header| header.has_speciations), all(|header| header.has_dispersals))
    }

    pub fn replay(mut self, sieve: &mut Sieve, progress: Progress) -> Result<()> {
        let total = self.segments.iter().map(|segment| segment.left).sum();
        // Each segment waits under the time of its next record, which is read only when the segment has come up.
        let starts = self.segments.iter().enumerate().filter(|(_, segment)| segment.left > 0);
        let mut queue: BinaryHeap<_> =
            starts.map(|(at, segment)| Reverse((segment.time.to_bits(), at))).collect();
        let mut next: Vec<Option<Record>> = vec![None; self.segments.len()];
        let (mut simultaneous, mut done) = (Vec::<(Event, Option<u64>)>::new(), 0);
        while let Some(Reverse((time, at))) = queue.pop() {
            if simultaneous.first().is_some_and(|(event, _)| event.time.to_bits() != time) {
                deliver(&mut simultaneous, sieve)?;
            }
            simultaneous.extend(next[at].take().map(|record| record.event()));
            if self.segments[at].left > 0 {
                let record = next[at].insert(self.segments[at].read()?);
                queue.push(Reverse((record.time.abs().to_bits(), at)));
                done += 1;
                if done % (1 << 18) == 0 {
                    progress.report("events", done, total)?;
                }
            }
        }
        deliver(&mut simultaneous, sieve)
    }
}

fn deliver(simultaneous: &mut Vec<(Event, Option<u64>)>, sieve: &mut Sieve) -> Result<()> {
    simultaneous.sort_unstable_by_key(|(event, _)| {
        (event.origin, event.target, event.prior_time.to_bits(), event.reference)
    });
    for (event, parent) in simultaneous.drain(..) {
        sieve.push(&event)?;
        parent.map_or(Ok(()), |parent| sieve.sink.coalescence(&event, parent))?;
    }
    Ok(())
}
