"""Landscapes, and how offspring disperse on them. Distances are in cells."""

import numbers
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal, TypeAlias

import numpy as np

from .._arrays import Array, Path
from ._maps import Map, plain_matrix, plain_raster


@dataclass(frozen=True)
class Normal:
    """Dispersal that is normal along each axis."""

    sigma: float


@dataclass(frozen=True)
class Clark2Dt:
    """Clark's 2Dt: the distance exceeds r with probability ``(1 + r**2 / shape_u) ** -tail_p``."""

    shape_u: float
    tail_p: float = 1.0


@dataclass(frozen=True)
class FatTail:
    """Clark's 2Dt with ``u = tau * sigma**2`` and ``p = tau / 2``; normal in the limit of large ``tau``."""

    sigma: float
    tau: float


@dataclass(frozen=True)
class NormUniform:
    """Normal, but with probability ``m_prob`` a distance uniform below ``cutoff``."""

    sigma: float
    m_prob: float
    cutoff: float


Kernel: TypeAlias = Normal | Clark2Dt | FatTail | NormUniform


@dataclass(frozen=True)
class Circle:
    """The cells no further than ``radius`` from ``centre``, which is the middle of the torus by default."""

    radius: int
    centre: tuple[int, int] | None = None


@dataclass(frozen=True)
class Rectangle:
    """A rectangle of cells, whose first is ``origin``."""

    width: int
    height: int
    origin: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class NonSpatial:
    """One well-mixed community, with ``deme`` individuals in each of ``area``'s columns by rows."""

    area: tuple[int, int] = (1, 1)
    deme: int = 1


@dataclass(frozen=True)
class SpatiallyImplicit:
    """A sampled local community, a share ``migration`` of whose parents are in a metacommunity."""

    local_area: tuple[int, int]
    local_deme: int
    meta_area: tuple[int, int]
    meta_deme: int
    migration: float


@dataclass(frozen=True)
class AlmostInfinite:
    """A torus of 2**32 by 2**32 cells with one individual each."""

    sample: Circle | Rectangle
    dispersal: Kernel


@dataclass(frozen=True)
class WrappingNoise:
    """The same torus with normal dispersal, of which a share ``coverage`` is habitat by OpenSimplex noise."""

    sample: Circle | Rectangle
    sigma: float
    coverage: float
    scale: float
    """The frequency of the first octave, per cell."""
    persistence: float = 0.5
    """Each octave's amplitude over that of the one before."""
    octaves: int = 1
    seed: int = 0
    """Fixes the habitat."""


@dataclass(frozen=True, eq=False)
class SpatiallyExplicit:
    """A map of the individuals in each cell, with a matrix of dispersal weights."""

    habitat: Map
    dispersal: Path | Array
    """A TIFF, an array or a SciPy sparse matrix. Row and column number the child's and the parent's cell."""
    turnover: float | Map = 0.5
    """The death rate, everywhere or in each cell."""
    mode: Literal["strict", "off_by_one", "fix_me"] = "off_by_one"
    """What is repaired in the maps."""


@dataclass(frozen=True, eq=False)
class DensityMap:
    """A raster with ``round(density * deme)`` individuals in a cell, and a dispersal kernel."""

    density: Map
    dispersal: Kernel
    deme: float = 1.0
    edges: Literal["closed", "infinite"] = "closed"
    """Whether there is habitat, of density 1, beyond the raster."""


Scenario: TypeAlias = NonSpatial | SpatiallyImplicit | AlmostInfinite | WrappingNoise | SpatiallyExplicit | DensityMap


def _plain_field(name: str, value: Any) -> object:
    if isinstance(value, Kernel):
        return {type(value).__name__: vars(value)}
    if isinstance(value, Circle | Rectangle):
        fields = {key: given for key, given in vars(value).items() if given is not None}
        cells = {key: dict(zip("xy", fields[key], strict=True)) for key in ("centre", "origin") if key in fields}
        return {type(value).__name__: fields | cells}
    if name in ("habitat", "density") or (name == "turnover" and not isinstance(value, numbers.Real)):
        return plain_raster(name, value)
    if name.endswith("area"):
        if np.shape(value) != (2,):
            raise ValueError(f"{name} must be columns and rows, not {value!r}")
        return tuple(value)
    return value


def plain_scenario(scenario: Scenario) -> SimpleNamespace:
    """The scenario as the native module takes it, with its files read."""
    if not isinstance(scenario, Scenario):
        raise TypeError(f"{scenario!r} is no scenario; Model.from_config reads a configuration")
    fields = {name: _plain_field(name, value) for name, value in vars(scenario).items()}
    if isinstance(scenario, SpatiallyExplicit):
        fields["dispersal"] = plain_matrix(scenario.dispersal)
    return SimpleNamespace(kind=type(scenario).__name__, **fields)
