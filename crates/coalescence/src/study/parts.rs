//! Joining what separate jobs left: isolated parts, and event logs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use quadriga_common::Progress;
use serde::{Deserialize, Serialize};

use crate::config::{Replay, ReplayMode, Reporters};
use crate::events::{Both, Sieve};
use crate::report::log::LogReader;
use crate::report::{Counts, Say, Streams};
use crate::species::TableBuilder;
use crate::{Algorithm, Cut, Error, Frame, Parameters, Partition, Result, SpeciesTable, stored};

/// The result of an isolated part.
#[derive(Serialize, Deserialize)]
pub(super) struct Part {
    /// What all parts of a run have in common, starting with the checksum of the model.
    pub study: (u32, Algorithm, Parameters, Cut),
    pub partition: Partition,
    pub frame: Frame,
    pub table: SpeciesTable,
}

impl Part {
    pub fn save(&self, path: &Path) -> Result<()> {
        stored::save(path, stored::PART, self)
    }
}

/// Parts or logs, joined.
#[derive(Clone, Debug, PartialEq)]
pub struct Merged {
    /// The species.
    pub richness: u64,
    /// Who is of which species, unless the logs lack dispersals.
    pub table: Option<SpeciesTable>,
    /// The rectangle around the sample, which logs do not know.
    pub frame: Option<Frame>,
    /// What the `Counter` reporter counted.
    pub counts: Option<Counts>,
}

/// Joins all isolated parts of a run, given as their files, and reports on the whole.
pub fn merge(paths: &[PathBuf], reporters: &Reporters, say: Say, progress: Progress) -> Result<Merged> {
    if paths.is_empty() {
        return Err(Error::invalid("parts", "there are none"));
    }
    if reporters.need_events() {
        return Err(Error::invalid(
            "reporters",
            "a part holds no events: replay the parts' event logs instead",
        ));
    }
    reporters.check(&[], paths)?;
    let (mut parts, mut ranks) = (Vec::<Part>::new(), HashSet::new());
    for path in paths {
        progress.report("parts", parts.len() as u64, paths.len() as u64)?;
        let part: Part = stored::load(path, stored::PART)?;
        let has_frame = [part.frame.width, part.frame.height].iter().all(|side| (1..=1 << 32).contains(side));
        let fault = if !has_frame || !part.table.is_sound() || part.partition.rank >= part.partition.size {
            "it is damaged".to_owned()
        } else if parts
            .first()
            .is_some_and(|first| (first.study, first.partition.size) != (part.study, part.partition.size))
        {
            format!("it is not of the same run as {}", paths[0].display())
        } else if !ranks.insert(part.partition.rank) {
            format!("part {} is given twice", part.partition.rank)
        } else {
            parts.push(part);
            continue;
        };
        return Err(Error::input(path, fault));
    }
    let (size, frame) = (parts[0].partition.size, parts[0].frame);
    if let Some(rank) = (0..size).find(|rank| !ranks.contains(rank)) {
        return Err(Error::invalid("parts", format!("part {rank} of {size} is missing")));
    }
    let table = SpeciesTable::merge(parts.into_iter().map(|part| part.table));
    reporters.write_tables(Some(&table))?;
    reporters.conclude(table.richness(), Counts::default(), say);
    Ok(Merged { richness: table.richness(), table: Some(table), frame: Some(frame), counts: None })
}

/// Reports the distinct events of logs, ours or rustcoalescence's, as if they came from one run.
pub fn replay(config: &Replay, say: Say, progress: Progress) -> Result<Merged> {
    if config.log.segments.is_empty() {
        return Err(Error::invalid("log.segments", "it is empty"));
    }
    let (reader, reporters) = (LogReader::matching(&config.log.segments)?, &config.reporters);
    let (has_speciations, has_dispersals) = reader.kinds();
    let lacks_dispersals = !has_dispersals && (reporters.need_dispersals() || reporters.need_table());
    let kind = (!has_speciations).then_some("speciations").or(lacks_dispersals.then_some("dispersals"));
    let unrecorded =
        kind.map(|kind| format!("the log was recorded without {kind}, which the reporters need"));
    for fault in unrecorded.into_iter().chain(reader.faults()).chain(reader.missing_part()) {
        if config.mode == ReplayMode::Strict {
            return Err(Error::invalid("log", format!("{fault}; mode WarnOnly replays it all the same")));
        }
        say(&fault);
    }
    reporters.check(
        &[],
        &reader.paths().chain(config.source.as_deref()).map(Path::to_owned).collect::<Vec<_>>(),
    )?;
    let mut streams = Streams::open(reporters, None, false, None, say)?;
    let mut builder = (has_dispersals || reporters.need_table()).then(TableBuilder::default);
    reader.replay(&mut Sieve::new(&mut Both(&mut streams, builder.as_mut())), progress)?;
    let (counts, table) = (streams.counts(), builder.map(TableBuilder::finish));
    streams.finish()?;
    if let Some(left @ 1..) = table.as_ref().map(|table| table.founders().len() as u64 - table.richness()) {
        say(&format!("{left} lineages do not end in these logs: the run paused, or segments are missing"));
    }
    reporters.write_tables(table.as_ref())?;
    Ok(Merged {
        richness: counts.speciations,
        table,
        frame: None,
        counts: reporters.conclude(counts.speciations, counts, say),
    })
}
