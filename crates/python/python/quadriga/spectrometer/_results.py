"""What a spectrometer makes."""

import pathlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, host, to_numpy
from .._plot import panels
from ._config import Config

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GATES = ("gate 0 (off)", "gate 1 (on)")


class Totals(NamedTuple):
    """What a spectrometer has taken in. Samples are of each polarisation, and a pair of heaps counts as one."""

    blocks: int
    samples: int
    heaps: int
    lost_heaps: int
    saturated_heaps: int
    records: int


@dataclass(frozen=True, eq=False, repr=False)
class Records:
    """The spectra of some integrations, and what went into each."""

    config: Config
    spectra: Array
    """float32 ``[records, products, gates, channels]``: sums over frames. On the GPU if the input was."""
    _counts: NDArray[np.uint64]

    @property
    def index(self) -> NDArray[np.uint64]:
        """Each record's number in its stream."""
        return self._counts[:, 0]

    @property
    def frames(self) -> NDArray[np.uint64]:
        """The frames summed. Only a stream's last record can have fewer than were asked for."""
        return self._counts[:, 1]

    @property
    def samples(self) -> NDArray[np.uint64]:
        """``[records, gates]``: the samples that each gate kept, per polarisation."""
        return self._counts[:, 2:4]

    @property
    def saturated_heaps(self) -> NDArray[np.uint64]:
        """``[records, gates]``: the heaps in which the digitiser saturated."""
        return self._counts[:, 4:6]

    @staticmethod
    def join(parts: Sequence["Records"]) -> "Records":
        """The records of several calls, on the host."""
        if not parts or any(part.config != parts[0].config for part in parts):
            raise ValueError("give the records of one spectrometer, and at least one part")
        spectra = np.concatenate([to_numpy(part.spectra) for part in parts])
        return Records(parts[0].config, spectra, np.concatenate([part._counts for part in parts]))

    def quantised(self, input_level: float = 100.0, output_level: float = 100.0) -> NDArray[np.int8]:
        """Powers in 8 bits, given the samples' standard deviation and the one wanted of the result."""
        if self.config.detection.lower() != "power":
            raise ValueError("only power spectra can be quantised")
        spectra, samples = host("spectra", self.spectra, "float32"), host("samples", self.samples, "uint64")
        quantised = _native.spectrometer_quantise(spectra, (input_level, output_level), self.config, samples)
        return quantised.reshape(spectra.shape)

    def plot(self) -> "Figure":
        """Each product's sum over the records, in both gates."""
        sums, products = to_numpy(self.spectra).sum(axis=0, dtype=np.float64), self.config.products
        figure, axes = panels(len(products), 1, sharex=True)
        for panel, name, gates in zip(axes, products, sums, strict=True):
            panel.plot(gates.T, linewidth=0.7, label=_GATES)
            panel.set(ylabel=name)
        axes[0].legend()
        axes[-1].set(xlabel="channel")
        return figure

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        return f"<Records: {len(self)} of {self.config.channels} channels, {', '.join(self.config.products)}>"


@dataclass(frozen=True, eq=False, repr=False)
class Spectra:
    """What ``run`` made of a stream."""

    records: Records
    """Every record, unless they were not to be kept."""
    mean: NDArray[np.float64]
    """``[powers, gates, channels]``: power per sample of each polarisation, or of Stokes I. NaN in an empty gate."""
    first_channel: int
    """The first that holds signal: of real samples, channel 0 has their offset and the fills."""
    waterfall: NDArray[np.float64]
    """The power per sample over both gates, thinned, against time and frequency."""
    frequencies: NDArray[np.float64] | None
    """Each channel's centre in MHz, if the header has FREQ and BW."""
    record_seconds: float | None
    """From the start of one record to that of the next, if the header has the sampling rate."""
    start_mjd: float | None
    totals: Totals
    skipped_bytes: int
    """Those before the first whole block, of a recording that starts inside one."""
    leftover_bytes: int
    """Those outside any whole block, or frame of a plain recording."""
    clamped_values: int
    """Those of an 8-bit output that did not fit. If there are many, its ``levels`` are wrong."""
    writer_died: bool
    """Whether a ring's observation was cut short."""
    header: bytes
    files: list[pathlib.Path]
    device: str

    @property
    def config(self) -> Config:
        """The settings, with what the header supplied."""
        return self.records.config

    def system_temperature(self, diode_kelvin: float, *, by_channel: bool = False) -> NDArray[np.float64]:
        """The system temperature in kelvin for each of ``mean``'s powers: over the band, or in each channel."""
        mean = self.mean if by_channel else self.mean[..., self.first_channel :].sum(axis=-1)
        off, on = mean[:, 0].copy(), mean[:, 1].copy()
        return _native.spectrometer_temperature(diode_kelvin, off, on).reshape(off.shape)

    def plot(self) -> "Figure":
        """The mean spectrum of each gate, and the waterfall."""
        figure, (gates, waterfall) = panels(2, 1, sharex=True)
        band: NDArray[Any] = np.arange(self.config.channels) if self.frequencies is None else self.frequencies
        band = band[self.first_channel :]
        for name, means in zip(self.config.products, self.mean[..., self.first_channel :], strict=False):
            for gate, mean in zip(_GATES, means, strict=True):
                if np.isfinite(mean).any():
                    gates.semilogy(band, mean, linewidth=0.7, label=f"{name}, {gate}")
        gates.set(ylabel="power per sample")
        if self.waterfall.size:
            gates.legend()
            with np.errstate(divide="ignore"):
                decibels = 10 * np.log10(self.waterfall)
            extent = band[0], band[-1], 0, self.totals.records
            figure.colorbar(waterfall.imshow(decibels, aspect="auto", origin="lower", extent=extent), label="dB")
        waterfall.set(xlabel="channel" if self.frequencies is None else "frequency (MHz)", ylabel="record")
        return figure

    def __repr__(self) -> str:
        config, totals = self.config, self.totals
        lost = f", {totals.lost_heaps} of {totals.heaps} heaps lost" if totals.heaps else ""
        return f"<Spectra: {totals.records} records of {config.channels} channels, {', '.join(config.products)}{lost}>"
