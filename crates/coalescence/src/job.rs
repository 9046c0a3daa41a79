//! Checked parameters, turned into what the kernels take.

use quadriga_coalescence_kernels::auto::TICK_BITS;
use quadriga_coalescence_kernels::independent::{self, Clock};
use quadriga_coalescence_kernels::lineage::Rates;

use crate::error::Range;
use crate::landscape::{Landscape, Layout};
use crate::{Algorithm, Error, Keep, Kernel, Model, Options, Parameters, Result};

/// Ticks in the mean gap between a lineage's simulated events.
pub(crate) const GAP: f64 = (1u64 << TICK_BITS) as f64;
/// Maps that keep all but this share of their dispersals at home go to [`Method::Skipping`].
const SEDENTARY: f64 = 1.0 / 8.0;
/// So do rasters up to this sigma, at which one jump in 10^16 passes the next cell.
const NARROW: f64 = 0.18;
/// Where turnover is uneven, the last lineage is followed to its end at speciation rates from this one up.
const FOLLOWED: f64 = 1e-7;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Method {
    /// `Auto`, in windows of time.
    Windows,
    /// `Auto` on maps of large demes, event by event on the host without the dispersals that change nothing.
    Skipping,
    /// `Independent`, level by level.
    Levels(Clock),
}

/// One replicate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub parameters: Parameters,
    pub rates: Rates,
    /// The time that a tick stands for, or `None` where times are the bits of doubles.
    pub tick: Option<f64>,
    /// Self-dispersals left out for each event that is simulated.
    pub skipped: f64,
}

impl Run {
    pub fn encode(&self, time: f64) -> u64 {
        self.tick.map_or(time.to_bits(), |tick| (time / tick).ceil() as u64)
    }

    pub fn decode(&self, time: u64) -> f64 {
        self.tick.map_or(f64::from_bits(time), |tick| time as f64 * tick)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub model: &'a Model,
    pub method: Method,
    pub keep: Keep,
    /// The time at which to pause.
    pub stop: u64,
}

impl<'a> Job<'a> {
    /// A job for these parameters, and for any others that [`is_narrow`] says the same of.
    pub fn new(model: &'a Model, options: &Options, parameters: &Parameters) -> Result<Self> {
        let landscape = &*model.landscape;
        let method = match options.algorithm {
            Algorithm::Independent { delta_t } => Method::Levels(clock(landscape, delta_t)?),
            Algorithm::Auto if is_sedentary(landscape) || is_narrow(landscape, parameters) => {
                Method::Skipping
            }
            Algorithm::Auto => Method::Windows,
        };
        Ok(Self { model, method, keep: options.keep, stop: u64::MAX })
    }

    /// A job whose tree takes these further speciation rates, and its run.
    pub fn with_rates(model: &'a Model, parameters: &Parameters, rates: &[f64]) -> Result<(Self, Run)> {
        const KEY: &str = "speciation_rates";
        // Only windows count the events of each branch.
        let job = Self { model, method: Method::Windows, keep: Keep::Genealogy, stop: u64::MAX };
        let run = job.run(parameters)?;
        job.check_ends(&run)?;
        if let Some(rate) = rates.iter().find(|rate| !(parameters.speciation..=1.0).contains(*rate)) {
            return Err(Error::invalid(
                KEY,
                format!("{rate} is not between speciation, {}, and 1", parameters.speciation),
            ));
        }
        if model.landscape.world.local.cells != 0 {
            return Err(Error::invalid(
                KEY,
                "the tree of a spatially implicit run does not say where speciation is possible; sweep instead",
            ));
        }
        Ok((job, run))
    }

    pub fn suits_gpu(&self) -> bool {
        !matches!(self.method, Method::Skipping) && self.individuals() > 0
    }

    pub fn individuals(&self) -> usize {
        self.model.sample.len as usize
    }

    pub fn keeps_endings(&self) -> bool {
        self.keep == Keep::Genealogy
    }

    pub fn run(&self, parameters: &Parameters) -> Result<Run> {
        let landscape = &*self.model.landscape;
        let nu = Range::PositiveUnit.check("speciation", parameters.speciation)?;
        let spread =
            kernel(landscape, parameters.sigma)?.map(Kernel::check).transpose()?.unwrap_or_default().1;
        // A list that a pause left was shaped by this seed's numbers, so it must not meet them again.
        let key = parameters.seed ^ independent::mix(self.model.sample.latest_time().to_bits());
        let mut rates = Rates {
            key,
            spread,
            chance: nu,
            latest: u64::MAX,
            simulated: 1.0,
            lone_gap: lone_gap(landscape, nu),
            ..Rates::default()
        };
        if let Layout::Torus { coverage: Some(coverage), .. } = landscape.layout {
            let home = libm::erf(0.5 / (spread * std::f64::consts::SQRT_2)).powi(2);
            rates.stay = home / (home + (1.0 - home) * coverage);
        }
        if let Layout::Raster = landscape.layout {
            rates.reach = landscape.reach(spread);
        }
        let mut run = Run { parameters: *parameters, rates, tick: None, skipped: 0.0 };
        match self.method {
            Method::Windows => skip_self_dispersals(landscape, &mut run),
            Method::Skipping => {}
            Method::Levels(_) => {
                run.rates.key = independent::key(parameters.seed);
                run.rates.speciation = (nu * (1u64 << 53) as f64).ceil() as u64;
            }
        }
        if let Some(protracted) = parameters.protracted {
            let earliest =
                Range::NonNegative.check("protracted.min_speciation_gen", protracted.min_speciation_gen)?;
            run.rates.earliest = run.encode(earliest);
            if let Some(latest) = protracted.max_speciation_gen {
                const KEY: &str = "protracted.max_speciation_gen";
                run.rates.latest = run.encode(Range::NonNegative.check(KEY, latest)?);
                if latest < earliest {
                    return Err(Error::invalid(
                        KEY,
                        format!("{latest} is before min_speciation_gen, {earliest}"),
                    ));
                }
            }
        }
        Ok(run)
    }

