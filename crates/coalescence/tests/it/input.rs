//! Configurations, maps and samples, good and bad.

use std::fs::File;
use std::path::Path;

use quadriga_coalescence::config::Config;
use quadriga_coalescence::*;
use tiff::encoder::{Compression, TiffEncoder, colortype};
use tiff::tags::Tag;

use crate::cases::{assert_refused, model, raster};

fn load(keys: &str) -> Result<Model> {
    let scenario =
        if keys.contains("scenario") { "" } else { "scenario: NonSpatial(area: (2, 2), deme: 2)," };
    Config::parse(
        &format!("({scenario} {keys}, {})", if keys.contains("speciation") { "" } else { "speciation: 0.1" }),
        Path::new(""),
    )?
    .model()
}

#[test]
fn every_form_of_rustcoalescences_keys_is_read() {
    for keys in [
        "algorithm: Auto",
        "algorithm: Auto() /* ours */",
        "algorithm: Classical(parallelism_mode: Optimistic(delta_sync: 1.0))",
        "algorithm: SkippingGillespie(parallelism_mode: Monolithic)",
        "algorithm: Independent(delta_t: 1, step_slice: 5, dedup_cache: Absolute(capacity: 9), parallelism_mode: Probabilistic(communication: 0.25))",
        "algorithm: CUDA(device: 0, ptx_jit: true, block_size: 64, grid_size: 64, dedup_cache: None, parallelism_mode: Monolithic(event_slice: Relative(factor: 2.0)))",
        "algorithm: Independent(parallelism_mode: IsolatedLandscape(partition: Partition(rank: 0, size: 2), event_slice: Absolute(capacity: 5)))",
        r#"partitioning: MPI(world: 2, migration: "100ms"), log: None, pause: None, rng: Entropy"#,
        r#"partitioning: Threads(threads: 4, panic: "1s"), log: EventLog(directory: "log", capacity: 10)"#,
        r#"partitioning: Monolithic(), pause: Pause(before: 1.0, config: "next.ron", destiny: List, mode: Resume)"#,
        "sample: Sample(percentage: 1.0, origin: List([Lineage(ref: 7, time: 0.5, loc: (x: 1, y: 1, i: 1))]), mode: Resume)",
        r#"reporters: [Plugin(library: "a.so", reporters: [Progress(), Metacommunity(metacommunity: Finite(9), seed: 1),
            LocationSpeciesFeather(output: "a", deduplication: Fixed(level: 0.0625), mode: Create), IndividualSpeciesSQLite(output: "b", cache: 9)])]"#,
    ] {
        load(keys).unwrap_or_else(|error| panic!("{keys}: {error}"));
    }
}

#[test]
fn a_bad_configuration_names_its_key() {
    let plugin = |reporter: &str| format!("reporters: [Plugin(library: \"\", reporters: [{reporter}])]");
    for (keys, words) in [
        ("speciation: 0.0", &["speciation", "(0, 1]"][..]),
        ("speciation: NaN", &["speciation", "NaN"]),
        ("colour: 3", &["colour", "line 1"]),
        ("algorithm: Independent(delta: 2.0)", &["algorithm", "delta"]),
        ("sample: Sample(percentage: 0.0)", &["sample", "nobody"]),
        ("sample: Sample(percentage: 50.0)", &["sample.percentage"]),
        ("sample: Sample(origin: List([]))", &["sample.mode"]),
        (
            "sample: Sample(origin: List([(ref: 7, time: 0.5, loc: (x: 1, y: 1, i: 2))]), mode: Resume)",
            &["lineage 7", "(1, 1)"],
        ),
        ("scenario: NonSpatial(area: (0, 2), deme: 2)", &["scenario.area"]),
        ("scenario: NonSpatial(area: (2, 2), deme: -2)", &["scenario", "deme"]),
        ("scenario: NonSpatial(area: (4294967296, 1000), deme: 2)", &["sample", "GB"]),
        ("scenario: AlmostInfinite(sample: Circle(radius: 2), dispersal: Normal(sigma: -1.0))", &["sigma"]),
        (
            "scenario: WrappingNoise(seed: 1, coverage: 0, scale: 0.1, persistence: 1, octaves: 1, sigma: 1, sample: Circle(radius: 2))",
            &["nobody"],
        ),
        ("scenario: Raster(density: \"absent.tif\", dispersal: Normal(sigma: 1))", &["absent.tif"]),
        ("scenario: AlmostInfinite(sample: Circle(radius: 2, centre: (0, 0)))", &["centre", "(x: 0, y: 0)"]),
        ("rng: 7", &["rng", "Seed(1)"]),
        ("rng: Sponge(\"AB\")", &["Sponge is not supported"]),
        ("rng: State(\"AB\")", &["State is not supported"]),
        ("sample: Sample(origin: Bincode(file: \"a\"))", &["Bincode is not supported"]),
        ("sample: Sample(mode: Restart(after: 1.0))", &["Restart is not supported"]),
        ("pause: Pause(before: 1.0, config: \"a\", destiny: List, mode: FixUp)", &["FixUp is not supported"]),
        (&plugin("Tree(output: \"a\")"), &["Tree is not supported"]),
        (&plugin("IndividualSpeciesFeather(output: \"a\", mode: Resume)"), &["Resume is not supported"]),
    ] {
        assert_refused(load(keys), words);
    }
}

