"""Progress, Ctrl-C, and callbacks that raise."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from quadriga import coalescence, sbs, snn, spectrometer
from support import in_python, private_ring

Job = Callable[..., object]


def network() -> Job:
    return partial(snn.Simulation(snn.benchmarks.cuba()).run, 10**12)


def classification() -> Job:
    classifier = sbs.Classifier(sbs.Network.random(sbs.Architecture.mnist()), device="cpu")
    return partial(classifier.classify, np.zeros((50_000, 28, 28), np.float32), spikes=200)


def recording() -> Job:
    return partial(spectrometer.Simulation(block_samples=1 << 16).write, "endless.dada", 10**5)


def wide_disc() -> coalescence.Model:
    return coalescence.Model(coalescence.AlmostInfinite(coalescence.Circle(30), coalescence.Normal(50)))


def single_run() -> Job:
    return partial(wide_disc().run, 1e-10)


def batch() -> Job:
    return partial(wide_disc().batch, np.array([1e-10]), replicates=8)


def forward_pass() -> Job:
    layer = sbs.Layer(1, 32, 1, 100_000)
    return partial(sbs.forward, layer, np.ones((100_000, 1, 2, 2), np.float32), layer.random_weights(), device="cpu")


REPORTING = [network, classification, recording, single_run, batch]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.chdir(tmp_path)
    # A shell starts its background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupt(job: Job) -> None:
    """Presses Ctrl-C from a thread that can only run once the job has released the GIL."""
    go = threading.Event()
    presser = threading.Thread(target=lambda: go.wait() and os.kill(os.getpid(), signal.SIGINT))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    presser.start()
    try:
        go.set()
        job()
    finally:
        sys.setswitchinterval(interval)
        presser.join()


@pytest.mark.parametrize("prepare", [*REPORTING, forward_pass])
def test_ctrl_c_stops_a_job(prepare: Callable[[], Job]) -> None:
    job = prepare()
    with pytest.raises(KeyboardInterrupt):
        interrupt(job)
    assert not Path("endless.dada").exists()


def test_ctrl_c_ends_a_wait_for_a_ring() -> None:
    with private_ring() as ring:
        for job in (ring.read, partial(spectrometer.run, ring, 64, 1)):
            with pytest.raises(KeyboardInterrupt):
                interrupt(job)


@pytest.mark.parametrize("prepare", REPORTING)
def test_an_exception_in_the_callback_stops_the_job(prepare: Callable[[], Job]) -> None:
    def report(stage: str, done: int, total: int) -> None:
        raise LookupError(f"{stage} {done <= total}")

    with pytest.raises(LookupError, match=r"\w True"):
        prepare()(progress=report)


def test_a_study_that_is_stopped_says_how_to_go_on() -> None:
    scenario = "AlmostInfinite(sample: Circle(radius: 30), dispersal: Normal(sigma: 50.0))"
    Path("wide.ron").write_text(f"(speciation: 1e-10, rng: Seed(1), scenario: {scenario})")
    for name in ("wide.resume.ron", "wide.2.resume.ron"):
        with pytest.raises(ZeroDivisionError) as caught:
            coalescence.run("wide.ron", progress=lambda *_: 1 / 0)
        assert Path(name).exists()
        assert sys.version_info < (3, 11) or name in caught.value.__notes__[0]


def test_progress_ends_with_the_total(capsys: pytest.CaptureFixture[str]) -> None:
    snn.run(snn.benchmarks.cuba(), 100, progress=True)
    assert "steps: 100 of 100 (100%)" in capsys.readouterr().err


def test_a_line_that_cannot_be_shown_costs_no_result(monkeypatch: pytest.MonkeyPatch) -> None:
    with Path("closed").open("w") as closed:
        monkeypatch.setattr(sys, "stderr", closed)
    assert snn.run(snn.benchmarks.cuba(), 10, progress=1).steps == range(10)


def test_the_interpreter_ends_quietly_during_a_daemon_threads_job() -> None:
    code = """
import contextlib, functools, os, sys, threading, time
from quadriga import snn

class SlowToGo:
    __del__ = staticmethod(functools.partial(time.sleep, 0.3))

sys.modules["slow"] = SlowToGo()
os.dup2(1, 2)
simulation = snn.Simulation(snn.benchmarks.cuba(), device="cpu")
threading.Thread(target=simulation.run, args=(10**12,), daemon=True).start()
with contextlib.suppress(RuntimeError):
    while simulation.steps == 0:
        time.sleep(0.001)
"""
    assert in_python(code) == ""
