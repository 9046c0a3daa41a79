"""Fits the speciation rate of a spatial neutral model to a table of abundances, by rejection sampling.

The table is a text file with one species' number of individuals on each line. Without one, a census is
simulated at the rate 0.005.
"""

import argparse
import math

import numpy as np
from matplotlib import pyplot

from quadriga import coalescence as co

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", nargs="?")
parser.add_argument("--sigma", type=float, default=2.0, help="dispersal, in distances between neighbours")
parser.add_argument("--runs", type=int, default=300)
arguments = parser.parse_args()


def plot_of(individuals: int) -> co.Model:
    """A nearly square plot that holds exactly so many."""
    side = math.isqrt(individuals - 1) + 1
    occupied = np.arange(side * side).reshape(side, side) < individuals
    return co.Model(co.AlmostInfinite(co.Rectangle(side, side), co.Normal(arguments.sigma)), mask=occupied)


def octaves(abundances: np.ndarray) -> np.ndarray:
    return np.bincount(np.log2(abundances).astype(int), minlength=32)


if arguments.table:
    census = np.loadtxt(arguments.table, dtype=int, ndmin=1, encoding="utf-8-sig")
    census = census[census > 0]
else:
    census = plot_of(2500).run(0.005, seed=2**40).abundances()

prior = 10 ** np.random.default_rng(1).uniform(-3.3, -1, arguments.runs)
runs = plot_of(census.sum()).batch(prior, progress=True)
observed, simulated = octaves(census), np.array([octaves(run.abundances()) for run in runs])
# Square roots give counts about equal variance.
distances = np.linalg.norm(np.sqrt(simulated.cumsum(axis=1)) - np.sqrt(observed.cumsum()), axis=1)
nearest = distances.argsort()[: max(arguments.runs // 20, 1)]
low, fitted, high = np.quantile(prior[nearest], [0.05, 0.5, 0.95])
print(f"{len(census)} species among {census.sum()}: speciation fitted {fitted:.2g} (90% from {low:.2g} to {high:.2g})")

figure, (fit, shape) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
fit.loglog(prior, distances, ".", color="silver")
fit.loglog(prior[nearest], distances[nearest], ".")
fit.set(xlabel="speciation rate", ylabel="distance from the census")
shown = int(np.log2(census.max())) + 2
shape.bar(range(shown), observed[:shown], color="silver", label="census")
shape.errorbar(
    range(shown), simulated[nearest, :shown].mean(0), simulated[nearest, :shown].std(0), fmt="o", label="fit"
)
shape.set(xlabel="log₂ of abundance", ylabel="species")
shape.legend()
figure.savefig("fit_speciation.png", dpi=150)
