//! The built-in reporters, and event logs.

mod csv;
#[cfg(feature = "arrow")]
mod feather;
pub(crate) mod log;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use quadriga_common::{FileError, OutputFile, check_not_an_input};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde::{Deserialize, Serialize};

use self::csv::{Columns, Csv, Mark};
use self::log::{Destination, LogWriter};
use crate::config::{Metacommunity, Reporter, Reporters};
use crate::{Error, Event, Interest, Result, Sink, Slot, SpeciesTable};

/// The name of an SQLite table that is given none.
const TABLE: &str = "SPECIES_LOCATIONS";

/// Takes the lines that reporters log.
pub type Say<'a> = &'a dyn Fn(&str);

/// What the `Counter` reporter counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Individuals whose lineages have ended.
    pub individuals: u64,
    /// Events, once for each lineage that had them.
    pub raw_events: u64,
    /// Distinct events.
    pub events: u64,
    /// Those that are speciations.
    pub speciations: u64,
    /// Dispersals to the same slot.
    pub same_slot: u64,
    /// Dispersals to another slot, coalescences included.
    pub new_slot: u64,
    /// Dispersals to another slot that held a lineage.
    pub coalescences: u64,
}

/// How far the streamed reporters had got at a pause.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Marks {
    counts: Counts,
    files: Vec<Mark>,
    logged: Option<u64>,
}

/// All reporters that take events, as one sink.
pub(crate) struct Streams<'a> {
    interest: Interest,
    counts: Counts,
    files: Vec<Csv>,
    log: Option<LogWriter>,
    verbose: Option<Say<'a>>,
}

impl Reporters {
    /// Fails now if a reporter's file or one of `others` could not be written later, is given twice, or is one of `inputs`.
    pub(crate) fn check(&self, others: &[PathBuf], inputs: &[PathBuf]) -> Result<()> {
        let own = self.iter().filter_map(|reporter| match reporter.clone() {
            Reporter::IndividualSpeciesSqlite { output, table, .. } => {
                Some((output, Some(table.as_deref().unwrap_or(TABLE).to_ascii_lowercase())))
            }
            mut other => Some((other.output()?.clone(), None)),
        });
        let mut seen: Vec<(PathBuf, Option<String>)> = vec![];
        for (path, table) in own.chain(others.iter().map(|path| (path.clone(), None))) {
            check_not_an_input(&path, inputs)?;
            OutputFile::check(&path)?;
            let folder = Path::new(".").join(&path).with_file_name("").canonicalize();
            let whole = folder.map_err(FileError::writing(&path))?.join(path.file_name().unwrap_or_default());
            // One database takes several tables.
            let clashes = |other: &(PathBuf, _)| {
                other.0 == whole && (table.is_none() || [&None, &table].contains(&&other.1))
            };
            if seen.iter().any(clashes) && !path.starts_with("/dev") {
                return Err(Error::input(&path, "two outputs of this run have that name"));
            }
            seen.push((whole, table));
        }
        self.write_tables(None)
    }

    /// Writes the species tables or, without one, only checks that they could be.
    pub(crate) fn write_tables(&self, table: Option<&SpeciesTable>) -> Result<()> {
        let _ = table;
        self.iter().try_for_each(|reporter| match reporter {
            #[cfg(feature = "arrow")]
            Reporter::IndividualSpeciesFeather { output, .. } => {
                table.map_or(Ok(()), |table| feather::individuals(output, table))
            }
            #[cfg(feature = "arrow")]
            Reporter::LocationSpeciesFeather { output, .. } => {
                table.map_or(Ok(()), |table| feather::locations(output, table))
            }
            #[cfg(not(feature = "arrow"))]
            Reporter::IndividualSpeciesFeather { .. } | Reporter::LocationSpeciesFeather { .. } => {
                Err(Error::invalid("reporters", "Feather needs the cargo feature `arrow`"))
            }
            #[cfg(feature = "sqlite")]
            Reporter::IndividualSpeciesSqlite { output, table: name, .. } => {
                sqlite::individuals(output, name.as_deref().unwrap_or(TABLE), table)
            }
            #[cfg(not(feature = "sqlite"))]
            Reporter::IndividualSpeciesSqlite { .. } => {
                Err(Error::invalid("reporters", "SQLite needs the cargo feature `sqlite`"))
            }
            _ => Ok(()),
        })
    }

    /// Logs what the reporters have to say of one run. Gives the counts if `Counter` is among them.
    pub(crate) fn conclude(&self, richness: u64, counts: Counts, say: Say) -> Option<Counts> {
        for reporter in self.iter() {
            match *reporter {
                Reporter::Biodiversity {} => {
                    say(&format!("The simulation resulted in a biodiversity of {richness} unique species."))
                }
                Reporter::Metacommunity { metacommunity: Metacommunity::Infinite, .. } => {
                    say(&format!("There were {richness} migrations to an infinite metacommunity."));
                }
                Reporter::Metacommunity { metacommunity: Metacommunity::Finite(size), seed } => {
                    let mut rng = StdRng::seed_from_u64(seed);
                    let ancestors =
                        (0..richness).map(|_| rng.random_range(0..size.get())).collect::<HashSet<_>>().len();
                    say(&format!(
                        "There were {richness} migrations to {ancestors} ancestors on a finite metacommunity of size {size}."
                    ));
                }
                Reporter::Counter {} => say(&counts.to_string()),
                _ => {}
            }
        }
        self.iter().any(|reporter| matches!(reporter, Reporter::Counter {})).then_some(counts)
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(
            f,
            "Individuals: {}\nEvents: {} raw, {} distinct",
            self.individuals, self.raw_events, self.events
        )?;
        writeln!(f, "Speciations: {}\nDispersals to the same slot: {}", self.speciations, self.same_slot)?;
        let without = self.new_slot.saturating_sub(self.coalescences);
        write!(f, "Dispersals to a new slot: {without} without coalescence, {} with", self.coalescences)
    }
}

