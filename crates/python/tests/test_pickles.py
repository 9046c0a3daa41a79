"""Pickles are stored, so later versions must open them. Running this file writes one of this version."""

import gzip
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import quadriga
from quadriga import coalescence as co
from quadriga import sbs, snn, spectrometer
from support import repickled

STORED = Path(__file__).parent / "pickles"


def one_of_each() -> dict[str, Any]:
    network = snn.Network(1, steps=100)
    network.add_population("a", "lif_delta", 3, threshold=snn.Normal(20, 1))
    network.add_drive("a", 1.0, rate=10_000)
    network.connect("a", "a", weight=np.arange(9, dtype=np.float32) / 10, delay=2)
    architecture = sbs.Architecture([sbs.Layer(1, 2, 3, 10)])
    trainer = sbs.Trainer(architecture, (np.ones((2, 3, 3)), [0, 1]), device="cpu")
    history, classifier = trainer.fit(), sbs.Classifier(trainer.network(), device="cpu")
    model = co.Model(co.DensityMap(np.full((2, 3), 2, np.uint8), co.Normal(1)))
    return {
        "network": network,
        "recording": snn.run(network, device="cpu"),
        "sbs config": sbs.Config(architecture),
        "history": history,
        "classifier": classifier,
        "predictions": classifier.classify(np.ones((2, 3, 3)), [0, 1]),
        "spectra": spectrometer.run(np.ones(32, np.int8), 16, 1, device="cpu"),
        "outcome": model.run(0.5, device="cpu"),
        "runs": model.batch(0.5, replicates=2, device="cpu"),
    }


def check(found: dict[str, Any]) -> None:
    assert found["network"].synapses("a_to_a")[1] == np.float32(0.1)
    assert found["recording"]["a"].counts.sum() == len(found["recording"]["a"].times) > 0
    assert found["sbs config"].architecture.classes((1, 3, 3)) == 2
    assert found["history"][0].loss > 0
    assert found["classifier"].classify(np.ones((2, 3, 3))).scores.shape == found["predictions"].scores.shape
    assert found["spectra"].records.spectra[0, 0, 0, 0] == 16**2
    assert found["outcome"].community().abundances().sum() == 12
    assert found["runs"].richness[0] == found["outcome"].richness
    assert all(map(repr, found.values()))


def test_one_of_each_survives_a_pickle() -> None:
    made = one_of_each()
    check(again := repickled(made))
    assert (again["network"], again["recording"]) == (made["network"], made["recording"])


def test_those_of_every_version_so_far_still_open() -> None:
    pytest.importorskip("numpy", "2.0", reason="their arrays are those of NumPy 2")
    paths = list(STORED.glob("*.pickle.gz"))
    assert paths
    for path in paths:
        check(pickle.loads(gzip.decompress(path.read_bytes())))


def test_one_of_a_later_version_is_refused() -> None:
    with pytest.raises(ValueError, match="later version"):
        pickle.loads(pickle.dumps(snn.Network()).replace(b"pickle, version 1", b"pickle, version 9"))


def test_an_outcome_outlives_its_configuration(tmp_path: Path) -> None:
    config = tmp_path / "disc.ron"
    config.write_text("(speciation: 0.1, rng: Seed(1), scenario: NonSpatial(area: (3, 2), deme: 5))")
    [outcome] = co.run(config)
    config.write_text(config.read_text().replace("(3, 2)", "(2, 3)"))
    np.testing.assert_array_equal(repickled(outcome).model.slots(), outcome.model.slots())


def test_an_outcome_opens_without_its_maps_and_refuses_other_ones(tmp_path: Path) -> None:
    def write_map(values: list[int]) -> None:
        pytest.importorskip("PIL.Image").fromarray(np.array([values], np.uint8)).save(tmp_path / "map.tif")

    write_map([1, 2])
    scenario = 'Raster(density: "map.tif", deme: 1.0, dispersal: Normal(sigma: 1.0))'
    (tmp_path / "map.ron").write_text(f"(speciation: 0.1, rng: Seed(1), scenario: {scenario})")
    state = pickle.dumps(co.run(tmp_path / "map.ron")[0])
    write_map([2, 1])
    with pytest.raises(ValueError, match="have changed"):
        pickle.loads(state).community()
    (tmp_path / "map.tif").unlink()
    assert pickle.loads(state).abundances().sum() == pickle.loads(state).model.individuals == 3


if __name__ == "__main__":
    with (STORED / f"{quadriga.__version__}.pickle.gz").open("xb") as file:
        file.write(gzip.compress(pickle.dumps(one_of_each(), protocol=4), mtime=0))
