"""A spectrometer that is fed block by block."""

from .. import _native
from .._arrays import Array, Space, space_of
from .._progress import Progress
from ._config import Config, check_samples, lend_bytes
from ._results import Records, Totals


class Spectrometer:
    """A spectrometer at work on one stream. With "auto", an FFT length that no kernel has runs on the CPU."""

    def __init__(self, config: Config, *, device: str = "auto") -> None:
        self._config, self._inner = config, _native.SpectrometerStream(config, device)
        self._device = self._inner.device()
        self._space = Space(self._device)

    @property
    def config(self) -> Config:
        """Its settings."""
        return self._config

    @property
    def device(self) -> str:
        """Where it runs."""
        return self._device

    @property
    def totals(self) -> Totals:
        """What it has taken in so far."""
        return Totals(*self._inner.totals())

    def push(self, data: Array, *, wait: bool = True, progress: Progress = False) -> Records:
        """Takes in whole blocks, or whole frames of plain samples, and returns the records that they finish.

        Args:
            data: Bytes, or an array of them or of 8-bit samples. One on the GPU is read in place, and its
                spectra stay there, as an array of its library.
            wait: If not, a GPU may return records with a later call, so that uploads overlap with its work.
            progress: True, or a function of the stage, the amount done and the total.
        """
        check_samples(data, self._config)
        self._space = space = space_of(self._device, data)
        return Records(self._config, *self._inner.push(space, lend_bytes(space, data), wait, progress))

    def finish(self) -> Records:
        """Ends the record under way, and returns it after any that were still to come."""
        space = self._space
        spectra, counts = self._inner.finish(space, space.is_on_gpu)
        return Records(self._config, spectra[: len(counts)], counts)

    def __repr__(self) -> str:
        return f"<Spectrometer on {self.device}: {self.config.channels} channels, {self.totals.records} records>"
