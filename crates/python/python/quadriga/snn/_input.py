"""Spikes and images from outside."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import length_hint
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, host, indices, to_numpy


@dataclass(frozen=True, eq=False)
class Images:
    """Images in a rate code, for an input with a channel for each pixel.

    Each image takes ``steps_per_image`` steps. In the first ``active_steps`` of them a channel gains
    its pixel over ``full_scale``, and at 1 or more it spikes and loses 1.
    """

    pixels: Array
    full_scale: float = 255.0
    steps_per_image: int = 15
    active_steps: int = 10


def parse_spikes(text: str, size: int, *, above: float | None = None) -> list[list[int]]:
    """The spikes of ``size`` channels in one of KNP's text forms, as ``Network.add_input`` takes them.

    The text has a line of indices for each step or, with ``above``, ``size`` values a step, of which
    the greater ones spike.
    """
    return _native.snn_parse_spikes(text.removeprefix("\ufeff"), size, above)


def _is_raster(table: NDArray[Any]) -> bool:
    """Three or more zeros and ones in every step make no sense as indices."""
    return table.dtype == bool or (table.shape[1] > 2 and bool(((table == 0) | (table == 1)).all()))


def _table_steps(name: str, size: int, table: NDArray[Any]) -> list[list[int]]:
    if not _is_raster(table):
        if table.shape[1] == size and table.size:
            raise ValueError(f"input {name!r}: the spikes could be indices or counts; give booleans, or lists")
        return list(host("spikes", table, "uint32").tolist())
    if table.shape[1] != size:
        raise ValueError(f"input {name!r} has {size} channels, but its spikes have {table.shape[1]}")
    steps, channels = table.nonzero()
    listed, ends = channels.tolist(), np.searchsorted(steps, np.arange(len(table) + 1)).tolist()
    return [listed[start:end] for start, end in itertools.pairwise(ends)]


def _steps(name: str, size: int, spikes: Any) -> list[list[int]]:
    """The indices that spike in each step."""
    if isinstance(spikes, Mapping | str):
        raise TypeError(f"input {name!r}: spikes need a list of indices for each step, not a {type(spikes).__name__}")
    if getattr(spikes, "ndim", 1) == 2:
        return _table_steps(name, size, to_numpy(spikes.toarray() if hasattr(spikes, "toarray") else spikes))
    steps = list(spikes)
    is_full = steps and all(getattr(step, "ndim", 1) == 1 and length_hint(step) == size for step in steps)
    if is_full and (table := to_numpy(steps)).ndim == 2 and _is_raster(table):
        return _table_steps(name, size, table)
    # Lists of plain integers need no conversion, which would take longer than their simulation.
    if set(map(type, steps)) <= {list} and set(map(type, itertools.chain.from_iterable(steps))) <= {int}:
        return steps
    return [indices(f"spikes[{step}]", listed).tolist() for step, listed in enumerate(steps)]


def plain_input(
    name: str, size: int, spikes: Iterable[Array], images: Images | None, start: int
) -> tuple[dict[str, object], NDArray[np.float32] | None]:
    """An input as the native module takes it, and its pixels."""
    plain: dict[str, object] = {"name": name, "size": size, "start": start, "spikes": _steps(name, size, spikes)}
    if images is None:
        return plain, None
    pixels = host("pixels", images.pixels, "float32")
    if pixels.ndim > 1 and size not in (pixels.size, np.prod(pixels.shape[1:])):
        raise ValueError(f"input {name!r}: the shape {pixels.shape} is not images of {size} pixels")
    return plain | {"images": vars(images) | {"pixels": []}}, pixels
