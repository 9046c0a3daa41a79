"""Spreads a sweep over a balanced network's inhibition across processes with Dask.

Networks go out and recordings come back as pickles. With a `dask.distributed.Client`, leave out `scheduler`.
"""

import dask
import numpy as np
from matplotlib import pyplot

from quadriga import snn


def balanced(inhibition: float) -> snn.Network:
    network = snn.Network(seed=1, steps=2000)
    for name, size in (("E", 800), ("I", 200)):
        network.add_population(name, "lif_delta", size, threshold=20.0, refractory_period=2.0)
        network.add_drive(name, weight=0.1, rate=20_000)
    for name in ("E", "I"):
        network.connect("E", name, in_degree=200, weight=0.3, delay=15)
        network.connect("I", name, in_degree=50, weight=-0.3 * inhibition, delay=15)
    return network


def simulate(network: snn.Network) -> snn.Recording:
    # The processes share the cores, so each takes one.
    simulation = snn.Simulation(network, device="cpu", partitions=1)
    simulation.run()
    return simulation.take_recording()


if __name__ == "__main__":
    strengths = np.linspace(3, 8, 11)
    tasks = [dask.delayed(simulate)(balanced(strength)) for strength in strengths]
    rates = [recording["E"].rate for recording in dask.compute(*tasks, scheduler="processes")]
    print(f"the rate falls {rates[0] / rates[-1]:.1f}-fold, to {rates[-1]:.1f} Hz")

    figure, axes = pyplot.subplots(layout="constrained")
    axes.semilogy(strengths, rates, "o-")
    axes.set(xlabel="inhibitory over excitatory weight", ylabel="excitatory rate (Hz)")
    figure.savefig("dask_sweep.png", dpi=150)
