"""What all engines share: devices, arrays, the command and the manual."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import quadriga
from quadriga import coalescence, sbs, snn
from support import CRATES, in_python


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def test_only_what_is_used_is_imported() -> None:
    code = """
import sys, quadriga
print("numpy" in sys.modules)
from quadriga import *
print({"torch", "cupy", "matplotlib"} & set(sys.modules))
"""
    assert in_python(code).split() == ["False", "set()"]


@pytest.mark.gpu
def test_auto_starts_a_gpu_only_for_work_that_pays_for_it() -> None:
    code = """
from quadriga import sbs, set_threads, snn, spectrometer
set_threads(4)
network = snn.Network(steps=100)
network.add_population("a", "lif_delta", 100)
stream = spectrometer.Spectrometer(spectrometer.Config(64, 1))
stream.push(bytes(640))
classifier = sbs.Classifier(sbs.Network.random(sbs.Architecture.mnist()))
classifier.classify(sbs.Dataset.patterns(1, side=28).images)
print(snn.Simulation(network).device, stream.device, classifier.device)
for _ in range(100):
    classifier.classify(sbs.Dataset.patterns(100, side=28).images)
print(classifier.device)
"""
    assert in_python(code).split() == ["cpu", "cpu", "cpu", "cuda:0"]


@pytest.mark.gpu
def test_a_forked_process_leaves_its_parents_gpu_alone() -> None:
    code = """
import os
from quadriga import snn
network = snn.benchmarks.cuba()
network.steps = 10**9
simulation = snn.Simulation(network)
if not os.fork():
    try:
        simulation.step()
    except RuntimeError as error:
        print(snn.Simulation(network).device, "spawn" in str(error), flush=True)
    del simulation
    os._exit(0)
os.wait()
simulation.step()
print(simulation.device)
"""
    assert in_python(code).split() == ["cpu", "True", "cuda:0"]


def test_masked_values_are_not_taken_for_data() -> None:
    with pytest.raises(ValueError, match="masked"):
        sbs.update(np.ma.masked_equal([[1.0, 2.0]], 2), [[[[0]]]], [1])
    assert sbs.update(np.ma.masked_equal([[1.0, 1.0]], 2), [[[[0]]]], np.array([1], object)).sum() == 1


@pytest.mark.parametrize("wrong", [np.int8(-1), np.int64(2**32), np.uint64(2**63), np.float16(0.5), np.nan, np.inf])
def test_a_value_that_is_no_index_is_named(wrong: object) -> None:
    with pytest.raises(ValueError, match=r"species\[0\] is .*, not a whole number"):
        coalescence.Community([[0, 0, 0]], np.array([wrong]))


def test_a_result_beyond_the_memory_is_an_exception() -> None:
    with pytest.raises(MemoryError, match="GB"):
        snn.benchmarks.generated_digits(10**13)
    with pytest.raises(MemoryError, match="GB"):
        sbs.Dataset.patterns(2**32 - 1, side=60_000)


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
