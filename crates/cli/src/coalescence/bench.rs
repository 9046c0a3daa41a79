//! The workloads. Each is timed from a drawn sample to its result on the host.

use quadriga_coalescence::{
    Algorithm, Control, Edges, Engine, Event, Keep, Kernel, Location, MapMode, Matrix, Model, Noise, Options,
    Parameters, Raster, Region, Sampling, Scenario, Sink, Turnover,
};
use quadriga_device::Device;

use crate::bench::{Workload, check, median_seconds};
use crate::{Failure, Result};

/// A scenario, its speciation rate, and its mean richness with the relative distance from it that passes.
#[derive(Clone, Copy)]
struct Case {
    scenario: fn() -> Result<Scenario>,
    speciation: f64,
    richness: (f64, f64),
}

const NS6: Case = Case { scenario: || Ok(well_mixed(100)), speciation: 1e-3, richness: (6915.0, 0.06) };
const NS7: Case = Case { scenario: || Ok(well_mixed(1000)), speciation: 1e-6, richness: (138.7, 0.4) };
const NS8: Case =
    Case { scenario: || Ok(well_mixed(10_000)), speciation: 0.1, richness: (25_584_279.0, 0.001) };
const G178: Case = Case { scenario: || Ok(disc(178, 10.0)), speciation: 1e-6, richness: (210.0, 0.35) };
const G564: Case = Case { scenario: || Ok(disc(564, 10.0)), speciation: 1e-3, richness: (9400.0, 0.06) };
const G1784: Case = Case { scenario: || Ok(disc(1784, 10.0)), speciation: 1e-4, richness: (12_000.0, 0.06) };
const CIRCLE: Case = Case { scenario: || Ok(disc(30, 2.0)), speciation: 0.01, richness: (210.2, 0.005) };
const NARROW: Case = Case { scenario: || Ok(disc(564, 0.15)), speciation: 1e-6, richness: (7800.0, 0.06) };
const NOISE: Case = Case { scenario: noise, speciation: 1e-4, richness: (1150.0, 0.2) };
const RASTER: Case = Case { scenario: raster, speciation: 1e-4, richness: (970.0, 0.15) };
const MAP: Case = Case { scenario: || map(0.5), speciation: 1e-4, richness: (940.0, 0.15) };
const DEMES: Case = Case { scenario: || map(0.003), speciation: 1e-4, richness: (1150.0, 0.15) };

const AUTO: Options = Options { algorithm: Algorithm::Auto, keep: Keep::Richness };
const INDEPENDENT: Options = Options { algorithm: Algorithm::INDEPENDENT, keep: Keep::Richness };

pub fn workloads() -> Vec<Workload> {
    let timed = [
        ("coalescence/independent-NS6", NS6, INDEPENDENT, 1),
        ("coalescence/independent-G564", G564, INDEPENDENT, 1),
        ("coalescence/independent-G1784", G1784, INDEPENDENT, 1),
        ("coalescence/auto-G1784", G1784, Options { keep: Keep::Species, ..AUTO }, 1),
        ("coalescence/auto-G178", G178, AUTO, 1),
        ("coalescence/auto-NS7", NS7, AUTO, 1),
        ("coalescence/auto-NS8", NS8, AUTO, 1),
        ("more/coalescence/auto-NS6", NS6, AUTO, 1),
        ("more/coalescence/auto-G564", G564, AUTO, 1),
        ("more/coalescence/auto-G1784-richness", G1784, AUTO, 1),
        ("more/coalescence/auto-replicates", CIRCLE, AUTO, 10_000),
        ("more/coalescence/auto-narrow", NARROW, AUTO, 1),
        ("more/coalescence/auto-noise", NOISE, AUTO, 1),
        ("more/coalescence/auto-raster", RASTER, AUTO, 1),
        ("more/coalescence/auto-map", MAP, AUTO, 1),
        ("more/coalescence/auto-demes", DEMES, AUTO, 1),
        ("more/coalescence/independent-replicates", CIRCLE, INDEPENDENT, 10_000),
        ("more/coalescence/independent-map", MAP, INDEPENDENT, 1),
    ];
    let timed = timed.map(|(name, case, options, replicates)| {
        Workload::new(name, "s", move |device| case.seconds(device, options, replicates))
    });
    let others = [
        Workload::new("more/coalescence/independent-events", "s", |device| G564.events(device)),
        Workload::new("more/coalescence/memory-NS7", "B/individual", |device| NS7.memory(device)),
        Workload::new("more/coalescence/memory-NS8", "B/individual", |device| NS8.memory(device)),
    ];
    timed.into_iter().chain(others).collect()
}

impl Case {
    fn prepare(&self, device: &Device) -> Result<(Model, Engine)> {
        Ok((Model::new((self.scenario)()?, &Sampling::ALL)?, Engine::new(device)?))
    }

