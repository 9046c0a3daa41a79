"""Times whole commands, from start to exit, on a tiny input, a usual one and one ten times that.

python crates/cli/benches/commands.py target/release/quadriga --devices cpu cuda auto

Prints a Markdown table. A `!` marks where `auto` took more than 1.5 times as long as the better
device, and more than 0.1 s longer.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("program", type=lambda path: Path(path).resolve())
parser.add_argument("prefixes", nargs="*", default=[""], help="only the jobs whose names start so")
parser.add_argument("--devices", nargs="+", default=["cpu"])
parser.add_argument("--runs", type=int, default=3, help="the median of this many, after one to warm up")
parser.add_argument("--patience", type=float, default=20, help="seconds after which a run is stopped")
arguments = parser.parse_args()
random = np.random.default_rng(1)

# A job writes its input of the given size into the current folder, and gives the command.
Job = Callable[[int], str]
jobs: dict[str, tuple[Job, str, list[int]]] = {}


def job(name: str, unit: str, tiny: int, usual: int) -> Callable[[Job], None]:
    return lambda prepare: jobs.update({name: (prepare, unit, [tiny, usual, 10 * usual])})


def prepare_with(command: str) -> None:
    subprocess.run([arguments.program, "--quiet", *command.split()], check=True)


def write_network(neurons: int, steps: int, **excitation: Any) -> None:
    inhibition = {"connector": {"fixed_in_degree": 70}, "params": {"weight": -0.6, "delay": 8}}
    network = {
        "schema": "quadriga-snn/1",
        "steps": steps,
        "populations": [{"name": "n", "model": "lif_delta", "size": neurons, "params": {"threshold": 20}}],
        "drives": [{"target": "n", "rate": 11000, "weight": 0.1}],
        "projections": [{"pre": "n", "post": "n", **part} for part in (excitation, inhibition)],
    }
    Path("net.json").write_text(json.dumps(network))


@job("snn: drawn synapses, a plot", "neurons", 30, 6000)
def _(neurons: int) -> str:
    write_network(neurons, 7000, connector={"fixed_in_degree": 280}, params={"weight": 0.1, "delay": 12})
    return "snn run net.json -o out.npz --plot out.png"


@job("snn: STDP, a checkpoint", "neurons", 30, 3000)
def _(neurons: int) -> str:
    params = {"weight": 0.1, "w_max": 0.2, "delay": 12}
    write_network(neurons, 3000, connector={"fixed_in_degree": 280}, rule="trace", locked=False, params=params)
    return "snn run net.json -o out.csv --checkpoint out.checkpoint"


@job("snn: listed synapses, JSON out", "synapses", 100, 300_000)
def _(synapses: int) -> str:
    neurons = synapses // 100
    source, target = random.integers(neurons, size=(2, synapses)).tolist()
    weights = random.uniform(0, 0.2, synapses).round(4).tolist()
    write_network(neurons, 1000, source=source, target=target, params={"weight": weights})
    return "snn run net.json -o out.json"


@job("sbs: update", "images", 1, 90)
def _(images: int) -> str:
    spikes = random.integers(75, size=(images, 700, 11, 11), dtype=np.uint8)
    np.savez("case.npz", weights=random.dirichlet(np.ones(75), 40).T, spikes=spikes, eps_t=np.full(700, 0.1))
    return "sbs update case.npz -o out.npz"


def write_images(count: int) -> str:
    np.save("images.npy", random.integers(256, size=(count, 28, 28), dtype=np.uint8))
    np.save("labels.npy", random.integers(10, size=count))
    return "--images images.npy --labels labels.npy"


@job("sbs: train an epoch", "images", 4, 300)
def _(images: int) -> str:
    return f"sbs train {write_images(images)} --epochs 1 -o out.run"


@job("sbs: infer, a plot", "images", 1, 300)
def _(images: int) -> str:
    prepare_with(f"sbs train {write_images(4)} --epochs 1 -o trained")
    return f"sbs infer --weights trained {write_images(images)} -o out.csv --plot out.png"


def write_voltages(millions: int, options: str = "") -> None:
    prepare_with(f"spectrometer simulate -o in.dada --block-samples {1 << 20} --blocks {millions} {options}")


@job("spectrometer: N = 4096, a plot", "Mi samples", 1, 200)
def _(millions: int) -> str:
    write_voltages(millions)
    return "spectrometer run in.dada -n 4096 -a 100 -o out.fil --plot out.png"


@job("spectrometer: N = 2¹⁹, 12-bit Stokes", "Mi pairs", 1, 70)
def _(millions: int) -> str:
    write_voltages(millions, "-b 12 -p 2")
    return f"spectrometer run in.dada -n {1 << 19} -a 70 -f Stokes -o out.dada"


def write_forest(individuals: int, speciation: float, keys: str = "") -> None:
    region = f"Rectangle(origin: (x: 0, y: 0), width: {math.isqrt(individuals)}, height: {math.isqrt(individuals)})"
    scenario = f"AlmostInfinite(sample: {region}, dispersal: Normal(sigma: 4.5))"
    Path("forest.ron").write_text(f"(speciation: {speciation}, rng: Seed(1), scenario: {scenario}, {keys})")


@job("coalescence: patterns, a plot", "individuals", 100, 250_000)
def _(individuals: int) -> str:
    write_forest(individuals, 3e-4)
    return "coalescence run forest.ron -o out.npz --patterns --plot out.png"


@job("coalescence: replicates of 4900", "runs", 2, 200)
def _(runs: int) -> str:
    write_forest(4900, 3e-3)
    return f"coalescence run forest.ron --replicates {runs}"


@job("coalescence: events as CSV", "individuals", 100, 40_000)
def _(individuals: int) -> str:
    write_forest(individuals, 0.03, 'reporters: [Plugin(library: "", reporters: [Csv(output: "out.csv")])]')
    return "coalescence run forest.ron"


def time_once(command: str, device: str) -> float:
    subprocess.run("rm -rf out.*", shell=True, check=True)
    start = time.perf_counter()
    process = subprocess.Popen([arguments.program, "--quiet", "--device", device, *command.split()])
    # Popen's own timeout polls, which is too coarse for a short command.
    limit = threading.Timer(arguments.patience, process.kill)
    limit.start()
    status = process.wait()
    seconds = time.perf_counter() - start
    limit.cancel()
    if seconds >= arguments.patience:
        return math.inf
    if status != 0:
        sys.exit(f"`{command}` failed on {device}")
    return seconds


def time_median(command: str, device: str) -> float:
    if math.isinf(time_once(command, device)):
        return math.inf
    return statistics.median(time_once(command, device) for _ in range(arguments.runs))


def cell(device: str, times: dict[str, float]) -> str:
    seconds, best = times[device], min(times.values())
    is_late = device == "auto" and seconds > max(1.5 * best, best + 0.1)
    return (f"over {arguments.patience:g}" if math.isinf(seconds) else f"{seconds:.3f}") + " !" * is_late


print("| job | size |", " | ".join(f"`{device}`, s" for device in arguments.devices), "|")
print("|---|--:|" + "--:|" * len(arguments.devices))
for name, (prepare, unit, sizes) in jobs.items():
    for size in sizes if name.startswith(tuple(arguments.prefixes)) else []:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            command = prepare(size)
            times = {device: time_median(command, device) for device in arguments.devices}
        print(f"| {name} | {size:,} {unit} |", " | ".join(cell(device, times) for device in times), "|", flush=True)