impl<'a> Streams<'a> {
    /// Opens the files, going on from `marks` if the run resumes.
    pub fn open(
        reporters: &Reporters,
        log: Option<&Destination>,
        duplicates: bool,
        marks: Option<&Marks>,
        say: Say<'a>,
    ) -> Result<Self> {
        let wanted = reporters.iter().filter_map(|reporter| match reporter {
            Reporter::Csv { output } => Some((Columns::Events, output)),
            Reporter::GlobalSpeciation { output } => Some((Columns::Speciation, output)),
            Reporter::GlobalTurnover { output } => Some((Columns::Turnover, output)),
            Reporter::GlobalCoverage { output } => Some((Columns::Coverage, output)),
            _ => None,
        });
        let wanted: Vec<_> = wanted.collect();
        let fits = |marks: &Marks| {
            marks.logged.is_some() == log.is_some()
                && marks.files.iter().map(|file| file.columns).eq(wanted.iter().map(|file| file.0))
        };
        if marks.is_some_and(|marks| !fits(marks)) {
            return Err(Error::invalid(
                "checkpoint",
                "it was made with other reporters of events, or another log",
            ));
        }
        let log = log.map(|log| LogWriter::open(log, marks.and_then(|marks| marks.logged))).transpose()?;
        let open = |(at, (columns, path)): (usize, (Columns, &PathBuf))| {
            Csv::open(path, columns, marks.map(|marks| marks.files[at]))
        };
        Ok(Self {
            interest: Interest { dispersals: reporters.need_dispersals() || log.is_some(), duplicates },
            counts: marks.map(|marks| marks.counts).unwrap_or_default(),
            files: wanted.into_iter().enumerate().map(open).collect::<Result<_>>()?,
            log,
            verbose: reporters.iter().any(|reporter| matches!(reporter, Reporter::Verbose {})).then_some(say),
        })
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// Puts everything on the disk for a run that was interrupted, whose CSV files stay partial.
    pub fn suspend(&mut self) -> Result<Marks> {
        let files = self.files.iter_mut().map(Csv::mark).collect::<Result<_>>()?;
        Ok(Marks { counts: self.counts, files, logged: self.log.as_ref().map(LogWriter::flush).transpose()? })
    }

    /// No file gets its name unless all could be written.
    pub fn finish(mut self) -> Result<Marks> {
        let marks = self.suspend()?;
        self.files.into_iter().try_for_each(Csv::finish).map(|()| marks)
    }

    fn record(&mut self, event: &Event) -> Result<()> {
        self.counts.raw_events += 1;
        self.log.as_mut().map_or(Ok(()), |log| log.push(event))
    }

    fn write(&mut self, event: &Event, is_distinct: bool) -> Result<()> {
        if let Some(say) = self.verbose {
            let slot = |Slot { x, y, i }| format!("({x}, {y}, {i})");
            let what = event
                .target
                .map_or("speciates".to_owned(), |target| format!("disperses to {}", slot(target)));
            say(&format!("{}: lineage {} in {} {what}", event.time, event.reference, slot(event.origin)));
        }
        self.files.iter_mut().try_for_each(|file| file.push(event, is_distinct))?;
        self.record(event)
    }
}

impl Sink for Streams<'_> {
    fn interest(&self) -> Interest {
        self.interest
    }

    fn event(&mut self, event: &Event) -> Result<()> {
        let counts = &mut self.counts;
        counts.events += 1;
        counts.individuals += u64::from(event.target.is_none());
        *match event.target {
            None => &mut counts.speciations,
            Some(target) if target == event.origin => &mut counts.same_slot,
            Some(_) => &mut counts.new_slot,
        } += 1;
        self.write(event, true)
    }

    fn coalescence(&mut self, event: &Event, _: u64) -> Result<()> {
        self.counts.individuals += 1;
        self.counts.coalescences += 1;
        // A log shows a coalescence as a copy of an event with another prior time.
        if self.interest.duplicates { Ok(()) } else { self.record(event) }
    }

    fn duplicate(&mut self, event: &Event) -> Result<()> {
        self.write(event, false)
    }
}

/// For each individual, the reference of the first of its species.
#[cfg(any(feature = "arrow", feature = "sqlite"))]
fn parents(table: &SpeciesTable) -> impl Iterator<Item = u64> {
    let mut firsts = vec![None; table.founders().len()];
    table
        .individuals()
        .iter()
        .map(move |&(reference, _, species)| *firsts[species as usize].get_or_insert(reference))
}

/// The name of each species that has had its speciation.
#[cfg(any(feature = "arrow", feature = "sqlite"))]
fn names(table: &SpeciesTable) -> Vec<Option<[u8; 24]>> {
    table
        .founders()
        .iter()
        .map(|founder| matches!(founder, crate::Founder::Speciation { .. }).then(|| founder.id()))
        .collect()
}
