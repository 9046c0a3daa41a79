//! KNP's SONATA folders. Those in `tests/data/sonata` were saved by KNP, each from the network file beside it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use quadriga_snn::network::ModelInfo;
use quadriga_snn::{Column, Connector, Distribution, HandlerKind, Network, Result, Rule, sonata};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rust_hdf5::H5File;
use tempfile::{TempDir, tempdir};

const SAMPLES: [&str; 3] = ["fields_blifat", "fields_resource", "fields_altai_lif"];
const HDF5_FILES: [&str; 2] = ["network/populations.h5", "network/projections.h5"];

fn sample(name: &str) -> PathBuf {
    Path::new("tests/data/sonata").join(name)
}

fn copy_of(name: &str) -> TempDir {
    let copy = tempdir().unwrap();
    fs::create_dir(copy.path().join("network")).unwrap();
    for file in fs::read_dir(sample(name).join("network")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join("network").join(file.file_name())).unwrap();
    }
    copy
}

/// Every value of a network in its order, each under a name such as `potential of population "a"`.
fn contents(network: &Network) -> Vec<(String, Column)> {
    let mut all = Vec::new();
    for population in &network.populations {
        for field in &ModelInfo::named(&population.model).unwrap().fields {
            let name = format!("{} {} of population {:?}", population.model, field.name, population.name);
            all.push((name, network.neuron_column(population, field.name).unwrap()));
        }
    }
    for projection in &network.projections {
        let (pairs, name) = (network.pairs(projection).unwrap(), &projection.name);
        for field in projection.rule.fields() {
            let column = network.synapse_column(projection, &pairs, field.name).unwrap();
            all.push((format!("{} of projection {name:?}", field.name), column));
        }
        all.push((format!("{name} locked"), vec![projection.locked].into()));
        all.push((format!("{name} from {}", projection.pre), pairs.source.into()));
        all.push((format!("{name} to {}", projection.post), pairs.target.into()));
    }
    all
}

/// The type and the bytes of every dataset and attribute.
fn stored(path: &Path) -> BTreeMap<String, String> {
    let file = H5File::open(path).unwrap();
    let mut all = BTreeMap::from([("uid".into(), format!("{:?}", file.attr_string("network_uid").ok()))]);
    for name in file.dataset_names().unwrap() {
        let dataset = file.dataset(&name).unwrap();
        let group = file.root_group().group(name.rsplit_once('/').unwrap().0).unwrap();
        let population = dataset.attr("node_population").ok().map(|uuid| uuid.read_string().unwrap());
        let lock =
            group.attr("is_locked").ok().map(|flag| (flag.datatype().unwrap(), flag.read_raw().unwrap()));
        let values = (dataset.datatype().unwrap(), dataset.read_raw_bytes().unwrap());
        all.insert(name, format!("{values:?} {population:?} {lock:?}"));
    }
    all
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &[&str]) {
    let error = result.err().expect("an error");
    assert!(error.is_bad_input() && words.iter().all(|word| error.to_string().contains(word)), "{error}");
}

fn small() -> Network {
    let mut network = Network::new(1);
    network.add_population("cells", "lif", 3);
    network.connect("cells", "cells", Connector::AllToAll);
    network
}

#[test]
fn a_folder_has_what_knp_was_given_except_the_losses_that_we_name() {
    for name in SAMPLES {
        let given = Network::load(sample(name).with_extension("json")).unwrap();
        let (loaded, losses) = (Network::load(sample(name)).unwrap(), sonata::losses(&given).unwrap());
        assert_eq!(loaded.name, given.name);
        assert_eq!(contents(&loaded).len(), contents(&given).len());
        for ((place, ours), (their_place, theirs)) in contents(&loaded).into_iter().zip(contents(&given)) {
            assert_eq!(place, their_place);
            let is_lost = place.split_once(" of ").is_some_and(|(field, owner)| {
                let field = field.rsplit(' ').next().unwrap();
                losses
                    .iter()
                    .any(|loss| loss.ends_with(owner) && loss.split([' ', ',']).any(|word| word == field))
            });
            assert_eq!(ours != theirs, is_lost, "{name}: {place}");
        }
    }
}

fn assert_saved_again_alike(folder: &Path) {
    let again = tempdir().unwrap();
    sonata::save(&sonata::load(folder).unwrap(), again.path()).unwrap();
    for file in HDF5_FILES {
        assert_eq!(stored(&again.path().join(file)), stored(&folder.join(file)), "{folder:?}");
    }
    let config = |folder: &Path| -> serde_json::Value {
        serde_json::from_slice(&fs::read(folder.join("network/network_config.json")).unwrap()).unwrap()
    };
    assert_eq!(config(again.path()), config(folder));
    assert_eq!(sonata::load(again.path()).unwrap(), sonata::load(folder).unwrap());
}

