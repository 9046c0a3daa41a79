"""What all engines share: the command, threads, progress and Ctrl-C."""

import doctest
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pytest

import quadriga
from quadriga import coalescence, sbs, snn, spectrometer
from support import CRATES


def endless_network(progress: object) -> None:
    snn.run(snn.benchmarks.cuba(), 10**12, progress=progress)


def endless_classification(progress: object) -> None:
    classifier = sbs.Classifier(sbs.Network.random(sbs.Architecture.mnist()), device="cpu")
    classifier.classify(np.zeros((50_000, 28, 28), np.float32), spikes=4000, progress=progress)


def endless_recording(progress: object) -> None:
    spectrometer.Simulation(block_samples=1 << 16).write("endless.dada", 10**5, progress=progress)


def endless_coalescence(progress: object) -> None:
    model = coalescence.Model(coalescence.AlmostInfinite(coalescence.Circle(30), coalescence.Normal(50)))
    model.run(1e-10, progress=progress)


def endless_batch(progress: object) -> None:
    model = coalescence.Model(coalescence.AlmostInfinite(coalescence.Circle(30), coalescence.Normal(50)))
    model.batch(1e-10, replicates=8, progress=progress)


def endless_wait(_: object) -> None:
    ring = spectrometer.Ring.create(f"{0x70000008 + 16 * os.getpid():x}")
    try:
        spectrometer.run(ring, 64, 1)
    finally:
        ring.destroy()


REPORTING = [endless_network, endless_classification, endless_recording, endless_coalescence, endless_batch]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.chdir(tmp_path)
    # A shell starts its background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("job", [*REPORTING, endless_wait])
def test_ctrl_c_stops_a_job_that_has_released_the_gil(job: Callable[[object], None]) -> None:
    # The timer's thread can only send the signal if the job lets it run.
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        job(False)
    assert not Path("endless.dada").exists()


@pytest.mark.parametrize("job", REPORTING)
def test_an_exception_in_the_callback_stops_the_job(job: Callable[[object], None]) -> None:
    def report(stage: str, done: int, total: int) -> None:
        raise LookupError(f"{stage} {done <= total}")

    with pytest.raises(LookupError, match=r"\w True"):
        job(report)


def test_progress_ends_with_the_total(capsys: pytest.CaptureFixture[str]) -> None:
    snn.run(snn.benchmarks.cuba(), 100, progress=True)
    assert "steps: 100 of 100 (100%)" in capsys.readouterr().err


def richness(seed: int) -> list[int]:
    return (
        coalescence.Model(coalescence.NonSpatial(deme=3000))
        .batch(0.01, replicates=8, seed=seed, device="cpu")
        .richness.tolist()
    )


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_a_pool_of_processes_spreads_a_sweep_after_the_parent_has_used_its_threads(method: str) -> None:
    expected = [richness(0), richness(8)]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(richness, [0, 8]).get(timeout=60) == expected


def in_python(code: str) -> str:
    return subprocess.run(
        [sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True, timeout=60
    ).stdout


def test_threads_can_be_set_at_any_time() -> None:
    code = """
import quadriga
from quadriga import snn
for threads in (1, 2, 1):
    quadriga.set_threads(threads)
    print(snn.Simulation(snn.benchmarks.cuba(), device="cpu", partitions=None).layout.partitions <= threads)
"""
    assert in_python(code).split() == ["True"] * 3


def test_only_numpy_is_imported() -> None:
    assert in_python("import sys, quadriga; print({'torch', 'cupy', 'matplotlib'} & set(sys.modules))") == "set()\n"


def test_a_device_that_is_not_there_is_an_error() -> None:
    with pytest.raises(ValueError, match="unknown device"):
        sbs.update([[1]], [[[[0]]]], [1], device="gpu")
    with pytest.raises(RuntimeError):
        sbs.update([[1]], [[[[0]]]], [1], device=f"cuda:{len(quadriga.gpus())}")


def test_the_command_gives_its_exit_status() -> None:
    ended = subprocess.run(
        [sys.executable, "-m", "quadriga", "snn", "run", "absent.json"], capture_output=True, text=True
    )
    assert ended.returncode == 2
    assert "absent.json" in ended.stderr


@pytest.mark.parametrize("module", ["snn", "sbs", "sbs.torch", "spectrometer", "coalescence"])
def test_the_front_pages_run(module: str) -> None:
    if module == "sbs.torch":
        pytest.importorskip("torch")
    failed, tried = doctest.testmod(pytest.importorskip(f"quadriga.{module}"))
    assert tried > 0 == failed


def test_the_manuals_code_runs() -> None:
    pytest.importorskip("torch")
    blocks = re.findall(r"```python\n(.*?)```", (CRATES.parent / "docs/python.md").read_text(), re.DOTALL)
    assert len(blocks) >= 4
    for block in blocks:
        exec(block, {})
