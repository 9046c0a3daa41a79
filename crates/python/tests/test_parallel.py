"""Threads and processes."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from quadriga import coalescence, sbs, snn
from support import in_python, private_ring

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def richness(seed: int) -> list[int]:
    model = coalescence.Model(coalescence.NonSpatial(deme=3000))
    return model.batch(0.01, replicates=8, seed=seed, device="cpu").richness.tolist()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes_spreads_a_sweep_after_the_parent_has_used_its_threads(method: str) -> None:
    expected = [richness(0), richness(8)]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(richness, [0, 8]).get(timeout=300) == expected


def sorted_in_parallel() -> int:
    """A matrix out of order and a timeline, both long enough for the engine to sort them on all threads."""
    cells = np.arange(20_000)[::-1]
    entries = SimpleNamespace(shape=(20_000, 20_000), row=cells, col=cells, data=np.ones(20_000))
    scenario = coalescence.SpatiallyExplicit(np.ones((1, 20_000)), SimpleNamespace(tocoo=lambda: entries))
    return len(coalescence.Model(scenario).run(0.5, keep="genealogy", device="cpu").timeline.time)


def test_no_step_of_a_call_waits_for_the_parents_threads() -> None:
    expected = sorted_in_parallel()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(sorted_in_parallel).get(timeout=300) == expected


INHERITED: dict[str, snn.Simulation] = {}


def go_on(steps: int) -> snn.Recording:
    INHERITED["simulation"].run(steps)
    return INHERITED.pop("simulation").recording()


def test_a_simulation_with_threads_goes_on_after_a_fork() -> None:
    INHERITED["simulation"] = simulation = snn.Simulation(snn.benchmarks.cuba(), device="cpu", partitions=2)
    simulation.run(50)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(go_on, [50]).get(timeout=300) == go_on(50)


def test_threads_can_be_set_at_any_time() -> None:
    code = """
import quadriga
from quadriga import snn, spectrometer
quadriga.set_threads(1)
stream = spectrometer.Spectrometer(spectrometer.Config(64, 1024), device="cpu")
for threads in (1, 3, 1):
    quadriga.set_threads(threads)
    print(snn.Simulation(snn.benchmarks.cuba(), device="cpu").layout.partitions <= threads)
    print(len(stream.push(bytes(1 << 22))) == 64)
"""
    assert in_python(code).split() == ["True"] * 6


def test_a_job_that_waits_leaves_other_threads_their_turn() -> None:
    code = """
import sys, threading, quadriga
from quadriga import spectrometer
digitiser, ring = spectrometer.Simulation(block_samples=4096), spectrometer.Ring(sys.argv[1])
digitiser.block(0)
quadriga.set_threads(1)
threading.Thread(target=ring.write, args=(digitiser.header, map(digitiser.block, range(9)))).start()
print(spectrometer.run(ring, 64, 64, device="cpu").totals.blocks)
"""
    with private_ring(block_bytes=4104) as ring:
        assert in_python(code, ring.key) == "9\n"


def test_threads_share_a_model_and_a_classifier(device: str) -> None:
    model = coalescence.Model(coalescence.NonSpatial(deme=3000))
    classifier = sbs.Classifier(sbs.Network.random(sbs.Architecture([sbs.Layer(1, 4, 12, 50)]), low=0), device=device)
    images = sbs.Dataset.patterns(50).images

    def job(seed: int) -> np.ndarray:
        return np.append(model.run(0.01, seed=seed, device=device).species, classifier.classify(images).scores)

    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal(list(threads.map(job, range(16))), list(map(job, range(16))))


def test_a_busy_simulation_says_so_and_stays_whole() -> None:
    simulation = snn.Simulation(snn.benchmarks.cuba(), device="cpu")

    def intrude(*_: object) -> None:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(simulation.step).result()

    with pytest.raises(RuntimeError, match="the Simulation is busy"):
        simulation.run(10, progress=intrude)
    before = simulation.steps
    simulation.step()
    assert simulation.steps == before + 1
