import copy
import json
from pathlib import Path

import numpy as np
import pytest

from quadriga import snn
from support import CRATES, disguises, has_data, repickled

CASES = CRATES / "snn/tests/data"


def cortex(**synapses: object) -> snn.Network:
    network = snn.Network(seed=3)
    network.add_population("E", "lif_delta", 200)
    network.add_drive("E", 0.1, rate=12_000)
    network.connect("E", "E", in_degree=20, **{"weight": snn.Uniform(0.0, 0.1), "delay": 5, **synapses})
    return network


@pytest.mark.parametrize("name", ["lif", "blifat_recurrent", "resource_hebbian"])
def test_reference_cases_give_knps_spikes(name: str, device: str) -> None:
    network = snn.Network.load(CASES / f"{name}.json")
    network.semantics = "knp"
    recording = snn.run(network, device=device)
    for population, steps in json.loads((CASES / f"{name}.json").read_text())["expected"]["spikes"].items():
        spikes = recording[population]
        expected = [(step, neuron) for step, neurons in enumerate(steps) for neuron in sorted(neurons)]
        assert expected
        assert list(zip(spikes.steps.tolist(), spikes.neurons.tolist(), strict=True)) == expected


def test_the_builder_writes_the_network_file(tmp_path: Path) -> None:
    network = snn.Network(5, steps=20, name="all parts")
    network.add_input("x", 3, np.array([[True, False, True], [False, False, False]]), start=2)
    network.add_input("eye", 4, images=snn.Images(np.full((2, 2, 2), 200, np.uint8)))
    network.add_population("a", "lif_delta", 3, threshold=snn.Normal(20, 1, min=18))
    network.add_handler("best", "k_wta_per_group", "a", borders=[1])
    network.add_handler("either", "union", ["a", "x"])
    assert network.connect("x", "a", "one_to_one", weight=np.float32(2)) == "x_to_a"
    inhibitory = snn.OutputType.INHIBITORY_CURRENT
    assert network.connect("x", "a", pairs=([0, 2], [1, 1]), weight=[1, 2], output_type=inhibitory) == "x_to_a_2"
    network.record_spikes("best")
    network.check()

    plain = network.to_dict()
    assert plain["inputs"][0] == {"name": "x", "size": 3, "start": 2, "spikes": [[0, 2], []]}
    assert plain["handlers"][0]["kind"] == {"k_wta_per_group": {"k": 1, "borders": [1]}}
    assert plain["projections"][1]["params"] == {"weight": [1, 2], "output_type": 1}
    assert network.neurons("a", "threshold").min() >= 18
    network.save(tmp_path / "net.json")
    for same in (snn.Network.load(tmp_path / "net.json"), snn.Network.from_dict(plain), repickled(network)):
        assert same.to_dict() == plain
    changed = copy.copy(network)
    changed.seed = 6
    assert network.seed == 5
    assert changed != network


def test_arrays_of_any_layout_and_type_give_the_same_synapses() -> None:
    source, target = np.arange(6) % 3, np.arange(6)
    weight = np.arange(6, dtype=np.float32) / 4
    for arrays in zip(disguises(source), disguises(target), disguises(weight), strict=True):
        network = snn.Network()
        network.add_population("a", "lif_delta", 6)
        name = network.connect("a", "a", pairs=arrays[:2], weight=arrays[2])
        np.testing.assert_array_equal(network.pairs(name), [source, target])
        np.testing.assert_array_equal(network.synapses(name), weight)


def test_a_closed_loop_sees_what_it_sends(device: str) -> None:
    network = snn.Network()
    network.add_input("x", 4)
    network.add_population("a", "lif_delta", 4)
    network.connect("x", "a", "one_to_one", weight=100)
    simulation = snn.Simulation(network, device=device)
    simulation.send("x", [1, 3])
    fired = []
    for _ in range(3):
        simulation.step()
        fired += simulation.fired("a").tolist()
    assert fired == [1, 3]
    simulation.take_recording()
    simulation.set_input("x", [[0]])
    simulation.run(3)
    assert simulation.recording()["a"].neurons.tolist() == [0]
    assert simulation.recording().steps == range(3, 6)


def test_state_is_traced_read_and_written(device: str) -> None:
    network = cortex(rule="trace")
    field = next(name for name, field in snn.models()["lif_delta"].items() if field.is_state)
    network.record_state("E", field, neurons=[4, 7], every=10)
    simulation = snn.Simulation(network, device=device)
    simulation.run(501)
    [trace] = simulation.recording().traces
    assert trace.values.shape == (51, 2)
    np.testing.assert_array_equal(trace.values[-1], simulation.neurons("E", field)[[4, 7]])
    assert (simulation.synapses("E_to_E") != network.synapses("E_to_E")).any()

    simulation.set_learning(False)
    simulation.set_synapses("E_to_E", weight=0.0625)
    simulation.run(200)
    assert (simulation.network().synapses("E_to_E") == 0.0625).all()
    simulation.set_neurons("E", **{field: 3})
    assert (simulation.neurons("E", field) == 3).all()
    assert has_data(simulation.recording().plot())