#[test]
fn any_line_end_ends_a_comment() {
    for end in ["\n", "\r\n", "\r"] {
        let keys = format!("// a note{end}sample: Sample(percentage: 0.5){end}");
        assert_eq!(
            load(&keys).unwrap().individuals(),
            model("NonSpatial(area: (2, 2), deme: 2)", 0.5).individuals()
        );
        assert_refused(load(&format!("{keys}, colour: 3")), &["colour", "line 3"]);
    }
}

#[test]
fn deep_nesting_and_long_words_get_short_messages() {
    for open in ["(", "[", "{", "Some(", "Auto(a: "] {
        assert_refused(load(&format!("algorithm: {}", open.repeat(100_000))), &["nested"]);
    }
    assert!(load(&format!("{}: 1", "a".repeat(100_000))).unwrap_err().to_string().len() < 2000);
    assert_refused(load(r#"sample: Sample(mask: "C:\maps\m.tif")"#), &["sample.mask", "backslash"]);
}

#[test]
fn a_hopeless_sample_on_noise_is_refused_unseen() {
    for (coverage, side, word) in [(0.0, 100_000, "nobody"), (0.9, 100_000, "2^31"), (0.5, 200_000, "2^34")] {
        let sample = format!("Rectangle(origin: (x: 0, y: 0), width: {side}, height: {side})");
        let noise = format!("seed: 1, coverage: {coverage}, scale: 0.1, persistence: 1, octaves: 1");
        assert_refused(
            load(&format!("scenario: WrappingNoise({noise}, sigma: 1, sample: {sample})")),
            &[word],
        );
    }
}

fn map(habitat: [f64; 3], turnover: [f64; 3], weights: &[(u32, u32)], mode: MapMode) -> Result<Vec<u32>> {
    let (mut habitat, turnover) =
        (Raster::new(3, 1, habitat.to_vec())?, Turnover::Map(Raster::new(3, 1, turnover.to_vec())?));
    habitat.no_data = Some(-9.0);
    let dispersal = Matrix::new(3, weights.iter().map(|&(from, to)| (from, to, 1.0)).collect())?;
    let model =
        Model::new(Scenario::SpatiallyExplicit { habitat, dispersal, turnover, mode }, &Sampling::ALL)?;
    Engine::new(&Device::Cpu)?.run(&model, &Parameters::new(0.1, 1), &Options::default())?;
    Ok(model.slots().map(|slot| slot.x).collect())
}

#[test]
fn maps_are_repaired_as_far_as_their_mode_says() {
    use MapMode::*;
    let (even, pair) = ([1.0; 3], [(0, 1), (1, 0)]);
    assert_refused(map([0.0; 3], even, &[], Strict), &["habitat", "no cell"]);
    assert_refused(map([2.0, 2.5, 0.0], even, &pair, FixMe), &["cell (1, 0)", "whole number"]);
    assert_refused(map([2.0, 2.0, -9.0], even, &pair, Strict), &["cell (2, 0)", "no data"]);
    assert_eq!(map([2.0, 2.0, -9.0], even, &pair, OffByOne).unwrap(), [0, 0, 1, 1]);
    assert_refused(map([2.0, 0.0, 1.0], even, &pair, Strict), &["cell (0, 0)", "towards cell (1, 0)"]);
    assert_eq!(map([2.0, 0.0, 1.0], even, &pair, OffByOne).unwrap(), [0, 0, 1]);
    assert_refused(map([2.0, 0.0, 0.0], even, &[(0, 0), (2, 0)], Strict), &["cell (2, 0)", "not habitat"]);
    assert_refused(map([2.0; 3], even, &pair, OffByOne), &["cell (2, 0)", "no dispersal weight"]);
    assert_refused(map([2.0; 3], [1.0, 0.0, 1.0], &pair, OffByOne), &["turnover", "cell (1, 0)"]);
    assert_eq!(map([2.0; 3], [1.0, 0.0, 1.0], &pair, FixMe).unwrap(), [0, 0, 2, 2]);
    assert_refused(Matrix::new(3, vec![(0, 1, f64::NAN)]), &["row 0, column 1", "NaN"]);
    let (habitat, dispersal) = (raster(2, 2, |_, _| 2.0), Matrix::new(3, vec![]).unwrap());
    assert_refused(
        Model::new(
            Scenario::SpatiallyExplicit { habitat, dispersal, turnover: Turnover::Uniform(1.0), mode: FixMe },
            &Sampling::ALL,
        ),
        &["3 rows", "4 cells"],
    );
}

#[test]
fn geotiffs_of_any_type_load() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("map.tif");
    let values: Vec<u8> = (0..49).map(|cell| cell % 5).collect();
    macro_rules! check {
        ($($kind:ident as $type:ty, $compression:ident;)*) => {$(
            let mut encoder = TiffEncoder::new(File::create(&path).unwrap()).unwrap().with_compression(Compression::$compression);
            let mut image = encoder.new_image::<colortype::$kind>(7, 7).unwrap();
            image.rows_per_strip(3).unwrap();
            image.encoder().write_tag(Tag::GdalNodata, "4").unwrap();
            image.encoder().write_tag(Tag::ModelPixelScaleTag, &[10.0, 20.0, 0.0][..]).unwrap();
            image.encoder().write_tag(Tag::ModelTiepointTag, &[0.0, 0.0, 0.0, 100.0, 500.0, 0.0][..]).unwrap();
            image.write_data(&values.iter().map(|&value| value as $type).collect::<Vec<_>>()).unwrap();
            let raster = Raster::read(&path).unwrap();
            assert!(raster.values().iter().copied().eq(values.iter().map(|&value| f64::from(value))));
            assert_eq!((raster.no_data, raster.transform.unwrap().at(0.5, 1.5)), (Some(4.0), [105.0, 470.0]));
            assert_eq!(Matrix::read(&path).unwrap().entries()[..4], [(0, 1, 1.0), (0, 2, 2.0), (0, 3, 3.0), (0, 6, 1.0)]);
        )*};
    }
    check!(Gray8 as u8, Uncompressed; GrayI16 as i16, Uncompressed; Gray64 as u64, Uncompressed; Gray32Float as f32, Uncompressed; Gray64Float as f64, Uncompressed;);

    let mut encoder = TiffEncoder::new(File::create(folder.path().join("white.tif")).unwrap()).unwrap();
    let mut image = encoder.new_image::<colortype::Gray8>(2, 1).unwrap();
    image.encoder().write_tag(Tag::PhotometricInterpretation, 0u16).unwrap();
    image.write_data(&[0, 3]).unwrap();
    assert_eq!(Raster::read(folder.path().join("white.tif")).unwrap().values(), [0.0, 3.0]);

    let mut encoder = TiffEncoder::new(File::create(folder.path().join("sparse.tif")).unwrap()).unwrap();
    let mut directory = encoder.image_directory().unwrap();
    let offset = directory.write_data(&[5u8, 6][..]).unwrap() as u32;
    let shorts = [
        (Tag::ImageWidth, 2u16),
        (Tag::ImageLength, 2),
        (Tag::BitsPerSample, 8),
        (Tag::RowsPerStrip, 1),
        (Tag::PhotometricInterpretation, 3),
    ];
    shorts.into_iter().for_each(|(tag, value)| directory.write_tag(tag, value).unwrap());
    directory.write_tag(Tag::StripOffsets, &[0, offset][..]).unwrap();
    directory.write_tag(Tag::StripByteCounts, &[0u32, 2][..]).unwrap();
    directory.finish().unwrap();
    assert_eq!(Raster::read(folder.path().join("sparse.tif")).unwrap().values(), [0.0, 0.0, 5.0, 6.0]);

    let whole = std::fs::read(&path).unwrap();
    for bytes in [&whole[..0], &whole[..5], &whole[..whole.len() / 2], b"x,y\n1,2\n3,4\n"] {
        std::fs::write(&path, bytes).unwrap();
        assert_refused(Raster::read(&path), &["map.tif", "TIFF"]);
    }
}

#[test]
fn a_mask_chooses_the_cells() {
    let scenario = || Scenario::Raster {
        density: raster(4, 3, |x, _| f64::from(x)),
        deme: 1.4,
        dispersal: Kernel::Normal { sigma: 1.0 },
        edges: Edges::Closed,
    };
    let masked = |mask| Model::new(scenario(), &Sampling::Habitat { fraction: 1.0, mask: Some(mask) });
    let model = masked(raster(4, 3, |x, y| f64::from(x < 3 && y == 1))).unwrap();
    assert_eq!(
        model.slots().map(|slot| (slot.x, slot.y, slot.i)).collect::<Vec<_>>(),
        [(1, 1, 0), (2, 1, 0), (2, 1, 1), (2, 1, 2)]
    );
    assert_eq!(model.references().collect::<Vec<_>>(), [8, 9, 10, 11]);
    assert_refused(masked(raster(3, 4, |_, _| 1.0)), &["sample.mask", "3 x 4"]);
}

#[test]
fn a_thin_sample_of_the_whole_torus_is_quick() {
    let all = "AlmostInfinite(sample: Rectangle(origin: (x: 0, y: 0), width: 4294967296, height: 4294967296), dispersal: Normal(sigma: 1.0))";
    assert!((1800..1900).contains(&model(all, 1e-16).individuals()));
}

#[test]
fn a_lineage_that_cannot_land_is_an_error() {
    let scenario = Scenario::Raster {
        density: raster(1, 1, |_, _| 2.0),
        deme: 1.0,
        dispersal: Kernel::Normal { sigma: 1e7 },
        edges: Edges::Closed,
    };
    let model = Model::new(scenario, &Sampling::ALL).unwrap();
    assert_refused(
        Engine::new(&Device::Cpu).unwrap().run(&model, &Parameters::new(1e-3, 1), &Options::default()),
        &["cell (0, 0)", "no habitat"],
    );
}
