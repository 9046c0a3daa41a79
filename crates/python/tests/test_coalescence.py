from pathlib import Path

import numpy as np
import pytest

from quadriga import coalescence as co
from support import command, disguises, has_data, repickled

DISC = co.AlmostInfinite(co.Circle(10), co.Normal(2.0))
DISC_RON = "AlmostInfinite(sample: Circle(radius: 10), dispersal: Normal(sigma: 2.0))"
DENSITY = np.arange(12, dtype=np.float32).reshape(3, 4)


def ron(scenario: str = DISC_RON, more: str = "") -> str:
    return f"(speciation: 0.02, rng: Seed(4), scenario: {scenario}, {more})"


@pytest.mark.parametrize(
    ("scenario", "text"),
    [
        (DISC, DISC_RON),
        (co.NonSpatial((3, 4), 20), "NonSpatial(area: (3, 4), deme: 20)"),
        (
            co.SpatiallyImplicit((2, 3), 20, (4, 5), 30, 0.1),
            "SpatiallyImplicit(local_area: (2, 3), local_deme: 20, meta_area: (4, 5), meta_deme: 30, migration: 0.1)",
        ),
        (
            co.AlmostInfinite(co.Rectangle(9, 7, (5, 6)), co.Clark2Dt(3.0)),
            "AlmostInfinite(sample: Rectangle(origin: (x: 5, y: 6), width: 9, height: 7), "
            "dispersal: Clark2Dt(shape_u: 3.0))",
        ),
        (
            co.WrappingNoise(co.Circle(12), sigma=2, coverage=0.6, scale=0.1, octaves=2, seed=3),
            "WrappingNoise(seed: 3, coverage: 0.6, scale: 0.1, persistence: 0.5, octaves: 2, "
            "sample: Circle(radius: 12), sigma: 2.0)",
        ),
    ],
)
def test_a_scenario_gives_the_species_of_its_configuration(scenario: co.Scenario, text: str, device: str) -> None:
    outcome = co.Model(repickled(scenario)).run(0.02, seed=4, device=device)
    np.testing.assert_array_equal(outcome.species, co.run(ron(text), device="cpu")[0].species)
    assert outcome.richness == len(outcome.abundances()) > 1


def test_patterns_are_those_of_the_command(tmp_path: Path) -> None:
    (tmp_path / "disc.ron").write_text(ron())
    found = command("coalescence", "run", tmp_path / "disc.ron", "--patterns", "--fragment", "2,3,8,5")["patterns"][0]
    outcome = repickled(co.Model.from_config(tmp_path / "disc.ron").run(0.02, seed=4))
    community = repickled(outcome.community())
    assert community.abundances().tolist() == found["abundances"] == outcome.abundances().tolist()
    assert community.octaves().tolist() == found["octaves"]
    assert community.species_area().richness.tolist() == [point["richness"] for point in found["species_area"]]
    assert community.distance_decay().similarity.tolist() == [point["similarity"] for point in found["distance_decay"]]
    assert community.diversity([(2, 3, 8, 5)]).gamma == found["fragments"]["gamma"]
    assert f"{outcome.richness} species among 317" in repr(outcome)
    assert has_data(outcome.plot())


def test_maps_of_any_layout_and_type_give_the_same_species() -> None:
    model = co.Model(co.DensityMap(DENSITY, co.FatTail(1.0, 4.0)), mask=DENSITY > 3)
    assert np.bincount(model.slots()[:, 1]).tolist() == [0, 22, 38]
    expected = model.run(0.1).species
    for density in (*disguises(DENSITY), np.ma.masked_equal(np.where(DENSITY, DENSITY, 99), 99)):
        same = co.Model(co.DensityMap(density, co.FatTail(1.0, 4.0))).resampled(mask=DENSITY > 3)
        np.testing.assert_array_equal(repickled(same).run(0.1).species, expected)


def test_a_matrix_row_is_a_childs_cell() -> None:
    # Every parent of the first cell's individuals is in the second, and none of the third's.
    dispersal = np.array([[0, 1, 0], [0, 1, 0], [0, 0, 1]])
    for matrix in disguises(dispersal):
        model = co.Model(co.SpatiallyExplicit([[5, 5, 5]], matrix, turnover=np.full((1, 3), 0.5)))
        assert model.run(1e-6).species.tolist() == [0] * 10 + [1] * 5


