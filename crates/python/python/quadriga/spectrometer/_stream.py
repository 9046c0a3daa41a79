"""A spectrometer that is fed block by block."""

import math
from functools import partial

from .. import _native
from .._arrays import Array, Space, space_of
from .._progress import Progress
from ._config import Config
from ._results import Records, Totals
from ._samples import as_array, check_samples, lend_bytes

_USUAL_PUSHES = 1000
"""How many like its first "auto" expects of a stream."""


class Spectrometer:
    """A spectrometer at work on one stream.

    With "auto" the first ``push`` chooses the device: that of its data if they are on a GPU, or else the
    better one for a thousand such pushes.
    """

    def __init__(self, config: Config, *, device: str = "auto") -> None:
        self._config, self._is_auto = config, device.lower() == "auto"
        self._open = partial(_native.SpectrometerStream, config)
        self._inner = None if self._is_auto else self._open(device, None)
        self._space = Space("cpu")

    @property
    def config(self) -> Config:
        """Its settings."""
        return self._config

    @property
    def device(self) -> str:
        """Where it runs, or "auto" while that is open."""
        return self._inner.device if self._inner else "auto"

    @property
    def totals(self) -> Totals:
        """What it has taken in so far."""
        return Totals(*self._inner.totals()) if self._inner else Totals(0, 0, 0, 0, 0, 0)

    def push(self, data: Array, *, wait: bool = True, pinned: bool = False, progress: Progress = False) -> Records:
        """Takes in whole blocks, or whole frames of plain samples, and returns the records that they finish.

        Args:
            data: Bytes, or an array of them or of 8-bit samples. One on the spectrometer's GPU is read in
                place, and its spectra stay there, as an array of its library.
            wait: If not, a GPU may return records with a later call, so that uploads overlap with its work.
            pinned: Whether the data are in page-locked memory, from which a GPU then copies directly. For
                other memory that is slower, with the same result.
            progress: True, or a function of the stage, the amount done and the total.
        """
        data = as_array(data)
        check_samples(data, self._config)
        is_first = self._inner is None
        if (inner := self._inner) is None:
            expected = math.prod(data.shape) * _USUAL_PUSHES
            inner = self._inner = self._open(space_of("auto", data).device, expected or None)
        device = inner.device
        self._space = space = Space(device) if self._is_auto and device == "cpu" else space_of(device, data)
        try:
            return Records(self._config, *inner.push(space, lend_bytes(space, data), wait, pinned, progress))
        except Exception:
            # A first push that is refused settles nothing.
            if is_first and not any(inner.totals()):
                self._inner = None
            raise

    def finish(self) -> Records:
        """Ends the record under way, and returns it after any that were still to come."""
        space = self._space
        spectra, counts = (self._inner or self._open("cpu", None)).finish(space, space.is_on_gpu)
        return Records(self._config, spectra[: len(counts)], counts)

    def __repr__(self) -> str:
        return f"<Spectrometer on {self.device}: {self.config.channels} channels, {self.totals.records} records>"
