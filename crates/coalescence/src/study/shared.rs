//! One run of `Independent`, cut into bands of its sample that ranks run without a message.

use std::collections::HashMap;

use quadriga_common::Progress;
use serde::{Deserialize, Serialize};

use super::cluster::{all_agree, gather};
use super::pause::Progression;
use super::{Report, Run, Study};
use crate::config::Reporters;
use crate::events::{Both, Sieve};
use crate::report::log::LogReader;
use crate::report::{Counts, Marks, Streams};
use crate::{
    Checkpoint, Control, Cut, Engine, Error, Keep, Lineage, Partition, Result, Sink, SpeciesTable, Summary,
    Timeline,
};

/// How far a band has got.
#[derive(Serialize, Deserialize)]
pub(super) struct Band {
    summary: Summary,
    /// Without its individuals, unless they are needed now or may be after a pause.
    table: SpeciesTable,
    lineages: Vec<Lineage>,
    paused: Option<(Checkpoint, Marks)>,
}

impl Band {
    pub fn is_sound(&self) -> bool {
        self.table.is_sound() && self.summary.finished == self.paused.is_none()
    }

    /// Without what its checkpoint gives again.
    fn for_saving(self) -> Self {
        if self.summary.finished {
            self
        } else {
            Self { table: SpeciesTable::default(), lineages: vec![], ..self }
        }
    }
}

