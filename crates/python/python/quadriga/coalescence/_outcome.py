"""What runs return."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from .._plot import panels
from ._community import Community

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ._model import Model


class Timeline(NamedTuple):
    """How many lineages are left after each time."""

    time: NDArray[np.float64]
    lineages: NDArray[np.uint64]


class Lineages(NamedTuple):
    """Lineages that have not ended: where each started, and when and where it was last seen."""

    references: NDArray[np.uint64]
    times: NDArray[np.float64]
    slots: NDArray[np.uint32]


class Events(NamedTuple):
    """Deaths and births in slots that held a lineage, in time order. A speciation's target is its origin."""

    time: NDArray[np.float64]
    prior_time: NDArray[np.float64]
    reference: NDArray[np.uint64]
    origin: NDArray[np.uint32]
    target: NDArray[np.uint32]
    is_speciation: NDArray[np.bool_]


@dataclass(eq=False, repr=False)
class Outcome:
    """The result of a run."""

    model: "Model"
    speciation: float
    seed: int
    sigma: float | None
    richness: int
    steps: int
    """Events simulated."""
    last_time: float
    """That of the last speciation, or of the pause."""
    finished: bool
    lineages_left: int
    species: NDArray[np.uint32] | None
    """Each individual's, numbered in the order of their first individuals; None with ``keep="richness"``."""
    parents: NDArray[np.uint32] | None = None
    """With ``keep="genealogy"``: for each individual a lower one of its species, or itself if there is none."""
    timeline: Timeline | None = None
    """With ``keep="genealogy"``: the lineages through time."""
    events: Events | None = None
    lineages: Lineages | None = None
    """Those left by a pause."""
    checkpoint: bytes | None = None
    """What lets a paused run go on."""

    def _species(self) -> NDArray[np.uint32]:
        if self.species is None:
            raise ValueError("the run did not keep each individual's species")
        return self.species

    def abundances(self) -> NDArray[np.intp]:
        """The individuals of each species."""
        return np.bincount(self._species())

    def community(self) -> Community:
        """Who lives where, for the patterns in that."""
        return Community(self.model.slots(), self._species(), self.model.frame)

    def plot(self) -> "Figure":
        """The map of species, their abundances, and the species-area curve."""
        return self.community().plot()

    def __repr__(self) -> str:
        paused = "" if self.finished else f", paused with {self.lineages_left:,} lineages left"
        found = f"{self.richness:,} species among {self.model.individuals:,} individuals"
        return f"<Outcome: {found}, speciation {self.speciation:g}, seed {self.seed}{paused}>"


class Runs(Sequence[Outcome]):
    """The outcomes of many runs of one model."""

    def __init__(self, model: "Model", rows: list[tuple[Any, ...]]) -> None:
        self.model, self._rows = model, rows

    @cached_property
    def speciation(self) -> NDArray[np.float64]:
        """Each run's speciation rate."""
        return np.array([outcome.speciation for outcome in self], np.float64)

    @cached_property
    def sigma(self) -> NDArray[np.float64]:
        """Each run's width of the kernel; NaN where it is the scenario's."""
        return np.array([outcome.sigma for outcome in self], np.float64)

    @cached_property
    def richness(self) -> NDArray[np.int64]:
        """Each run's number of species."""
        return np.array([outcome.richness for outcome in self], np.int64)

    @overload
    def __getitem__(self, index: int) -> Outcome: ...
    @overload
    def __getitem__(self, index: slice) -> "Runs": ...
    def __getitem__(self, index: int | slice) -> "Outcome | Runs":
        if isinstance(index, slice):
            return Runs(self.model, self._rows[index])
        return Outcome(self.model, *self._rows[index])

    def __len__(self) -> int:
        return len(self._rows)

    def plot(self) -> "Figure":
        """Richness against what was swept, or else its histogram."""
        figure, (axes,) = panels(1, 1)
        swept = [name for name in ("speciation", "sigma") if len(np.unique(getattr(self, name))) > 1]
        if swept:
            axes.loglog(getattr(self, swept[0]), self.richness, ".")
            axes.set(xlabel=swept[0], ylabel="species")
        else:
            axes.hist(self.richness, bins="auto")
            axes.set(xlabel="species", ylabel="runs")
        return figure

    def __repr__(self) -> str:
        span = f", {self.richness.min():,} to {self.richness.max():,} species" if self else ""
        return f"<{type(self).__name__}: {len(self):,} runs of {self.model.individuals:,} individuals{span}>"
