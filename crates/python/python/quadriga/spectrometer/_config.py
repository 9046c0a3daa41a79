"""A spectrometer's settings, and what describes its input."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .. import _native
from .._arrays import Array, Space, host, to_numpy

Fill = Literal["lagged", "block", "zero"]
Detection = Literal["power", "stokes"]


@dataclass(frozen=True)
class Heaps:
    """The layout of a block of heaps, which ends in their 64-bit side-channel words."""

    block_bytes: int
    heap_bytes: int = 4096
    side_channels: int = 1
    """Words for each heap."""
    selected_side_channel: int = 0
    """The word that holds the gate."""
    selected_bit: int = 0


@dataclass(frozen=True)
class Config:
    """A spectrometer's settings. They are checked when they are made."""

    fft_length: int
    """Samples in a frame: even, and a power of two from 16 to 2**26 for a GPU."""
    accumulate: int
    """Frames summed into a record."""
    _: KW_ONLY
    layout: Heaps | Literal["real", "complex"] = "real"
    """Gated heaps, or plain samples that are all in gate 0, in which polarisations alternate."""
    bits: int = 8
    """8, or in heaps also 10 or 12."""
    polarisations: int = 1
    fill: Fill = "lagged"
    """What stands in for the other gate's samples: the gate's last mean, the block's mean, or zero."""
    detection: Detection = "power"

    def __post_init__(self) -> None:
        _ = self._sizes

    @classmethod
    def _of(
        cls, arriving: dict[str, Any], fft_length: int, accumulate: int, fill: Fill, detection: Detection
    ) -> "Config":
        if not isinstance(arriving["layout"], str):
            arriving["layout"] = Heaps(*arriving["layout"])
        return cls(fft_length, accumulate, fill=fill, detection=detection, **arriving)

    @cached_property
    def _sizes(self) -> tuple[int, list[str], int, int]:
        return _native.spectrometer_sizes(self)

    @property
    def channels(self) -> int:
        """Channels in a spectrum."""
        return self._sizes[0]

    @property
    def products(self) -> list[str]:
        """The names of a record's products."""
        return self._sizes[1]

    @property
    def block_bytes(self) -> int:
        """Bytes in a whole block."""
        return self._sizes[2]

    @property
    def block_samples(self) -> int:
        """Samples of each polarisation in a whole block."""
        return self._sizes[3]


Header = bytes | str | Mapping[str, object]
"""A DADA header: its text, or its values by key."""


def header_text(header: Header) -> bytes:
    if isinstance(header, Mapping):
        lines = [f"{key} {value}" for key, value in header.items()]
        if broken := [line for line in lines if len(line.splitlines()) > 1]:
            raise ValueError(f"a header's key and value must fit one line: {broken[0]!r}")
        header = "".join(f"{line}\n" for line in lines)
    return header.encode() if isinstance(header, str) else header


def lend_bytes(space: Space, data: Array) -> object:
    """The bytes of a stream. Elements of one byte are taken as they are, and any others as 8-bit samples."""
    if isinstance(data, bytes | bytearray):
        return np.frombuffer(data, np.uint8)
    if space.is_on_gpu:
        if space.dtype(data) != "uint8":
            data = space.library.stack((data.real, data.imag), -1) if is_complex(data) else data
            data = space.typed("data", data, "int8").view(space.library.uint8)
        return space.lend("data", data, "uint8")
    array = to_numpy(data)
    if array.dtype.kind == "c":
        array = np.stack((array.real, array.imag), axis=-1)
    return host("data", array, "uint8" if array.dtype == np.uint8 else "int8").view(np.uint8)


def is_complex(data: Array) -> bool:
    dtype = getattr(data, "dtype", None)
    return getattr(dtype, "kind", "") == "c" or getattr(dtype, "is_complex", False)


def check_samples(data: Array, config: Config) -> None:
    """Refuses an array whose bytes would be misread."""
    if is_complex(data) and config.layout != "complex":
        raise ValueError("the data are complex, but the layout is not")
    if config.polarisations == 2 and isinstance(config.layout, str):
        shape = tuple(getattr(data, "shape", ()))
        if len(shape) == 2 and shape[0] == 2 and shape[1] > 4:
            raise ValueError(f"the data have the shape {shape}, but polarisations must be their last axis")
