"""A spectrometer's settings, and what describes its input."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal

from .. import _native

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
