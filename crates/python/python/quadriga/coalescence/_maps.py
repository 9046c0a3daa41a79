"""Rasters and dispersal matrices."""

import os
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, Path, host, indices, to_numpy


@dataclass(frozen=True)
class Transform:
    """From columns and rows to the coordinates of a map."""

    origin: tuple[float, float]
    """The outer corner of the first cell."""
    column: tuple[float, float]
    """The step from one column to the next."""
    row: tuple[float, float]

    @classmethod
    def _of(cls, plain: dict[str, Any] | None) -> "Transform | None":
        return None if plain is None else cls(**plain)

    def at(self, column: Array, row: Array) -> tuple[Array, Array]:
        """The coordinates of points. The centre of the first cell is at (0.5, 0.5)."""
        x, y = (self.origin[axis] + column * self.column[axis] + row * self.row[axis] for axis in (0, 1))
        return x, y


@dataclass(frozen=True, eq=False)
class Raster:
    """A grid of numbers, as ``[rows, columns]``."""

    values: Array
    no_data: float | None = None
    """The value that marks a cell without data. NaN always does, and so does a masked array's mask."""
    transform: Transform | None = None

    @classmethod
    def read(cls, path: Path) -> "Raster":
        """Reads a one-band TIFF, with its GeoTIFF position and GDAL no-data value."""
        values, no_data, transform = _native.coalescence_raster(path)
        return cls(values, no_data, Transform._of(transform))


Map: TypeAlias = Raster | Path | Array
"""A ``Raster``, the path of a TIFF, or an array of ``[rows, columns]``."""


@dataclass(frozen=True, eq=False)
class PlainRaster:
    """A copy in memory, which neither the caller's later changes nor a missing file can affect."""

    stored: NDArray[Any]
    """In the type that it was given in, which is often the smaller one."""
    no_data: float | None
    transform: dict[str, Any] | None

    @property
    def values(self) -> NDArray[np.float64]:
        return host("values", self.stored, "float64")


def plain_raster(name: str, given: Map) -> PlainRaster:
    given = Raster.read(given) if isinstance(given, str | os.PathLike) else given
    raster = given if isinstance(given, Raster) else Raster(given)
    is_masked = isinstance(raster.values, np.ma.MaskedArray)
    values, no_data = to_numpy(raster.values.data if is_masked else raster.values), raster.no_data
    values = np.array(values if values.dtype.kind in "biuf" else host(name, values, "float64"), order="C")
    if no_data is not None and values.dtype.kind == "f":
        # Cells of float32 hold the value as they round it.
        with np.errstate(over="ignore"):
            no_data = float(values.dtype.type(no_data))
    if is_masked and np.ma.is_masked(raster.values):
        values = values if values.dtype.kind == "f" else values.astype(np.float64)
        values[raster.values.mask] = np.nan
    return PlainRaster(values, no_data, None if raster.transform is None else vars(raster.transform))


def plain_matrix(given: Path | Array) -> object:
    if isinstance(given, str | os.PathLike):
        return _native.coalescence_matrix(given)
    if hasattr(given, "tocoo"):
        sparse = given.tocoo()
        shape, rows, columns, weights = sparse.shape, sparse.row, sparse.col, sparse.data
    else:
        dense = np.atleast_2d(host("dispersal", given, "float64"))
        rows, columns, *_ = listed = dense.nonzero()
        shape, weights = dense.shape, dense[listed]
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"dispersal has the shape {shape}, but must be square")
    return (
        shape[0],
        indices("rows", rows).copy(),
        indices("columns", columns).copy(),
        host("dispersal", weights, "float64").copy(),
    )
