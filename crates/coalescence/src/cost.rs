//! What a GPU would save, to within a factor of a few: for choosing a device.
//!
//! A run has about as many events as its species times a lineage's lifetime, so this rests on the
//! formulas for richness.

use std::f64::consts::PI;

use quadriga_coalescence_kernels::world::TERRAIN;

use crate::job::{Job, Method, Run};
use crate::landscape::{Landscape, Layout};
use crate::pace::handed_to_host;
use crate::{Model, Options, Parameters};

/// Seconds that a core takes over a distinct event.
const AUTO_STEP: f64 = 50e-9;
const INDEPENDENT_STEP: f64 = 150e-9;
/// How many times as long it takes on noise, maps and rasters.
const TERRAIN_FACTOR: f64 = 2.0;
/// Seconds that a GPU takes over each event of one lineage of `Independent`, which come in series.
const GPU_LATENCY: f64 = 0.7e-6;
/// The most runs that are looked at.
const PROBES: usize = 64;

impl Model {
    /// Roughly the seconds of one core that a GPU would save on these runs, as
    /// [`DeviceChoice::open_for`](crate::DeviceChoice::open_for) takes them. It is 0 where a GPU is no faster.
    pub fn gpu_saving(&self, parameters: &[Parameters], options: &Options) -> f64 {
        saving(parameters, |parameters| Job::new(self, options, parameters).ok())
    }
}

/// The saving on runs, each as its `job` has it.
pub(crate) fn saving<'a>(parameters: &[Parameters], job: impl Fn(&Parameters) -> Option<Job<'a>>) -> f64 {
    let probes = parameters.iter().step_by(parameters.len().div_ceil(PROBES).max(1));
    let share = parameters.len() as f64 / probes.len() as f64;
    let saving = |parameters| {
        let job = job(parameters).filter(Job::suits_gpu)?;
        Some(job.saving(&job.run(parameters).ok()?, share))
    };
    // Runs of a batch go side by side, so their longest lineage counts once.
    let (parallel, serial) = probes
        .filter_map(saving)
        .fold((0.0, 0.0f64), |(sum, most), (parallel, serial)| (sum + parallel, most.max(serial)));
    (parallel - serial * rayon::current_num_threads() as f64).max(0.0)
}

impl Job<'_> {
    /// For `copies` of a run: the seconds of a core that a GPU takes over, and those that it adds in series.
    fn saving(&self, run: &Run, copies: f64) -> (f64, f64) {
        let (is_auto, lifetime) = (matches!(self.method, Method::Windows), self.lifetime(run));
        let (step, events) =
            (if is_auto { AUTO_STEP } else { INDEPENDENT_STEP }, copies * self.events(run, lifetime));
        if self.model.landscape.family() == TERRAIN {
            let on_gpu = self.events(run, lifetime.min(events / handed_to_host() as f64));
            return (copies * on_gpu * step * TERRAIN_FACTOR, 0.0);
        }
        let longest = lifetime * (1.0 + (events / lifetime).ln_1p());
        (events * step, if is_auto { 0.0 } else { longest * (GPU_LATENCY - step) })
    }

    /// The events that a lineage would have if it met no other.
    fn lifetime(&self, run: &Run) -> f64 {
        let rate = self.model.landscape.world.turnover * f64::from(run.rates.simulated);
        let events_before =
            |time: u64| if time == u64::MAX { f64::INFINITY } else { run.decode(time) * rate };
        let free = events_before(run.rates.earliest) + 1.0 / run.rates.chance;
        free.min(events_before(run.rates.latest.min(self.stop)) + 1.0)
    }

    fn events(&self, run: &Run, lifetime: f64) -> f64 {
        let (landscape, sampled) = (&*self.model.landscape, self.individuals() as f64);
        let world = &landscape.world;
        // Ewens' richness times the lifetime. In two dimensions a closed landscape is not far from it.
        let mixed = |slots: f64, sampled: f64, lifetime: f64| slots * (sampled * lifetime / slots).ln_1p();
        let unbounded = |cells: f64, slots: f64| {
            let richness = preston(cells, slots, variance(landscape, run, cells), 1.0 / lifetime);
            mixed(lifetime * richness / (1.0 + slots / richness).ln(), sampled, lifetime)
        };
        let on_map = landscape.slots_before.last().map_or(0.0, |&slots| slots as f64);
        match landscape.layout {
            Layout::Mixed { .. } if world.local.cells != 0 => {
                let local = mixed(world.local.slots() as f64, sampled, 1.0 / world.migration);
                local + mixed(world.meta.slots() as f64, local * world.migration, lifetime)
            }
            Layout::Mixed { .. } => mixed(world.meta.slots() as f64, sampled, lifetime),
            Layout::Torus { region, coverage } => {
                let (_, width, height) = region.bounds();
                let cells = width as f64 * height as f64;
                unbounded(cells, (cells * coverage.unwrap_or(1.0)).max(sampled))
            }
            Layout::Raster if world.grid.outside != 0 => {
                unbounded(f64::from(world.grid.width) * f64::from(world.grid.height), on_map)
            }
            Layout::Raster | Layout::Map { .. } => mixed(on_map, sampled, lifetime),
        }
    }
}

