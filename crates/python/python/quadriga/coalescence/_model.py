"""A landscape with its sample, and running it."""

import itertools
from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, Path, host, indices, reals
from .._progress import Progress
from ._community import Frame
from ._maps import Map, plain_raster
from ._outcome import Events, Lineages, Outcome, Runs, Timeline
from ._recipe import Recipe, config_recipe, follow, locate
from ._scenarios import Scenario, plain_scenario

Algorithm = Literal["auto", "independent"]
Keep = Literal["richness", "species", "genealogy"]
_MOST_RUNS = 1 << 24


class Protracted(NamedTuple):
    """No lineage speciates before ``min_time``; from ``max_time`` on, its next event is its speciation."""

    min_time: float = 0.0
    max_time: float | None = None


def _plain_sample(fraction: float, mask: Map | None, lineages: Lineages | None) -> SimpleNamespace:
    listed = None
    if lineages is not None:
        if fraction != 1 or mask is not None:
            raise TypeError("a list of lineages takes neither a fraction nor a mask")
        references, times, slots = lineages
        listed = (
            indices("references", references, "uint64").copy(),
            host("times", times, "float64").copy(),
            host("slots", slots, "uint32").copy(),
        )
    return SimpleNamespace(
        fraction=fraction, mask=None if mask is None else plain_raster("mask", mask), lineages=listed
    )