def test_a_batch_holds_the_single_runs(device: str) -> None:
    model = co.Model(DISC)
    runs = repickled(model.batch([0.01, 0.1], sigma=[1, 3], replicates=2, seed=5, device=device))
    assert runs.sigma.tolist() == [1, 1, 3, 3] * 2
    np.testing.assert_array_equal(runs[6].species, model.run(0.1, sigma=3, seed=11, device="cpu").species)
    report = co.run(ron(), seed=5, replicates=2, speciation=[0.01, 0.1], sigma=[1, 3])
    assert repickled(report).richness.tolist() == runs.richness.tolist()
    rates = model.rates([0.1, 0.01, 0.5], device=device)
    assert rates.richness.argsort().tolist() == [1, 0, 2]
    assert has_data(runs.plot())
    assert has_data(runs[:2].plot())


@pytest.mark.parametrize("algorithm", ["auto", "independent"])
def test_a_paused_run_ends_as_the_unbroken_one(algorithm: str, device: str) -> None:
    model, options = co.Model(DISC), {"algorithm": algorithm, "device": device}
    whole, paused = model.run(0.02, keep="genealogy", **options), model.run(0.02, pause_before=9, **options)
    assert not paused.finished
    assert model.resampled(lineages=paused.lineages).individuals == paused.lineages_left
    np.testing.assert_array_equal(model.run(0.02, resume=repickled(paused), **options).species, whole.species)
    np.testing.assert_array_equal(whole.species[whole.parents], whole.species)
    assert whole.timeline.lineages[[0, -1]].tolist() == [317, 0]


def test_events_hold_every_speciation(device: str) -> None:
    model, options = co.Model(DISC), {"algorithm": "independent", "protracted": co.Protracted(5), "device": device}
    outcome = model.run(0.02, events="all", **options)
    times = outcome.events.time[outcome.events.is_speciation]
    assert len(times) == outcome.richness
    assert times.min() >= 5
    np.testing.assert_array_equal(model.run(0.02, events="speciations", **options).events.time, times)


def test_a_function_takes_the_events_in_batches(device: str) -> None:
    model, options = co.Model(co.AlmostInfinite(co.Circle(70), co.Normal(2.0))), {"algorithm": "independent"}
    batches = []
    assert model.run(0.01, on_events=batches.append, device=device, **options).events is None
    whole = model.run(0.01, events="all", device="cpu", **options).events
    assert len(batches) > 1
    np.testing.assert_array_equal(np.concatenate([batch.time for batch in batches]), whole.time)
    with pytest.raises(ZeroDivisionError):
        model.run(0.01, on_events=lambda _: 1 / 0, device=device, **options)
    assert co.Model(DISC).run(0.02, events="duplicates", **options).events.is_speciation.sum() == 317


def test_a_no_data_value_is_rounded_as_its_map_is() -> None:
    raster = co.Raster(np.array([[3, 999.9]], np.float32), no_data=999.9)
    assert co.Model(co.DensityMap(raster, co.Normal(1))).individuals == 3


def test_parts_merge_and_logs_replay(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    parts = []
    for rank in (0, 1):
        mode = f"IsolatedIndividuals(partition: Partition(rank: {rank}, size: 2))"
        more = f'algorithm: Independent(parallelism_mode: {mode}), log: EventLog(directory: "log")'
        parts.append(co.run(ron(more=more)).part_file)
    whole = co.Model(DISC).run(0.02, seed=4, algorithm="independent")
    np.testing.assert_array_equal(repickled(co.merge(parts)).species, whole.species)
    assert co.replay('(log: EventLog(segments: ["log/**/*"]), reporters: [])').richness == whole.richness
    assert sum(co.Model(DISC).part(rank, 2).individuals for rank in (0, 1)) == 317


def test_bad_input_names_its_cause(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="speciation"):
        co.Model(DISC).run(0)
    with pytest.raises(ValueError, match="radius"):
        co.Model(co.AlmostInfinite(co.Circle(-1), co.Normal(1)))
    with pytest.raises(ValueError, match=r"density has the shape \[3\]"):
        co.Model(co.DensityMap([1, 2, 3], co.Normal(1)))
    with pytest.raises(ValueError, match="must be square"):
        co.Model(co.SpatiallyExplicit([[1, 1]], np.ones((2, 3))))
    with pytest.raises(FileNotFoundError, match=r"absent\.tif"):
        co.Model(co.DensityMap(tmp_path / "absent.tif", co.Normal(1)))
    with pytest.raises(ValueError, match="did not keep"):
        co.Model(DISC).run(0.1, keep="richness").plot()