def test_a_table_of_spikes_is_not_taken_for_indices() -> None:
    def steps(spikes: object, size: int = 3) -> list[list[int]]:
        network = snn.Network()
        network.add_input("x", size, spikes)
        return network.to_dict()["inputs"][0]["spikes"]

    table = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0], [0, 0, 0]])
    for same in (*disguises(table), table == 1, list(table), iter([{2, 0}, (), np.array([1.0]), range(0)])):
        assert steps(same) == [[0, 2], [], [1], []]
    assert steps(np.array([[0, 1], [2, 1]])) == [[0, 1], [2, 1]]
    assert steps([[0, 1]], size=2) == [[0, 1]]
    for wrong, size, message in ((table.T, 3, "have 4"), (2 * table, 3, "or counts"), (table[:, :2], 2, "or counts")):
        with pytest.raises(ValueError, match=message):
            steps(wrong, size)
    with pytest.raises(TypeError, match="not a dict"):
        steps({5: [1]})


def test_a_quantity_does_not_lose_its_unit() -> None:
    class Volts(np.ndarray):
        unit = "V"

    quantity = np.array(0.001).view(Volts)
    with pytest.raises(TypeError, match="weight has a unit"):
        cortex(weight=quantity)
    with pytest.raises(TypeError, match="sd has a unit"):
        cortex(weight=snn.Normal(1, quantity))
    with pytest.raises(TypeError, match="dt has a unit"):
        snn.Network(dt=quantity)


def test_a_recording_warns_of_state_that_is_no_longer_finite() -> None:
    network = snn.Network()
    network.add_population("a", "lif_delta", 1)
    network.add_drive("a", -3e38)
    simulation = snn.Simulation(network)
    simulation.run(20)
    with pytest.warns(RuntimeWarning, match="diverged"):
        simulation.recording()


def test_a_drive_changes_between_runs() -> None:
    simulation = snn.Simulation(cortex())
    simulation.set_drive(0, rate=np.repeat([0, 10_000], 100))
    simulation.set_drive(0, weight=0.2)
    simulation.run(500)
    assert np.flatnonzero(simulation.recording()["E"].counts).tolist() == list(range(100, 200))


def test_a_pickled_or_saved_simulation_goes_on_unchanged(tmp_path: Path, device: str) -> None:
    simulation = snn.Simulation(cortex(rule="trace"), device=device)
    simulation.run(300)
    simulation.save(tmp_path / "state")
    twins = [repickled(simulation), snn.Simulation.load(tmp_path / "state", device="cpu")]
    simulation.run(300)
    for twin in twins:
        assert twin.mismatch(simulation) is not None
        twin.run(300)
        assert twin.mismatch(simulation) is None
    recording = simulation.recording()
    assert repickled(recording) == recording
    assert f"E {recording['E'].rate:.2f} Hz" in repr(recording)
    recording.write_npz(tmp_path / "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["E.neurons"], recording["E"].neurons)


def test_a_run_that_auto_watches_or_that_is_moved_gives_the_same_spikes(device: str) -> None:
    network, reports = snn.benchmarks.cuba(), []
    watched, moved = snn.Simulation(network), snn.Simulation(network, device="cpu")
    watched.run(30_000, progress=lambda _, done, total: reports.append((done, total)))
    assert reports == sorted(reports)
    assert reports[-1] == (30_000, 30_000)
    moved.run(100)
    moved.move_to(device)
    moved.run(29_900)
    assert moved.device.startswith(device)
    assert watched.mismatch(moved) is None


def test_sonata_folders_are_read_and_written(tmp_path: Path) -> None:
    network = snn.Network.load(CASES / "sonata/fields_blifat")
    assert network.save_sonata(tmp_path / "out") == []
    again, name = snn.Network.load(tmp_path / "out"), next(iter(network.projections))
    np.testing.assert_array_equal(again.synapses(name), network.synapses(name))


def test_the_digit_classifier_learns() -> None:
    images, labels = snn.benchmarks.generated_digits(700, seed=1)
    recording = snn.run(snn.benchmarks.mnist(images, labels[:600], seed=1), device="cpu")
    assert snn.benchmarks.mnist_accuracy(recording, 600, labels[600:]) > 0.3


def test_bad_input_names_its_cause(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="wieght"):
        snn.run(cortex(wieght=1), 1)
    with pytest.raises(ValueError, match="hodgkin"):
        cortex().add_population("b", "hodgkin", 1)
    with pytest.raises(ValueError, match=r"population\.size"):
        cortex().add_population("b", "lif_delta", -1)
    with pytest.raises(ValueError, match=r"pairs\[0\]\[1\] is -1"):
        cortex().connect("E", "E", pairs=([0, -1], [0, 0]))
    with pytest.raises(ValueError, match=r"weight has the shape \(2, 2\)"):
        cortex(weight=np.ones((2, 2)))
    with pytest.raises(TypeError, match="only one"):
        cortex(probability=0.5)
    with pytest.raises(ValueError, match="number of steps"):
        snn.run(cortex())
    with pytest.raises(FileNotFoundError, match=r"absent\.json"):
        snn.run(tmp_path / "absent.json")


def test_knps_text_forms_are_read() -> None:
    assert snn.parse_spikes("\ufeff0,2\r\n\r\n1\r\n", 3) == [[0, 2], [], [1]]
    assert snn.parse_spikes("0 1 0.2\n1 0 1", 3, above=0.5) == [[1], [0, 2]]
    with pytest.raises(ValueError, match="line 2"):
        snn.parse_spikes("0\n3", 3)