#[test]
fn saved_again_a_folder_has_the_same_names_types_and_values() {
    SAMPLES.into_iter().for_each(|name| assert_saved_again_alike(&sample(name)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn our_own_networks_come_back_with_their_names_order_and_inputs(
        seed: u64,
        models in prop::collection::vec(prop::sample::select(&["blifat", "altai", "lif", "resource_blifat", "resource_altai"][..]), 1..12),
        label in "\\PC{0,8}",
    ) {
        let mut network = Network::new(seed);
        network.name = label.clone();
        network.add_input("unused", 2);
        network.add_input("in/put", 50);
        for (index, model) in models.into_iter().enumerate().rev() {
            let name = &format!("{label}{index}");
            network.add_population(name, model, index as u32 + 1).set("activation_threshold", Distribution::uniform(1.0, 9.0));
            let projection = network.connect("in/put", name, Connector::FixedInDegree(2));
            projection.set("weight", Distribution::normal(0.0, 1.0)).set("delay", Distribution::uniform(1.0, 9.0));
            (projection.rule, projection.locked) = if model.starts_with("resource") { (Rule::Resource, false) } else { (Rule::Static, true) };
        }
        let folder = tempdir().unwrap();
        sonata::save(&network, folder.path()).unwrap();
        let loaded = sonata::load(folder.path()).unwrap();
        prop_assert_eq!(contents(&loaded), contents(&network));
        prop_assert_eq!((&loaded.name, &loaded.inputs), (&network.name, &network.inputs));

        // KNP has only the groups' names to order by.
        fs::remove_file(folder.path().join("network/network_config.json")).unwrap();
        let values = |network: &Network| contents(network).into_iter().map(|(_, column)| column).collect::<Vec<_>>();
        prop_assert_eq!(values(&sonata::load(folder.path()).unwrap()), values(&network));
    }
}

#[test]
fn what_sonata_cannot_hold_is_named_and_left_out_only_on_request() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path().join("net");
    let mut network = small();
    network.populations[0].set("potential_reset_value", 0.5);
    network.add_constant_drive("cells", 0.1);
    network.add_handler("winner", HandlerKind::KWta { k: 1 }, &["cells"]);
    network.connect("winner", "cells", Connector::OneToOne);
    network.connect("cells", "cells", Connector::FixedProbability(0.0));
    assert_refused(
        sonata::save(&network, &folder),
        &["potential_reset_value", "drive", "winner", "no synapses"],
    );
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    assert_eq!(sonata::save_lossy(&network, &folder).unwrap().len(), 4);
    let loaded = sonata::load(&folder).unwrap();
    assert_eq!((loaded.inputs[0].name.as_str(), loaded.projections.len()), ("winner", 2));

    network.projections[0].rule = Rule::Additive;
    assert_refused(
        sonata::save_lossy(&network, &folder),
        &["cells_to_cells", "cannot hold the additive rule"],
    );
    network.add_population("other", "lif_delta", 1);
    assert_refused(sonata::save_lossy(&network, &folder), &["other", "lif_delta"]);
}

#[test]
fn saving_replaces_an_earlier_network_and_nothing_else() {
    let folder = copy_of("fields_blifat");
    fs::write(folder.path().join("notes.txt"), "kept").unwrap();
    sonata::save(&small(), folder.path()).unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    for foreign in ["network/notes.txt", "config.json"] {
        fs::write(folder.path().join(foreign), "{\"mine\": 1}").unwrap();
        assert_refused(
            sonata::save(&sonata::load(sample("fields_blifat")).unwrap(), folder.path()),
            &[foreign],
        );
        fs::remove_file(folder.path().join(foreign)).unwrap();
    }
    assert_eq!(contents(&sonata::load(folder.path()).unwrap()), contents(&small()));
    assert_refused(sonata::save(&small(), folder.path().join("notes.txt")), &["needs a folder"]);
}

/// Loads [`small`] with one dataset of its population set to `values`.
fn load_edited<T: rust_hdf5::H5Type>(dataset: &str, values: &[T]) -> Result<Network> {
    let folder = tempdir().unwrap();
    sonata::save(&small(), folder.path()).unwrap();
    let file = H5File::open_rw(folder.path().join(HDF5_FILES[0])).unwrap();
    let uuid = file.root_group().group("nodes").unwrap().link_names().unwrap().remove(0);
    let path = &format!("nodes/{uuid}/{dataset}");
    let _absent = file.delete_dataset(path);
    file.new_dataset::<T>().shape([values.len() as u64]).create(path).unwrap().write_raw(values).unwrap();
    file.close().unwrap();
    sonata::load(folder.path())
}

#[test]
fn an_unknown_model_or_field_and_a_wrong_value_are_errors() {
    assert_refused(load_edited("node_type_id", &[105u64; 3]), &["populations.h5", "unknown model", "105"]);
    assert_refused(load_edited("node_type_id", &[104u64, 104, 100]), &["mixes"]);
    assert_refused(load_edited("node_id", &[0u64, 2, 1]), &["node_id[1]"]);
    assert_refused(load_edited("0/colour_", &[0u8; 3]), &["colour_", "no field"]);
    assert_refused(load_edited("0/potential_", &[0f32; 3]), &["potential_", "twice"]);
    assert_refused(load_edited("0/leak_coefficient_", &[0f32; 2]), &["leak_coefficient_", "2 values, not 3"]);
    assert_refused(load_edited("0/leak_coefficient_", &[0.0, f32::NAN, 0.0]), &["index 1", "finite"]);
    assert_refused(load_edited("0/refract_period_", &[0, -1, 0]), &["refract_period_", "-1"]);

    let folder = copy_of("fields_blifat");
    fs::write(folder.path().join("network/neurons.csv"), "node_type_id model_name\r\n100 nest:iaf\r\n")
        .unwrap();
    assert_refused(sonata::load(folder.path()), &["unknown model", "nest:iaf"]);
}

#[test]
fn a_field_may_have_another_type() {
    let network = load_edited("0/refract_period_", &[1.0, 2.0, 3.0]).unwrap();
    assert_eq!(
        network.neuron_column(&network.populations[0], "refract_period").unwrap(),
        Column::U32(vec![1, 2, 3])
    );
}

#[test]
fn missing_cut_and_damaged_files_are_errors() {
    assert_refused(sonata::load(tempdir().unwrap().path()), &["populations.h5"]);
    let mut rng = StdRng::seed_from_u64(1);
    for name in HDF5_FILES {
        let folder = copy_of("fields_resource");
        let path = folder.path().join(name);
        let whole = fs::read(&path).unwrap();
        for len in [0, 7, 100, whole.len() / 2, whole.len() - 1] {
            fs::write(&path, &whole[..len]).unwrap();
            assert_refused(sonata::load(folder.path()), &[name]);
        }
        // KNP's files have no checksums, so much damage leaves a valid network.
        let mut refusals = 0;
        for _ in 0..150 {
            let mut bytes = whole.clone();
            (0..8).for_each(|_| bytes[rng.random_range(0..whole.len())] = rng.random());
            fs::write(&path, bytes).unwrap();
            refusals +=
                sonata::load(folder.path()).map_or_else(|error| usize::from(error.is_bad_input()), |_| 0);
        }
        assert!(refusals > 30, "{refusals}");
        fs::remove_file(&path).unwrap();
        assert_refused(sonata::load(folder.path()), &[name]);
    }
}

#[test]
fn values_in_a_types_file_are_not_passed_over() {
    let with_table = |table: &str| {
        let folder = copy_of("fields_blifat");
        fs::write(folder.path().join("network/neurons.csv"), table).unwrap();
        sonata::load(folder.path())
    };
    // A dataset overrides its column.
    with_table("\"node_type_id\" model_name potential_decay_\n100 \"knp:BasicBlifatNeuron\" 0.5\n").unwrap();
    assert_refused(
        with_table("node_type_id model_name additional_threshold_\n100 knp:BasicBlifatNeuron 0.5\n"),
        &["additional_threshold_", "neurons.csv"],
    );
    assert_refused(
        with_table("node_type_id model_name dynamics_params\n100 knp:BasicBlifatNeuron cell.json\n"),
        &["cell.json", "neurons.csv"],
    );
}

#[test]
fn a_size_that_a_header_claims_is_checked_before_it_is_read() {
    // Chunks that were never written take no room in the file.
    let claiming = |len: u64, chunk: u64| {
        let folder = tempdir().unwrap();
        sonata::save(&small(), folder.path()).unwrap();
        let file = H5File::create(folder.path().join(HDF5_FILES[0])).unwrap();
        let group = file.create_group("nodes").unwrap().create_group("n").unwrap();
        group.create_group("0").unwrap();
        group.new_dataset::<u8>().shape([len]).chunk(&[chunk]).resizable().create("node_type_id").unwrap();
        file.close().unwrap();
        fs::remove_file(folder.path().join("network/network_config.json")).unwrap();
        sonata::load(folder.path())
    };
    assert_refused(claiming(1 << 30, 1 << 20), &["node_type_id", "over the limit"]);
    assert_refused(claiming(1 << 20, 1 << 10), &["node_type_id", "cannot be in a file"]);
    assert_refused(claiming(3, 1 << 30), &["node_type_id", "cannot be in a file"]);
}
