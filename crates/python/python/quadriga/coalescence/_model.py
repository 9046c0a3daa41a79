"""A landscape with its sample, and running it."""

import itertools
import os
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, Path, host, indices
from .._progress import Progress
from ._community import Frame
from ._maps import Map, plain_raster
from ._outcome import Events, Lineages, Outcome, Runs, Timeline
from ._scenarios import Scenario, plain_scenario

Algorithm = Literal["auto", "independent"]
Keep = Literal["richness", "species", "genealogy"]
_Step = tuple[str, tuple[Any, ...]]


class Protracted(NamedTuple):
    """No lineage speciates before ``min_time``; from ``max_time`` on, its next event is its speciation."""

    min_time: float = 0.0
    max_time: float | None = None


def locate(config: Path) -> tuple[str, str | None]:
    """A file's path; or for RON text, the folder that its paths start from and the text."""
    if isinstance(config, str) and "(" in config and ":" in config and not os.path.exists(config):
        return os.getcwd(), config
    return os.path.abspath(config), None


def _plain_sample(fraction: float, mask: Map | None, lineages: Lineages | None) -> SimpleNamespace:
    listed = None
    if lineages is not None:
        if fraction != 1 or mask is not None:
            raise TypeError("a list of lineages takes neither a fraction nor a mask")
        references, times, slots = lineages
        listed = (
            indices("references", references, "uint64"),
            host("times", times, "float64"),
            host("slots", slots, "uint32"),
        )
    return SimpleNamespace(
        fraction=fraction, mask=None if mask is None else plain_raster("mask", mask), lineages=listed
    )


def _reals(name: str, values: Array) -> list[float]:
    return list(host(name, values, "float64").reshape(-1).tolist())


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
        self.__setstate__([("new", (plain_scenario(scenario), _plain_sample(fraction, mask, lineages)))])

    # A pickle holds the calls that made the model, which are smaller than its tables.
    def __getstate__(self) -> list[_Step]:
        return self._steps

    def __setstate__(self, steps: list[_Step]) -> None:
        (first, arguments), *rest = self._steps = steps
        make: Any = _native.CoalescenceModel if first == "new" else getattr(_native.CoalescenceModel, first)
        self._inner: _native.CoalescenceModel = make(*arguments)
        for method, arguments in rest:
            self._inner = getattr(self._inner, method)(*arguments)

    @classmethod
    def _of(cls, inner: _native.CoalescenceModel, steps: list[_Step]) -> "Model":
        model = cls.__new__(cls)
        model._inner, model._steps = inner, steps
        return model

    @classmethod
    def from_config(cls, config: Path) -> "Model":
        """The scenario and sample of a RON file, or of its text. Unpickling it reads the files again."""
        located = locate(config)
        return cls._of(_native.CoalescenceModel.from_config(*located), [("from_config", located)])

    def _then(self, method: str, *arguments: object) -> "Model":
        return self._of(getattr(self._inner, method)(*arguments), [*self._steps, (method, arguments)])

    def resampled(self, *, fraction: float = 1.0, mask: Map | None = None, lineages: Lineages | None = None) -> "Model":
        """The same landscape with another sample."""
        return self._then("resampled", _plain_sample(fraction, mask, lineages))

    def part(self, rank: int, size: int, *, cut: Literal["landscape", "individuals"] = "landscape") -> "Model":
        """The same landscape with one of ``size`` parts of the sample: bands of it, or every n-th individual."""
        return self._then("part", rank, size, cut)

    @property
    def individuals(self) -> int:
        """How many are in the sample."""
        return self._inner.individuals()

    @property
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
        events: Literal["all", "speciations"] | None = None,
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
            events: Which events come back.
            pause_before: Pauses the run before this time.
            resume: A paused run with the same arguments, to go on from.
            device: "auto", "cpu", "cuda" or "cuda:N".
            progress: True, or a function of the stage, the amount done and the total.
        """
        if events not in (None, "all", "speciations"):
            raise ValueError(f"events is {events!r}, and not 'all', 'speciations' or None")
        if resume is not None and resume.checkpoint is None:
            raise ValueError("resume: the run was not paused")
        control = pause_before, resume and resume.checkpoint, None if events is None else events == "all"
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
        widths = [None] if sigma is None else _reals("sigma", sigma)
        grid = itertools.product(_reals("speciation", speciation), widths, range(replicates))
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
        rates = _reals("speciation", speciation)
        if not rates:
            return Runs(self, [])
        return Runs(self, self._inner.rates((min(rates), seed, sigma), protracted, rates, device, progress))

    def __repr__(self) -> str:
        frame = self.frame
        return f"<Model: {self.individuals:,} individuals in {frame.width} by {frame.height} cells>"
