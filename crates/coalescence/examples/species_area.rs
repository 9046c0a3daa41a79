//! The species-area curve of a disc of forest, and how its richness depends on the reach of seeds.

use quadriga_coalescence::{
    Community, DeviceChoice, Engine, Keep, Kernel, Location, Model, Options, Parameters, Progress, Region,
    Result, Sampling, Scenario,
};

fn main() -> Result<()> {
    let sample = Region::Circle { centre: Location::centre(), radius: 100 };
    let model = Model::new(
        Scenario::AlmostInfinite { sample, dispersal: Kernel::Normal { sigma: 3.0 } },
        &Sampling::ALL,
    )?;
    let mut engine = Engine::new(&DeviceChoice::Auto.open()?)?;
    let parameters = Parameters::new(1e-3, 1);

    let outcome = engine.run(&model, &parameters, &Options::default())?;
    for point in Community::new(model.frame(), model.slots(), &outcome.species)?.species_area() {
        println!("{:6} cells hold {:4} species", point.cells, point.richness);
    }

    let sweep = [1.0, 2.0, 4.0, 8.0].map(|sigma| Parameters { sigma: Some(sigma), ..parameters });
    for outcome in engine.batch(
        &model,
        &sweep,
        &Options { keep: Keep::Richness, ..Options::default() },
        Progress::NONE,
    )? {
        println!("sigma {:?}: {} species", outcome.summary.parameters.sigma, outcome.summary.richness);
    }
    Ok(())
}