impl Study<'_> {
    /// A fresh run has a band for each rank. A resumed one keeps its bands, which the ranks take in turn.
    pub(super) fn run_shared(&mut self, engine: &mut Engine, progress: Progress) -> Result<Report> {
        let earlier: Vec<_> = match self.resumed.take() {
            Some(Progression::Shared(bands)) => bands.into_iter().map(Some).collect(),
            _ => (0..self.cluster.size()).map(|_| None).collect(),
        };
        let size = earlier.len() as u32;
        let mut own = vec![];
        for (rank, band) in
            (0..).zip(earlier).skip(self.cluster.rank() as usize).step_by(self.cluster.size() as usize)
        {
            own.push((rank, self.run_band(engine, Partition { rank, size }, band, progress)?));
        }

        let is_over = all_agree(self.cluster, own.iter().all(|(_, band)| band.summary.finished))?;
        let wants_individuals = self.config.reporters.need_table() || self.request.labelled > 0;
        for (_, band) in &mut own {
            let may_be_saved = band.summary.finished && (!is_over || self.replays());
            if !wants_individuals && !may_be_saved {
                band.table.forget_individuals();
            }
        }
        let mut bands: Vec<_> = gather(self.cluster, own)?.into_iter().flatten().collect();
        if self.cluster.rank() != 0 {
            return Ok(Report::default());
        }
        bands.sort_by_key(|(rank, _)| *rank);
        self.join(bands.into_iter().map(|(_, band)| band).collect(), progress)
    }

    fn run_band(
        &self,
        engine: &mut Engine,
        partition: Partition,
        earlier: Option<Band>,
        progress: Progress,
    ) -> Result<Band> {
        let (resume, marks) = match earlier {
            Some(band) if band.summary.finished => return Ok(band),
            earlier => earlier.and_then(|band| band.paused).unzip(),
        };
        let (part, log) =
            (self.model.part(partition, Cut::Landscape)?, self.log_of(Some((partition, Cut::Landscape))));
        let duplicates = self.config.algorithm.keeps_duplicates();
        let mut streams =
            Streams::open(&Reporters::default(), log.as_ref(), duplicates, marks.as_ref(), self.say)?;
        let sink = log.is_some().then_some(&mut streams as &mut dyn Sink);
        let control = Control { pause_before: self.pause_before(), resume, sink, progress };
        let outcome = engine.run_with(&part, &self.runs[0], &self.options(Keep::Genealogy), control)?;
        let (marks, table) = (streams.finish()?, SpeciesTable::new(&part, &outcome).unwrap_or_default());
        let paused = outcome.checkpoint.map(|checkpoint| (checkpoint, marks));
        Ok(Band { summary: outcome.summary, table, lineages: outcome.lineages, paused })
    }

    fn replays(&self) -> bool {
        self.config.log.is_some() && (self.config.reporters.need_events() || self.request.timeline)
    }

    /// Reports the bands as one run, and saves them unless that has finished.
    fn join(&self, mut bands: Vec<Band>, progress: Progress) -> Result<Report> {
        let mut report = Report::default();
        let (mut counts, is_stopped) =
            (Counts::default(), bands.iter().any(|band| self.is_cancelled(&band.summary)));
        match (!is_stopped && self.replays()).then(|| self.replay(&bands, progress)).transpose() {
            Ok(Some((counted, timeline))) => {
                (counts, report.timeline) = (counted, timeline.map(Timeline::curve))
            }
            Ok(None) => report.is_cancelled = is_stopped,
            Err(Error::Cancelled(_)) => report.is_cancelled = true,
            Err(error) => return Err(error),
        }

        // Lineages of two bands are one if they last had the same event.
        let mut lineages: Vec<_> =
            bands.iter_mut().flat_map(|band| std::mem::take(&mut band.lineages)).collect();
        let (mut firsts, mut least) = (HashMap::new(), HashMap::new());
        for &Lineage { reference, time, slot } in &lineages {
            least.insert(reference, *firsts.entry((slot, time.to_bits())).or_insert(reference));
        }
        if !self.config.algorithm.keeps_duplicates() {
            lineages.retain(|lineage| least[&lineage.reference] == lineage.reference);
        }
        let paused_at = bands
            .iter()
            .filter(|band| !band.summary.finished)
            .map(|band| band.summary.last_time)
            .reduce(f64::min);
        let is_saved = paused_at.is_some() || report.is_cancelled;
        let tables = bands
            .iter_mut()
            .map(|band| if is_saved { band.table.clone() } else { std::mem::take(&mut band.table) });
        let table = SpeciesTable::merge(tables.map(|table| {
            table.with_pending(|reference| least.get(&reference).copied().unwrap_or(reference))
        }));
        let summary = Summary {
            parameters: self.runs[0],
            finished: paused_at.is_none(),
            richness: table.richness(),
            steps: bands.iter().fold(0, |steps: u64, band| steps.saturating_add(band.summary.steps)),
            last_time: paused_at.unwrap_or_else(|| table.last_time()),
            lineages_left: lineages.len() as u64,
        };
        if is_saved {
            let bands = Progression::Shared(bands.into_iter().map(Band::for_saving).collect());
            report.resume_file = Some(self.save(bands, (!report.is_cancelled).then_some(lineages))?);
        }
        if !report.is_cancelled {
            self.config.reporters.write_tables(Some(&table))?;
            report.counts = self.config.reporters.conclude(summary.richness, counts, self.say);
        }
        let labelled = table.individuals().iter().filter(|_| self.request.labelled > 0);
        report.runs = vec![Run { summary, species: labelled.map(|row| row.2).collect() }];
        Ok(report)
    }

    /// Passes the logs of all bands, from their start, to the reporters.
    fn replay(&self, bands: &[Band], progress: Progress) -> Result<(Counts, Option<Timeline>)> {
        let size = bands.len() as u32;
        let with_events = (0..size).zip(bands).filter(|(_, band)| band.summary.steps > 0);
        let logs =
            with_events.filter_map(|(rank, _)| self.log_of(Some((Partition { rank, size }, Cut::Landscape))));
        let reader = LogReader::in_folders(logs.map(|log| log.directory))?;
        if let Some(fault) = reader.faults().next() {
            return Err(Error::invalid("log", fault));
        }
        let duplicates = self.config.algorithm.keeps_duplicates();
        let mut streams = Streams::open(&self.config.reporters, None, duplicates, None, self.say)?;
        let mut timeline = self.request.timeline.then(|| Timeline::new(self.model.individuals()));
        reader.replay(&mut Sieve::new(&mut Both(&mut streams, timeline.as_mut())), progress)?;
        let counts = streams.counts();
        streams.finish().map(|_| (counts, timeline))
    }
}
