//! The RON of `coalescence run` and `coalescence replay`.
#![no_main]

use quadriga_coalescence::config::{Config, Replay};
use quadriga_fuzz::coalescence::disc;
use quadriga_fuzz::{accepted, scratch, target};

fn seeds() -> Vec<Vec<u8>> {
    let scenarios = [
        "NonSpatial(area: (3, 4), deme: 2)",
        "SpatiallyImplicit(local_area: (2, 2), local_deme: 3, meta_area: (4, 4), meta_deme: 9, migration: 0.1)",
        "AlmostInfinite(sample: Rectangle(origin: (x: 1, y: 2), width: 3, height: 2), dispersal: Clark2Dt(shape_u: 1.0, tail_p: 2.0))",
        "WrappingNoise(seed: -1, coverage: 0.5, scale: 0.1, persistence: 0.5, octaves: 2, sample: Circle(radius: 3, centre: (x: 9, y: 9)), sigma: 1.0)",
        r#"SpatiallyExplicit(habitat: "h.tif", dispersal: "d.tif", turnover: Map("t.tif"), mode: FixMe)"#,
        r#"Raster(density: "d.tif", deme: 1.0, dispersal: NormUniform(sigma: 1.0, m_prob: 0.1, cutoff: 4.0), edges: Infinite)"#,
    ];
    let reporters = r#"reporters: [Plugin(library: "l", reporters: [Counter(), Csv(output: "e.csv"),
        Metacommunity(metacommunity: Finite(5), seed: 1), IndividualSpeciesSQLite(output: "s", table: "t")])]"#;
    let keys = [
        "sample: Sample(percentage: 0.5), speciation_rates: [0.5], protracted: (min_speciation_gen: 1.0)",
        "sample: Sample(origin: List([Lineage(ref: 1, time: 2.0, loc: (x: 1, y: 1, i: 0))]), mode: Resume)",
        "algorithm: Independent(delta_t: 2.0, parallelism_mode: IsolatedLandscape(partition: Partition(rank: 0, size: 2)))",
        r#"algorithm: CUDA(delta_t: 3.0), partitioning: Threads(threads: 2), /* c */ pause: Pause(before: 2.0, config: "n"), log: EventLog(directory: "l", capacity: 9)"#,
        reporters,
    ];
    let replay = format!(r#"(log: EventLog(segments: ["log*"]), mode: Strict, {reporters})"#);
    let runs = scenarios.map(|scenario| format!("(speciation: 0.1, rng: Entropy, scenario: {scenario})"));
    runs.into_iter().chain(keys.map(disc)).chain([replay]).map(String::into_bytes).collect()
}

fn attempt(bytes: &[u8]) -> Option<()> {
    let text = str::from_utf8(bytes).ok()?;
    accepted(|| Replay::parse(text, &scratch("")));
    let config = accepted(|| Config::parse(text, &scratch("")))?;
    // A large sample rightly takes long to draw, and a path with a slash could name any file.
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    let is_small = words.all(|word| !word.starts_with(char::is_numeric) || word.len() <= 1);
    (is_small && !text.contains(['/', '\\'])).then(|| accepted(|| config.model()).map(drop))?
}

target!(seeds, attempt);