class Model:
    """A checked landscape and its sample, ready for any number of runs.

    Individuals are numbered by row, column and index in the cell.

    Args:
        scenario: The landscape, and how offspring disperse on it.
        fraction: The share of the individuals that is sampled, the same ones for every seed.
        mask: Only cells where this is above 0 count. It has the size of the map or of the sampled rectangle.
        lineages: These lineages instead, such as those left by a pause.
    """

    def __init__(
        self,
        scenario: Scenario,
        *,
        fraction: float = 1.0,
        mask: Map | None = None,
        lineages: Lineages | None = None,
    ) -> None:
        self._recipe: Recipe = [("new", (plain_scenario(scenario), _plain_sample(fraction, mask, lineages)))]
        self._inner = follow(self._recipe)

    @classmethod
    def _of(cls, inner: _native.CoalescenceModel, recipe: Recipe) -> "Model":
        model = cls.__new__(cls)
        model._inner, model._recipe = inner, recipe
        return model

    @classmethod
    def from_config(cls, config: Path) -> "Model":
        """The scenario and sample of a RON file, or of its text. A pickle holds that text, but not its maps."""
        located = locate(config)
        recipe = config_recipe(*located)
        return cls._of(_native.CoalescenceModel.from_config(*located), recipe)

    # An unpickled model is only built when it is needed: most travel as a part of their outcomes.
    @cached_property
    def _inner(self) -> _native.CoalescenceModel:
        inner = follow(self._recipe)
        if self._fingerprint is not None and self._fingerprint != inner.fingerprint():
            raise ValueError("the maps that the model's configuration names have changed since it was pickled")
        return inner

    @cached_property
    def _fingerprint(self) -> int | None:
        """That of a model whose recipe reads files."""
        return self._inner.fingerprint() if self._recipe[0][0] == "from_config" else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("_recipe", "_fingerprint", "individuals", "frame")}

    def _then(self, method: str, *arguments: object) -> "Model":
        return self._of(getattr(self._inner, method)(*arguments), [*self._recipe, (method, arguments)])

    def resampled(self, *, fraction: float = 1.0, mask: Map | None = None, lineages: Lineages | None = None) -> "Model":
        """The same landscape with another sample."""
        return self._then("resampled", _plain_sample(fraction, mask, lineages))

    def part(self, rank: int, size: int, *, cut: Literal["landscape", "individuals"] = "landscape") -> "Model":
        """The same landscape with one of ``size`` parts of the sample: bands of it, or every n-th individual."""
        return self._then("part", rank, size, cut)

    @cached_property
    def individuals(self) -> int:
        """How many are in the sample."""
        return self._inner.individuals()

    @cached_property
    def frame(self) -> Frame:
        """The map, or the rectangle around the sampled region."""
        return Frame._of(self._inner.frame())

    def slots(self) -> NDArray[np.uint32]:
        """A row of x, y and the index within the cell for each individual."""
        return self._inner.slots()

    def references(self) -> NDArray[np.uint64]:
        """Each individual's reference, which names it in events and in rustcoalescence's tables."""
        return self._inner.references()

    def run(
        self,
        speciation: float,
        *,
        seed: int = 0,
        sigma: float | None = None,
        protracted: Protracted | None = None,
        algorithm: Algorithm = "auto",
        delta_t: float = 2.0,
        keep: Keep = "species",
        events: Literal["speciations", "all", "duplicates"] | None = None,
        on_events: Callable[[Events], object] | None = None,
        pause_before: float | None = None,
        resume: Outcome | None = None,
        device: str = "auto",
        progress: Progress = False,
    ) -> Outcome:
        """Runs to the end, or to a pause.

        Args:
            speciation: The chance that a birth founds a species, in (0, 1].
            seed: Fixes the result, on every device.
            sigma: Replaces that of the scenario's kernel.
            protracted: Bounds on when speciation happens.
            algorithm: "auto" is the fastest. "independent" has the same law, and can report ``events``.
            delta_t: The length of a time bin of "independent". It changes the realisation, not the law.
            keep: How much comes back. Each includes those before it, and none changes the result.
            events: Which events come back. "duplicates" has each once for every individual that descends from it.
            on_events: Takes them instead, in order and some thousands at a time, so that they need not fit in
                memory; "all" by default. An exception stops the run.
            pause_before: Pauses the run before this time.
            resume: A paused run with the same arguments, to go on from.
            device: "auto", "cpu", "cuda" or "cuda:N".
            progress: True, or a function of the stage, the amount done and the total.
        """
        if resume is not None and resume.checkpoint is None:
            raise ValueError("resume: the run was not paused")
        sink = None if on_events is None else lambda arrays: on_events(Events(*arrays))
        control = pause_before, resume and resume.checkpoint, events or (sink and "all"), sink
        how = algorithm, delta_t, keep
        row, more = self._inner.run((speciation, seed, sigma), protracted, how, control, device, progress)
        for name, kind in (("timeline", Timeline), ("events", Events), ("lineages", Lineages)):
            if more.get(name):
                more[name] = kind(*more[name])
        return Outcome(self, *row, **more)

    def batch(
        self,
        speciation: float | Array,
        *,
        sigma: float | Array | None = None,
        replicates: int = 1,
        seed: int = 0,
        protracted: Protracted | None = None,
        algorithm: Algorithm = "auto",
        delta_t: float = 2.0,
        keep: Literal["richness", "species"] = "species",
        device: str = "auto",
        progress: Progress = False,
    ) -> Runs:
        """Runs ``replicates`` times at each ``sigma`` within each ``speciation`` rate, all at once.

        Run i has the seed ``seed + i``, and the result that ``run`` would give it. So do the other arguments.
        """
        if keep not in ("richness", "species"):
            raise ValueError(f"keep is {keep!r}, and a batch keeps 'richness' or 'species'")
        widths = [None] if sigma is None else reals("sigma", sigma)
        rates = reals("speciation", speciation)
        if not 0 <= replicates <= _MOST_RUNS // max(len(rates) * len(widths), 1):
            raise ValueError(f"replicates is {replicates}, and a batch has up to {_MOST_RUNS} runs")
        grid = itertools.product(rates, widths, range(replicates))
        points = [(rate, number, width) for number, (rate, width, _) in enumerate(grid, seed)]
        return Runs(self, self._inner.batch(points, protracted, (algorithm, delta_t, keep), device, progress))

    def rates(
        self,
        speciation: Array,
        *,
        seed: int = 0,
        sigma: float | None = None,
        protracted: Protracted | None = None,
        device: str = "auto",
        progress: Progress = False,
    ) -> Runs:
        """Runs once at the lowest of some rates, and applies each to its tree. Each has the law of a run of its own."""
        rates = reals("speciation", speciation)
        if not rates:
            return Runs(self, [])
        return Runs(self, self._inner.rates((min(rates), seed, sigma), protracted, rates, device, progress))

    def __repr__(self) -> str:
        frame = self.frame
        return f"<Model: {self.individuals:,} individuals in {frame.width} by {frame.height} cells>"