/// The variance along an axis that a simulated jump adds, on the scale of an area of `cells`.
fn variance(landscape: &Landscape, run: &Run, cells: f64) -> f64 {
    let (shape, spread) = (&landscape.world.shape, run.rates.spread);
    let own = match shape.inverse_tail {
        0.0 => spread * spread,
        // A fat tail has no variance: it counts by how soon it leaves the area.
        inverse => {
            spread * (cells / spread).max(1.0).powf(1.0 - 1.0 / inverse).max(1.0)
                / (2.0 / inverse - 2.0).max(1.0)
        }
    };
    (own + shape.uniform_chance * shape.cutoff.powi(2) / 6.0).clamp(0.25, 1e30)
}

/// O'Dwyer and Cornell's richness of an area, with the ratios of its Bessel functions in elementary form.
fn preston(cells: f64, slots: f64, variance: f64, nu: f64) -> f64 {
    let effective = if nu < 0.999 { nu * nu.ln() / (nu - 1.0) } else { 1.0 };
    let radius = (cells / (PI * variance)).sqrt();
    let resistance = radius.hypot(2.0) / radius + radius * (1.0 / (radius * effective.sqrt())).ln_1p();
    slots * (effective + 2.0 * (1.0 - effective) / (radius * resistance))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::{Algorithm, Device, Engine, Keep, Protracted};

    const AUTO: Options = Options { algorithm: Algorithm::Auto, keep: Keep::Richness };

    fn model(scenario: &str) -> Model {
        Config::parse(&format!("(speciation: 1, scenario: {scenario})"), "".as_ref())
            .unwrap()
            .model()
            .unwrap()
    }

    fn disc(radius: u32, kernel: &str) -> Model {
        model(&format!("AlmostInfinite(sample: Circle(radius: {radius}), dispersal: {kernel})"))
    }

    #[test]
    fn the_events_are_foreseen_within_a_factor_of_three() {
        let late = Some(Protracted { min_speciation_gen: 2e3, max_speciation_gen: None });
        let implicit = "local_area: (9, 9), local_deme: 40, meta_area: (9, 9), meta_deme: 2, migration: 1e-3";
        let cases = [
            (model("NonSpatial(area: (30, 30), deme: 9)"), 1e-3, None),
            (model(&format!("SpatiallyImplicit({implicit})")), 0.1, None),
            (disc(30, "Normal(sigma: 4)"), 1e-4, None),
            (disc(30, "Normal(sigma: 4)"), 0.5, late),
            (disc(30, "Normal(sigma: 0.2)"), 1e-4, None),
            (disc(10, "Normal(sigma: 300)"), 1e-3, None),
            (disc(20, "Clark2Dt(shape_u: 1, tail_p: 0.5)"), 1e-3, None),
            (disc(20, "NormUniform(sigma: 1, m_prob: 0.1, cutoff: 40)"), 1e-3, None),
        ];
        for (at, (model, nu, protracted)) in cases.into_iter().enumerate() {
            let parameters = Parameters { protracted, ..Parameters::new(nu, 1) };
            let steps =
                Engine::new(&Device::Cpu).unwrap().run(&model, &parameters, &AUTO).unwrap().summary.steps;
            let job = Job::new(&model, &AUTO, &parameters).unwrap();
            let run = job.run(&parameters).unwrap();
            let ratio = job.events(&run, job.lifetime(&run)) / steps as f64;
            assert!((1.0 / 3.0..3.0).contains(&ratio), "case {at}: {ratio}");
        }
    }

    #[test]
    fn only_long_parallel_jobs_are_worth_a_gpu() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
        let is_worth = |model: &Model, nu, runs, algorithm| {
            let runs: Vec<_> = Parameters::new(nu, 1).replicates(runs).collect();
            pool.install(|| model.gpu_saving(&runs, &Options { algorithm, ..AUTO }))
                > 8.0 * quadriga_device::GPU_START_SECONDS
        };
        let (small, wide) = (disc(30, "Normal(sigma: 2)"), disc(178, "Normal(sigma: 10)"));
        assert!(
            !is_worth(&small, 0.01, 100, Algorithm::Auto) && is_worth(&small, 0.01, 10_000, Algorithm::Auto)
        );
        assert!(!is_worth(&wide, 1e-3, 1, Algorithm::Auto) && is_worth(&wide, 1e-6, 1, Algorithm::Auto));
        // A few lineages with 10^8 events each, one after another.
        assert!(!is_worth(&small, 1e-8, 1, Algorithm::INDEPENDENT));
        assert!(!is_worth(&small, 0.01, 0, Algorithm::Auto));
    }
}