    fn check(&self, richness: f64) -> Result<()> {
        let (expected, tolerance) = self.richness;
        check((richness / expected - 1.0).abs() <= tolerance, || {
            format!("{richness} species where about {expected} are expected")
        })
    }

    /// Every timed run has new seeds, since the length of the tail depends on them.
    fn seconds(&self, device: &Device, options: Options, replicates: u64) -> Result<f64> {
        let ((model, mut engine), mut seeds) = (self.prepare(device)?, (1..).step_by(replicates as usize));
        let (seconds, outcomes) = median_seconds(device, || {
            let runs: Vec<_> =
                Parameters::new(self.speciation, seeds.next().unwrap_or(0)).replicates(replicates).collect();
            Ok(engine.batch(&model, &runs, &options, Default::default())?)
        })?;
        self.check(
            outcomes.iter().map(|outcome| outcome.summary.richness as f64).sum::<f64>() / replicates as f64,
        )?;
        let (labels, richness) = (&outcomes[0].species, outcomes[0].summary.richness);
        let is_labelled =
            labels.len() as u64 == model.individuals() && labels.iter().max() == Some(&(richness as u32 - 1));
        check(options.keep == Keep::Richness || is_labelled, || {
            "the labels do not match the richness".to_owned()
        })?;
        Ok(seconds)
    }

    fn events(&self, device: &Device) -> Result<f64> {
        let (model, mut engine) = self.prepare(device)?;
        let (seconds, speciations) = median_seconds(device, || {
            let mut sink = Speciations(0);
            engine.run_with(
                &model,
                &Parameters::new(self.speciation, 1),
                &INDEPENDENT,
                Control { sink: Some(&mut sink), ..Control::default() },
            )?;
            Ok(sink.0)
        })?;
        self.check(speciations as f64).map(|()| seconds)
    }

    fn memory(&self, device: &Device) -> Result<f64> {
        let Device::Gpu(gpu) = device else {
            return Err(Failure::running("it measures the memory of a GPU"));
        };
        let (model, mut engine) = self.prepare(device)?;
        gpu.take_peak_memory();
        self.check(
            engine.run(&model, &Parameters::new(self.speciation, 1), &Options::default())?.summary.richness
                as f64,
        )?;
        Ok(gpu.take_peak_memory() as f64 / model.individuals() as f64)
    }
}

/// Takes every event, and counts the speciations.
struct Speciations(u64);

impl Sink for Speciations {
    fn event(&mut self, event: &Event) -> quadriga_coalescence::Result<()> {
        self.0 += u64::from(event.target.is_none());
        Ok(())
    }
}

fn well_mixed(deme: u32) -> Scenario {
    Scenario::NonSpatial { area: (100, 100), deme }
}

fn noise() -> Result<Scenario> {
    let noise = Noise { seed: 1, coverage: 0.6, scale: 0.025, persistence: 0.5, octaves: 2 };
    Ok(Scenario::WrappingNoise {
        noise,
        sample: Region::Rectangle { origin: Location::centre(), width: 1300, height: 1300 },
        sigma: 3.0,
    })
}

/// A square of hills, from `peak / 3` to `peak` individuals a cell.
fn hills(side: u32, peak: f64) -> Result<Raster> {
    let height = |cell: u32| {
        (peak * (2.0 + (f64::from(cell % side) / 9.0).sin() * (f64::from(cell / side) / 7.0).cos()) / 3.0)
            .round()
    };
    Ok(Raster::new(side, side, (0..side * side).map(height).collect())?)
}

fn raster() -> Result<Scenario> {
    Ok(Scenario::Raster {
        density: hills(400, 10.0)?,
        deme: 1.0,
        dispersal: Kernel::Normal { sigma: 2.0 },
        edges: Edges::Closed,
    })
}

/// Each cell has the weight 1 on itself and `weight` on each of its neighbours.
fn map(weight: f64) -> Result<Scenario> {
    const SIDE: u32 = 100;
    let around = |at: u32| at.saturating_sub(1)..SIDE.min(at + 2);
    let row = |cell: u32| {
        around(cell / SIDE).flat_map(move |y| around(cell % SIDE).map(move |x| (cell, y * SIDE + x)))
    };
    let entries =
        (0..SIDE * SIDE).flat_map(row).map(|(from, to)| (from, to, if from == to { 1.0 } else { weight }));
    let (habitat, dispersal) = (hills(SIDE, 150.0)?, Matrix::new(SIDE * SIDE, entries.collect())?);
    Ok(Scenario::SpatiallyExplicit {
        habitat,
        dispersal,
        turnover: Turnover::Uniform(Turnover::DEFAULT),
        mode: MapMode::Strict,
    })
}

fn disc(radius: u16, sigma: f64) -> Scenario {
    Scenario::AlmostInfinite {
        sample: Region::Circle { centre: Location::centre(), radius },
        dispersal: Kernel::Normal { sigma },
    }
}
