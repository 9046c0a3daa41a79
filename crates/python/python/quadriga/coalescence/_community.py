"""Who lives where, and the patterns in that."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, host, indices
from .._plot import panels
from ._maps import Transform

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Frame:
    """The rectangle of cells that holds a sample, and where it lies on a map if its raster says."""

    origin: tuple[int, int]
    width: int
    height: int
    transform: Transform | None = None

    @classmethod
    def _of(cls, plain: dict[str, Any]) -> "Frame":
        origin = plain["origin"]["x"], plain["origin"]["y"]
        return cls(origin, plain["width"], plain["height"], Transform._of(plain["transform"]))

    @property
    def _plain(self) -> dict[str, object]:
        origin = dict(zip("xy", self.origin, strict=True))
        return vars(self) | {"origin": origin, "transform": self.transform and vars(self.transform)}


class SpeciesArea(NamedTuple):
    """The sampled cells, individuals and species in nested squares about the middle of the frame."""

    cells: NDArray[np.int64]
    individuals: NDArray[np.int64]
    richness: NDArray[np.int64]


class DistanceDecay(NamedTuple):
    """At each distance along a row or a column, the pairs of individuals and the share that are of one species."""

    distance: NDArray[np.uint64]
    pairs: NDArray[np.uint64]
    similarity: NDArray[np.float64]


class Diversity(NamedTuple):
    """The richness of each fragment, their mean ``alpha``, that of all ``gamma``, and ``beta = gamma / alpha``."""

    richness: NDArray[np.uint64]
    alpha: float
    beta: float
    gamma: int


class Community:
    """The patterns of individuals with a place and a species. ``Outcome.community`` gives a run's.

    Args:
        slots: A row of x, y and the index within the cell for each individual.
        species: Each one's species, numbered from 0.
        frame: What cells are counted in; the least rectangle around the slots by default.
    """

    def __init__(self, slots: Array, species: Array, frame: Frame | None = None) -> None:
        self._given = host("slots", slots, "uint32"), indices("species", species), frame
        self._inner = _native.CoalescenceCommunity(*self._given[:2], frame._plain if frame else None)

    @property
    def frame(self) -> Frame:
        """The rectangle that cells are counted in."""
        return Frame._of(self._inner.frame())

    def abundances(self) -> NDArray[np.uint64]:
        """The individuals of each species."""
        return self._inner.abundances()

    def octaves(self) -> NDArray[np.uint64]:
        """Entry k counts the species with at least ``2**k`` individuals and fewer than twice that."""
        return self._inner.octaves()

    def species_area(self) -> SpeciesArea:
        """The species-area curve, whose last point holds everybody."""
        return SpeciesArea(*np.array(self._inner.species_area(), np.int64).reshape(-1, 3).T)

    def distance_decay(self) -> DistanceDecay:
        """The chance that two individuals are of one species, at a range of distances."""
        table = np.array(self._inner.distance_decay(), "u8,u8,f8")
        return DistanceDecay(table["f0"], table["f1"], table["f2"])

    def diversity(self, fragments: Array) -> Diversity:
        """Whittaker's partition over fragments, each an ``(x, y, width, height)`` from the frame's corner."""
        table = np.atleast_2d(host("fragments", fragments, "uint64"))
        if table.shape[1:] != (4,) or not len(table):
            raise ValueError(f"fragments have the shape {table.shape}, but need rows of x, y, width and height")
        return Diversity(*self._inner.diversity(table.tolist()))

    def picture(self, columns: int, rows: int) -> NDArray[np.int64]:
        """The commonest species of the cell under each point of a grid over the frame, or -1."""
        return self._inner.picture(columns, rows)

    def plot(self) -> "Figure":
        """The map of species, their abundances, and the species-area curve."""
        figure, (chart, abundances, area) = panels(1, 3)
        frame, octaves, curve = self.frame, self.octaves(), self.species_area()
        species = np.ma.masked_less(self.picture(min(frame.width, 512), min(frame.height, 512)), 0)
        # Neighbours have close numbers, which steps of the golden ratio turn into distant hues.
        extent = 0, frame.width, frame.height, 0
        chart.imshow(species * 0.618034 % 1, cmap="turbo", interpolation="nearest", extent=extent)
        chart.set(xlabel="x (cells)", ylabel="y (cells)", title=f"{octaves.sum():,} species")
        abundances.bar(range(len(octaves)), octaves)
        abundances.set(xlabel="log₂ of abundance", ylabel="species")
        area.loglog(curve.cells, curve.richness, ".-")
        area.set(xlabel="cells", ylabel="species")
        return figure

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Community, self._given

    def __repr__(self) -> str:
        return f"<Community: {self.octaves().sum():,} species among {len(self._given[1]):,} individuals>"
