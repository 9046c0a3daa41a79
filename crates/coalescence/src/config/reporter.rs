//! The `reporters` key.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Result;

/// A list of plugins, each with its reporters. All are built in, so no library is loaded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Reporters(Vec<Plugin>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Plugin {
    #[serde(default)]
    library: String,
    reporters: Vec<Reporter>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) enum Reporter {
    Biodiversity {},
    Execution {},
    Progress {},
    Verbose {},
    Counter {},
    Csv {
        output: PathBuf,
    },
    GlobalSpeciation {
        output: PathBuf,
    },
    GlobalTurnover {
        output: PathBuf,
    },
    GlobalCoverage {
        output: PathBuf,
    },
    IndividualSpeciesFeather {
        output: PathBuf,
        mode: Option<OutputMode>,
    },
    LocationSpeciesFeather {
        output: PathBuf,
        #[serde(default)]
        deduplication: Deduplication,
        mode: Option<OutputMode>,
    },
    #[serde(rename = "IndividualSpeciesSQLite")]
    IndividualSpeciesSqlite {
        output: PathBuf,
        table: Option<String>,
        mode: Option<OutputMode>,
        cache: Option<i64>,
    },
    Metacommunity {
        metacommunity: Metacommunity,
        seed: u64,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum OutputMode {
    Create,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) enum Deduplication {
    Fixed {
        level: f64,
    },
    #[default]
    Full,
    None,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Metacommunity {
    Infinite,
    Finite(NonZeroU64),
}

impl Reporter {
    pub fn output(&mut self) -> Option<&mut PathBuf> {
        use Reporter::*;
        match self {
            Csv { output }
            | GlobalSpeciation { output }
            | GlobalTurnover { output }
            | GlobalCoverage { output } => Some(output),
            IndividualSpeciesFeather { output, .. }
            | LocationSpeciesFeather { output, .. }
            | IndividualSpeciesSqlite { output, .. } => Some(output),
            Biodiversity {} | Execution {} | Progress {} | Verbose {} | Counter {} | Metacommunity { .. } => {
                None
            }
        }
    }
}

impl Reporters {
    /// Parses a RON list of plugins, whose paths are relative to `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let mut reporters: Self = super::parse(text)?;
        reporters.paths().for_each(|path| *path = folder.join(&*path));
        Ok(reporters)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Reporter> {
        self.0.iter().flat_map(|plugin| &plugin.reporters)
    }

    pub(crate) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.0.iter_mut().flat_map(|plugin| &mut plugin.reporters).filter_map(Reporter::output)
    }

    pub(crate) fn need_events(&self) -> bool {
        self.need_dispersals()
            || self.iter().any(|reporter| matches!(reporter, Reporter::GlobalSpeciation { .. }))
    }

    pub(crate) fn need_dispersals(&self) -> bool {
        use Reporter::*;
        self.iter().any(|reporter| {
            matches!(
                reporter,
                Verbose {} | Counter {} | Csv { .. } | GlobalTurnover { .. } | GlobalCoverage { .. }
            )
        })
    }

    pub(crate) fn need_table(&self) -> bool {
        use Reporter::*;
        self.iter().any(|reporter| {
            matches!(
                reporter,
                IndividualSpeciesFeather { .. }
                    | LocationSpeciesFeather { .. }
                    | IndividualSpeciesSqlite { .. }
            )
        })
    }
}