    /// Fails if the run has no pause and would outlast the clock.
    pub fn check_ends(&self, run: &Run) -> Result<()> {
        let landscape = &self.model.landscape;
        let is_unbounded =
            matches!(landscape.layout, Layout::Torus { .. }) || landscape.world.grid.outside != 0;
        let waits_for_speciation =
            matches!(self.method, Method::Levels(_)) || is_unbounded && self.individuals() > 1;
        let is_endless =
            self.stop == u64::MAX && run.rates.latest == u64::MAX && run.rates.chance < 2f64.powi(-38);
        if waits_for_speciation && is_endless { Err(Error::Endless) } else { Ok(()) }
    }
}

fn clock(landscape: &Landscape, delta_t: f64) -> Result<Clock> {
    const KEY: &str = "algorithm.delta_t";
    let clock = Clock::new(Range::Positive.check(KEY, delta_t)?, landscape.world.turnover);
    if (1e-9..=1e6).contains(&clock.mean) {
        return Ok(clock);
    }
    Err(Error::invalid(
        KEY,
        format!(
            "delta_t times the greatest turnover is {:e}, which is not in 1e-9 to 1e6; about 1 is fastest",
            clock.mean
        ),
    ))
}

/// Lineages spend their time in proportion to deme size, so that is how the cells are weighed.
fn is_sedentary(landscape: &Landscape) -> bool {
    let leaving: f64 = landscape.cells.iter().map(|cell| f64::from(cell.deme) * cell.leave).sum();
    matches!(landscape.layout, Layout::Map { .. })
        && leaving <= SEDENTARY * landscape.slots_before[landscape.cells.len()] as f64
}

pub(crate) fn is_narrow(landscape: &Landscape, parameters: &Parameters) -> bool {
    matches!(landscape.layout, Layout::Raster)
        && matches!(kernel(landscape, parameters.sigma), Ok(Some(Kernel::Normal { sigma })) if sigma <= NARROW)
}

/// With uneven turnover, a mean over the individuals stands in for a walk too long to follow.
fn lone_gap(landscape: &Landscape, speciation: f64) -> f64 {
    match (landscape.world.uneven, landscape.slots_before.last()) {
        (0, _) | (_, None) => 1.0,
        _ if speciation >= FOLLOWED => 0.0,
        (_, Some(&slots)) => {
            let habitat = landscape.cells.iter().filter(|cell| cell.deme > 0);
            habitat.map(|cell| f64::from(cell.deme) / cell.turnover).sum::<f64>() * landscape.world.turnover
                / slots as f64
        }
    }
}

fn kernel(landscape: &Landscape, sigma: Option<f64>) -> Result<Option<Kernel>> {
    let mut kernel = landscape.kernel;
    match (&mut kernel, sigma) {
        (_, None) => {}
        (
            Some(
                Kernel::Normal { sigma } | Kernel::FatTail { sigma, .. } | Kernel::NormUniform { sigma, .. },
            ),
            Some(value),
        ) => *sigma = value,
        _ => return Err(Error::invalid("sigma", "the scenario has no kernel with a sigma to replace")),
    }
    Ok(kernel)
}

/// Where a cell is one slot, a jump shorter than half a cell changes nothing. When most are, only
/// the longer ones are simulated, at a lower rate: both kernels are easy to draw beyond a distance.
fn skip_self_dispersals(landscape: &Landscape, run: &mut Run) {
    const HALF_CELL_SQUARED: f64 = 0.25;
    let (shape, rates, nu) = (&landscape.world.shape, &mut run.rates, run.parameters.speciation);
    let is_normal = shape.inverse_tail == 0.0;
    let has_noise = matches!(landscape.layout, Layout::Torus { coverage: Some(_), .. });
    let beyond = if has_noise {
        1.0 - rates.stay
    } else if !matches!(landscape.layout, Layout::Torus { .. }) || shape.uniform_chance > 0.0 {
        1.0
    } else {
        shape.chance_beyond(HALF_CELL_SQUARED, rates.spread)
    };
    let skips = beyond < 0.5;
    let simulated = if skips { nu + (1.0 - nu) * beyond } else { 1.0 };
    let floor = if skips || has_noise { HALF_CELL_SQUARED } else { 0.0 };
    rates.floor = floor as f32;
    rates.scale = (if is_normal { 2.0 * rates.spread * rates.spread } else { rates.spread + floor }) as f32;
    rates.stay = if skips { 0.0 } else { rates.stay };
    rates.chance = nu / simulated;
    rates.speciation = (rates.chance * 2f64.powi(64)) as u64;
    rates.simulated = simulated as f32;
    if skips && run.parameters.protracted.is_some() {
        // Before the earliest speciation, one that is drawn becomes a dispersal of any length.
        rates.idle = (rates.chance * (1.0 - beyond) * 2f64.powi(32)) as u32;
    }
    run.tick = Some(1.0 / (landscape.world.turnover * simulated * GAP));
    run.skipped = 1.0 / simulated - 1.0;
}
