"""A simulated digitiser."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Path
from .._progress import Progress
from ._config import Config, Detection, Fill


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """Gated heaps of noise and tones, with a switching noise diode, sampled from 0 Hz up."""

    bits: int = 8
    polarisations: int = 1
    heap_samples: int = 4096
    block_samples: int = 1 << 22
    sample_rate_mhz: float = 3200.0
    noise: float = 0.125
    """The standard deviation of the noise with the diode off, as a share of the largest sample."""
    diode_power: float = 0.2
    """The diode's temperature over the system's."""
    diode_hz: float = 5000.0
    tones: Sequence[tuple[float, float]] = ((400.0, 0.2), (1420.405752, 0.1))
    """Each one's frequency in MHz, and its amplitude in units of the noise's standard deviation."""
    lost: float = 0.001
    """The chance that a heap is lost."""
    seed: int = 0

    @property
    def header(self) -> bytes:
        """The stream's DADA header, which states its whole layout."""
        return _native.simulation_describe(self)[0]

    def config(
        self, fft_length: int, accumulate: int, *, fill: Fill = "lagged", detection: Detection = "power"
    ) -> Config:
        """The settings of a spectrometer for this stream."""
        return Config._of(_native.simulation_describe(self)[1], fft_length, accumulate, fill, detection)

    def block(self, index: int) -> NDArray[np.uint8]:
        """The bytes of one block of the stream."""
        return _native.simulation_block(self, index)

    def write(self, path: Path, blocks: int, *, progress: Progress = False) -> None:
        """Writes a DADA file of that many blocks."""
        _native.simulation_write(self, path, blocks, progress)
