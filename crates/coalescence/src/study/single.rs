//! One run with its reporters, on one rank.

use quadriga_common::Progress;

use super::parts::Part;
use super::pause::Progression;
use super::{Report, Run, Study};
use crate::events::Both;
use crate::job::Job;
use crate::report::Streams;
use crate::report::log::{Destination, Tag};
use crate::stored::checksum;
use crate::{Algorithm, Control, Cut, Engine, Keep, Partition, Result, Sink, SpeciesTable, Timeline};

impl Study<'_> {
    /// Each part of a sample logs to a folder of its own.
    pub(super) fn log_of(&self, part: Option<(Partition, Cut)>) -> Option<Destination> {
        let (log, (partition, cut)) = (self.config.log.as_ref()?, part.unzip());
        let (model, individuals) = self.whole();
        // With more parts than individuals, some have no log.
        let counted = partition.filter(|partition| u64::from(partition.size) <= individuals);
        Some(Destination {
            directory: partition
                .map_or(log.directory.clone(), |part| log.directory.join(part.rank.to_string())),
            capacity: log.capacity,
            tag: Tag::new(checksum(&(model, self.algorithm, self.runs[0], cut)), counted),
        })
    }

    pub(super) fn run_single(&mut self, engine: &mut Engine, progress: Progress) -> Result<Report> {
        let (resume, marks) = match self.resumed.take() {
            Some(Progression::Single(checkpoint, marks)) => (Some(*checkpoint), Some(marks)),
            _ => (None, None),
        };
        let (config, is_auto) = (&self.config, self.algorithm == Algorithm::Auto);
        let needs_table = self.needs_table();
        let has_genealogy = resume.as_ref().map(|checkpoint| checkpoint.has_genealogy());
        let keep = match (
            needs_table || has_genealogy.unwrap_or(self.request.timeline && is_auto),
            self.request.labelled,
        ) {
            (true, _) => Keep::Genealogy,
            (false, 0) => Keep::Richness,
            (false, _) => Keep::Species,
        };
        // The events before a pause are gone, so only a fresh run of `Independent` has a timeline.
        let mut timeline = (self.request.timeline && !is_auto && resume.is_none())
            .then(|| Timeline::new(self.model.individuals()));

        engine.require_room(&Job::new(&self.model, &self.options(keep), &self.runs[0])?)?;
        let log = self.log_of(config.algorithm.isolated());
        let mut streams = Streams::open(
            &config.reporters,
            log.as_ref(),
            config.algorithm.keeps_duplicates(),
            marks.as_ref(),
            self.say,
        )?;
        let has_sink = self.has_events() || timeline.is_some();
        let mut sinks = Both(&mut streams, timeline.as_mut());
        let pause_before = self.pause_before();
        let control =
            Control { pause_before, resume, sink: has_sink.then_some(&mut sinks as &mut dyn Sink), progress };
        let outcome = engine.run_with(&self.model, &self.runs[0], &self.options(keep), control)?;

        let (summary, counts) = (outcome.summary, streams.counts());
        let table = needs_table.then(|| SpeciesTable::new(&self.model, &outcome)).flatten();
        let mut report = Report { is_cancelled: self.is_cancelled(&summary), ..Report::default() };
        let marks = if report.is_cancelled { streams.suspend() } else { streams.finish() }?;
        if let Some(checkpoint) = outcome.checkpoint {
            let left = (!report.is_cancelled).then_some(outcome.lineages);
            report.resume_file = Some(self.save(Progression::Single(checkpoint.into(), marks), left)?);
        }
        if !report.is_cancelled {
            config.reporters.write_tables(table.as_ref())?;
            report.counts = config.reporters.conclude(summary.richness, counts, self.say);
        }
        if let (Some(path), Some(table), Some((partition, cut)), true) =
            (self.part_file(), table, config.algorithm.isolated(), summary.finished)
        {
            Part {
                study: (self.whole().0, self.algorithm, summary.parameters, cut),
                partition,
                frame: self.model.frame(),
                table,
            }
            .save(&path)?;
            report.part_file = Some(path);
        }
        let from_genealogy = || outcome.genealogy.filter(|_| self.request.timeline)?.timeline();
        report.timeline = timeline.or_else(from_genealogy).map(Timeline::curve);
        report.runs =
            vec![Run { summary, species: if self.request.labelled > 0 { outcome.species } else { vec![] } }];
        Ok(report)
    }
}
