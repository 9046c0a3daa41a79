//! One run with its reporters, on one rank or cut up between all.

use quadriga_common::{Cancelled, Progress};

use super::cluster::gather;
use super::parts::Part;
use super::pause::Progression;
use super::{Report, Run, Study};
use crate::config::{Log, Reporters};
use crate::events::{Both, Sieve};
use crate::job::Job;
use crate::report::log::LogReader;
use crate::report::{Counts, Streams};
use crate::{
    Algorithm, Control, Cut, Engine, Keep, Partition, Result, Sink, SpeciesTable, Summary, Timeline,
};

impl Study<'_> {
    /// Each part of a sample logs to a folder of its own.
    fn log_of(&self, rank: Option<u32>) -> Option<Log> {
        let log = self.config.log.clone()?;
        Some(Log {
            directory: rank.map_or(log.directory.clone(), |rank| log.directory.join(rank.to_string())),
            ..log
        })
    }

    pub(super) fn run_single(&mut self, engine: &mut Engine, progress: Progress) -> Result<Report> {
        let (resume, marks) = match self.resumed.take() {
            Some(Progression::Single(checkpoint, marks)) => (Some(*checkpoint), Some(marks)),
            _ => (None, None),
        };
        let (config, is_auto) = (&self.config, self.algorithm == Algorithm::Auto);
        let needs_table = config.reporters.need_table() || self.whole.is_some();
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
        let log = self.log_of(config.algorithm.isolated().map(|(partition, _)| partition.rank));
        let mut streams = Streams::open(
            &config.reporters,
            log.as_ref(),
            config.algorithm.keeps_duplicates(),
            marks.as_ref(),
            self.say,
        )?;
        let has_sink = self.has_events() || timeline.is_some();
        let mut sinks = Both(&mut streams, timeline.as_mut());
        let pause_before = config.pause.as_ref().map(|pause| pause.before);
        let control =
            Control { pause_before, resume, sink: has_sink.then_some(&mut sinks as &mut dyn Sink), progress };
        let outcome = engine.run_with(&self.model, &self.runs[0], &self.options(keep), control)?;

        let (summary, counts) = (outcome.summary, streams.counts());
        let table = needs_table.then(|| SpeciesTable::new(&self.model, &outcome)).flatten();
        let marks = streams.finish()?;
        let mut report = Report {
            is_cancelled: !summary.finished && pause_before.is_none_or(|before| summary.last_time < before),
            ..Report::default()
        };
        if let Some(checkpoint) = outcome.checkpoint {
            let left = (!report.is_cancelled).then_some(outcome.lineages);
            report.resume_file = Some(self.save(Progression::Single(checkpoint.into(), marks), left)?);
        }
        if !report.is_cancelled {
            config.reporters.write_tables(table.as_ref())?;
            report.counts = config.reporters.conclude(summary.richness, counts, self.say);
        }
        if let (Some(path), Some(model), Some(table), Some((partition, cut)), true) =
            (self.part_file(), self.whole, table, config.algorithm.isolated(), summary.finished)
        {
            Part {
                study: (model, self.algorithm, summary.parameters, cut),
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

    /// Each rank runs a band of the sample without a message, and rank 0 joins the species and replays the logs.
    pub(super) fn run_shared(&self, engine: &mut Engine, progress: Progress) -> Result<Report> {
        let (config, rank) = (&self.config, self.cluster.rank());
        let (part, duplicates) = (
            self.model.part(Partition { rank, size: self.cluster.size() }, Cut::Landscape)?,
            config.algorithm.keeps_duplicates(),
        );
        let mut log = Streams::open(
            &Reporters::default(),
            self.log_of(Some(rank)).as_ref(),
            duplicates,
            None,
            self.say,
        )?;
        let control = Control {
            sink: config.log.is_some().then_some(&mut log as &mut dyn Sink),
            progress,
            ..Control::default()
        };
        let outcome = engine.run_with(&part, &self.runs[0], &self.options(Keep::Genealogy), control)?;
        log.finish()?;
        let table =
            SpeciesTable::new(&part, &outcome).filter(|_| outcome.summary.finished).ok_or(Cancelled)?;
        let table = if config.reporters.need_table() || self.request.labelled > 0 {
            table
        } else {
            table.founders_only()
        };
        let (steps, tables): (Vec<u64>, Vec<_>) =
            gather(self.cluster, (outcome.summary.steps, table))?.into_iter().unzip();
        if rank != 0 {
            return Ok(Report::default());
        }

        let (mut counts, mut timeline) = (Counts::default(), None);
        if config.log.is_some() && (config.reporters.need_events() || self.request.timeline) {
            let folders = (0..)
                .zip(&steps)
                .filter(|(_, steps)| **steps > 0)
                .filter_map(|(rank, _)| self.log_of(Some(rank)));
            let reader = LogReader::matching(
                &folders.map(|log| LogReader::everything_in(&log.directory)).collect::<Vec<_>>(),
            )?;
            let mut streams = Streams::open(&config.reporters, None, duplicates, None, self.say)?;
            timeline = self.request.timeline.then(|| Timeline::new(self.model.individuals()));
            reader.replay(&mut Sieve::new(&mut Both(&mut streams, timeline.as_mut())), progress)?;
            counts = streams.counts();
            streams.finish()?;
        }
        let table = SpeciesTable::merge(tables);
        config.reporters.write_tables(Some(&table))?;
        let summary = Summary {
            richness: table.richness(),
            steps: steps.iter().sum(),
            last_time: table.last_time(),
            ..outcome.summary
        };
        let species =
            table.individuals().iter().filter(|_| self.request.labelled > 0).map(|row| row.2).collect();
        let counts = config.reporters.conclude(summary.richness, counts, self.say);
        Ok(Report {
            runs: vec![Run { summary, species }],
            counts,
            timeline: timeline.map(Timeline::curve),
            ..Report::default()
        })
    }
}
