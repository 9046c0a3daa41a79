"""Times a small and a large call of each engine, from Python and from Rust in turns.

cargo build --release -p quadriga-python --example call_times
python crates/python/benches/overhead.py target/release/examples/call_times cuda
"""

import argparse
import functools
import statistics
import subprocess
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import quadriga
from quadriga import coalescence as co

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("rust", help="the program call_times")
parser.add_argument("device", choices=["cpu", "cuda"])
parser.add_argument("--library", choices=["torch", "cupy"], default="torch", help="whose arrays are on the GPU")
arguments = parser.parse_args()
device = arguments.device


def resident(array: np.ndarray) -> Any:
    if device == "cpu":
        return array
    library = __import__(arguments.library)
    return library.asarray(array, device="cuda") if arguments.library == "torch" else library.asarray(array)


def snn(is_large: bool) -> Callable[[], object]:
    small = quadriga.snn.Network()
    small.add_population("a", "lif_delta", 100)
    network, steps = (quadriga.snn.benchmarks.cuba(), 2000) if is_large else (small, 1)
    return functools.partial(quadriga.snn.Simulation(network, device=device).run, steps)


def sbs(is_large: bool) -> Callable[[], object]:
    shape, spikes = ((24, 1, 24, 24), 1600) if is_large else ((1, 1, 5, 5), 10)
    layer = quadriga.sbs.Layer(1, 32, 5, spikes)
    arrays = resident(np.ones(shape, np.float32)), resident(layer.random_weights())
    return functools.partial(quadriga.sbs.forward, layer, *arrays, device=device)


def spectrometer(is_large: bool) -> Callable[[], object]:
    samples = np.ones(1 << 26 if is_large else 1 << 12, np.uint8)
    stream = quadriga.spectrometer.Spectrometer(quadriga.spectrometer.Config(1024, len(samples) // 1024), device=device)
    return functools.partial(stream.push, resident(samples))


def coalescence(is_large: bool) -> Callable[[], object]:
    model = co.Model(co.AlmostInfinite(co.Circle(100 if is_large else 3), co.Normal(2.0)))
    return functools.partial(model.run, 0.01 if is_large else 0.5, device=device)


print("| call | Rust (µs) | Python (µs) | added (µs) |\n|---|--:|--:|--:|")
with subprocess.Popen([arguments.rust, device], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as rust:
    for prepare in (snn, sbs, spectrometer, coalescence):
        for size, repeats in (("small", 100), ("large", 10 if device == "cuda" else 1)):
            call, rounds = prepare(size == "large"), []
            for _ in range(16):
                print(prepare.__name__, size, repeats, file=rust.stdin, flush=True)
                theirs = float(rust.stdout.readline())
                rounds.append((theirs, timeit.timeit(call, setup=call, number=repeats) / repeats))
            theirs, ours = (1e6 * statistics.median(times[1:]) for times in zip(*rounds, strict=True))
            print(f"| {prepare.__name__}, {size} | {theirs:,.1f} | {ours:,.1f} | {ours - theirs:,.1f} |", flush=True)
