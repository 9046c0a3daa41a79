//! `quadriga bench`: times named workloads, each of which checks its own result.

use std::time::Instant;

use clap::Args;
use quadriga_device::Device;
use serde_json::json;

use crate::{ENGINES, Failure, Result, Session};

/// Workloads beyond the standard set start with this, and run only when asked for by it.
const FURTHER: &str = "more/";
const MIN_RUNS: usize = 5;
/// Short workloads run more often, for about this long.
const STEADY_SECONDS: f64 = 0.2;

#[derive(Args)]
pub struct Command {
    /// Run the workloads whose names start so, such as `snn/` or `more/sbs` [default: all but `more/`]
    #[arg(value_name = "PREFIX")]
    prefixes: Vec<String>,
    /// Name the workloads and run none
    #[arg(long)]
    list: bool,
}

type Measure = dyn Fn(&Device) -> Result<f64>;

pub struct Workload {
    name: String,
    unit: &'static str,
    measure: Box<Measure>,
}

impl Workload {
    /// `measure` gives the figure in `unit`, or fails if the result that it timed is wrong.
    pub fn new(
        name: impl Into<String>,
        unit: &'static str,
        measure: impl Fn(&Device) -> Result<f64> + 'static,
    ) -> Self {
        Self { name: name.into(), unit, measure: Box::new(measure) }
    }

    fn matches(&self, prefix: &str) -> bool {
        self.name.starts_with(prefix) && !(prefix.is_empty() && self.name.starts_with(FURTHER))
    }
}

/// The median wall time of `run` with the device synchronised, over at least five runs after one
/// to warm up, and what the last of them returned.
pub fn median_seconds<T>(device: &Device, mut run: impl FnMut() -> Result<T>) -> Result<(f64, T)> {
    let mut timed = || -> Result<(f64, T)> {
        let start = Instant::now();
        let result = run()?;
        if let Device::Gpu(gpu) = device {
            gpu.synchronize()?;
        }
        Ok((start.elapsed().as_secs_f64(), result))
    };
    timed()?;
    let (mut times, start) = (Vec::new(), Instant::now());
    loop {
        let (seconds, result) = timed()?;
        times.push(seconds);
        if times.len() >= MIN_RUNS && times.len() % 2 == 1 && start.elapsed().as_secs_f64() >= STEADY_SECONDS
        {
            times.sort_by(f64::total_cmp);
            return Ok((times[times.len() / 2], result));
        }
    }
}

/// Fails a workload unless its result is `right`.
pub fn check(right: bool, what: impl FnOnce() -> String) -> Result<()> {
    if right { Ok(()) } else { Err(Failure::running(format!("wrong result: {}", what()))) }
}

pub fn run(Command { mut prefixes, list }: Command, session: &Session) -> Result<()> {
    let mut workloads: Vec<Workload> = ENGINES.iter().flat_map(|engine| (engine.workloads)()).collect();
    if let Some(unknown) =
        prefixes.iter().find(|prefix| !workloads.iter().any(|workload| workload.matches(prefix)))
    {
        return Err(Failure::bad_input(format!(
            "no workload starts with {unknown:?}: see `quadriga bench --list`"
        )));
    }
    if prefixes.is_empty() {
        prefixes.push(String::new());
    }
    workloads.retain(|workload| prefixes.iter().any(|prefix| workload.matches(prefix)));
    if list {
        let names: Vec<&str> = workloads.iter().map(|workload| &*workload.name).collect();
        return session.report(json!(names), names.join("\n"));
    }

    let device = session.device()?;
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    for (done, Workload { name, unit, measure }) in workloads.iter().enumerate() {
        let measured = session.with_progress(|progress| {
            progress.report(name, done as u64, workloads.len() as u64)?;
            measure(&device)
        });
        match measured {
            Ok(value) => {
                let decimals = (3.0 - value.log10().floor()).clamp(0.0, 9.0) as usize;
                let line = format!("{name:44} {device:8} {value:>10.decimals$} {unit}");
                if session.is_json() {
                    session.note(line);
                } else {
                    session.print(line)?;
                }
                rows.push(
                    json!({ "name": name, "device": device.to_string(), "value": value, "unit": unit }),
                );
            }
            Err(failure) => failures.push(format!("{name}: {failure}")),
        }
    }
    if session.is_json() {
        session.report(json!(rows), "")?;
    }
    if failures.is_empty() { Ok(()) } else { Err(Failure::running(failures.join("\n"))) }
}
