"""What a run keeps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Path
from .._plot import panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Spikes:
    """The spikes of a population or a handler, by step and then by index."""

    name: str
    kept: bool
    """Whether ``steps`` and ``neurons`` were recorded. The counts always are."""
    steps: NDArray[np.uint64]
    neurons: NDArray[np.uint32]
    counts: NDArray[np.uint64]
    """The number of spikes of each index."""
    rate: float
    """The mean rate of a neuron, in Hz."""
    dt: float

    @property
    def times(self) -> NDArray[np.floating[Any]]:
        """Each spike's time in ms."""
        return self.steps * self.dt

    def __repr__(self) -> str:
        return f"<Spikes of {self.name!r}: {self.counts.sum():,} from {len(self.counts):,}, {self.rate:.2f} Hz>"


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """Samples of one state field: ``values`` has a row for each of ``steps`` and a column for each of ``neurons``."""

    population: str
    field: str
    neurons: NDArray[np.uint32]
    steps: NDArray[np.uint64]
    values: NDArray[Any]

    def __repr__(self) -> str:
        return f"<Trace of {self.population}.{self.field}: {len(self.steps)} samples of {len(self.neurons)}>"


class Recording(Mapping[str, Spikes]):
    """What happened in a range of steps: each population's and handler's ``Spikes`` by name, and ``traces``."""

    def __init__(self, inner: _native.SnnRecording) -> None:
        self._inner = inner
        self._spikes: dict[str, Spikes] = {}

    @property
    def steps(self) -> range:
        """The steps that it covers."""
        return range(*self._inner.span()[:2])

    @property
    def dt(self) -> float:
        """The length of a step in ms."""
        return self._inner.span()[2]

    @cached_property
    def traces(self) -> list[Trace]:
        """The samples of each call of ``Network.record_state``."""
        return [
            Trace(population, field, neurons, steps, values.reshape(len(steps), len(neurons)))
            for population, field, (neurons, steps, values) in self._inner.traces()
        ]

    def __getitem__(self, name: str) -> Spikes:
        if name not in self._spikes:
            if name not in self:
                raise KeyError(name)
            kept, (steps, neurons, counts) = self._inner.spikes(name)
            self._spikes[name] = Spikes(name, kept, steps, neurons, counts, self._inner.rate(name), self.dt)
        return self._spikes[name]

    def __contains__(self, name: object) -> bool:
        return name in self._inner.names()

    def __iter__(self) -> Iterator[str]:
        return iter(self._inner.names())

    def __len__(self) -> int:
        return len(self._inner.names())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recording) and self._inner == other._inner

    def __reduce__(self) -> tuple[type, tuple[_native.SnnRecording]]:
        return Recording, (self._inner,)

    def write_csv(self, path: Path) -> None:
        """Writes a line ``population,neuron,step,time_ms`` for each kept spike."""
        self._inner.write_csv(path)

    def write_npz(self, path: Path) -> None:
        """Writes the spikes, their counts and the traces as NumPy arrays."""
        self._inner.write_npz(path)

    def plot(self, *, neurons: int = 100) -> "Figure":
        """A raster of each population's first ``neurons``, the populations' rates, and each trace."""
        figure, (raster, rates, *rest) = panels(2 + len(self.traces), 1, sharex=True)
        start, stop = self.steps.start, max(self.steps.stop, self.steps.start + 1)
        edges, row = np.unique(np.linspace(start, stop, 251).round()), 0
        for spikes in (spikes for spikes in self.values() if spikes.kept and len(spikes.counts)):
            shown = spikes.neurons < neurons
            raster.plot(spikes.times[shown], spikes.neurons[shown] + row, ".", markersize=2, rasterized=True)
            row += min(neurons, len(spikes.counts))
            exposure = np.diff(edges) * self.dt / 1000 * len(spikes.counts)
            rates.stairs(np.histogram(spikes.steps, edges)[0] / exposure, edges * self.dt, label=spikes.name)
        raster.set(ylabel="neuron")
        rates.set(ylabel="rate (Hz)")
        if row:
            rates.legend(loc="upper right")
        for axes, trace in zip(rest, self.traces, strict=True):
            axes.plot(trace.steps * self.dt, trace.values[:, :10])
            axes.set(ylabel=f"{trace.population}.{trace.field}")
        figure.axes[-1].set(xlabel="time (ms)")
        return figure

    def __repr__(self) -> str:
        rates = ", ".join(f"{name} {self._inner.rate(name):.2f} Hz" for name in self)
        return f"<Recording of steps {self.steps.start} to {self.steps.stop}: {rates}>"
