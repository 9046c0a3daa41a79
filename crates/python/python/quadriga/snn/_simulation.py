"""A network on a device."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, Path, indices
from .._progress import Progress
from ._fields import Values, plain_fields, plain_values
from ._input import Images, plain_input
from ._network import Network
from ._recording import Recording


class Layout(NamedTuple):
    """How a simulation lies on its device. No result depends on it."""

    synapses: int
    partitions: int
    """GPU blocks or CPU threads."""
    window: int
    """Steps between their exchanges of spikes."""
    on_chip: bool
    queued: bool
    wide_sums: int
    memory_bytes: int
    builds: int
    """How often it has been built. A write that cannot be made in place builds it again."""


def _built(network: Network | Path, device: str, partitions: int | None, steps: int | None) -> _native.SnnSimulation:
    network = network if isinstance(network, Network) else Network.load(network)
    return _native.SnnSimulation(network._inner, device, partitions, steps)


class Simulation:
    """A network that is built on a device and can be run, read and changed between runs.

    It pickles with its whole state, and goes on as if it had never stopped.

    Args:
        network: A ``Network``, or a path for ``Network.load``.
        device: "auto", "cpu", "cuda" or "cuda:N". With "auto" it may start on the CPU, and move during a run.
        partitions: GPU blocks or CPU threads, in place of the planner's choice.
    """

    def __init__(self, network: Network | Path, *, device: str = "auto", partitions: int | None = None) -> None:
        self._inner = _built(network, device, partitions, None)

    @classmethod
    def _of(cls, inner: _native.SnnSimulation) -> "Simulation":
        simulation = cls.__new__(cls)
        simulation._inner = inner
        return simulation

    @classmethod
    def load(cls, path: Path, *, device: str = "auto") -> "Simulation":
        """Goes on from a checkpoint, on any device."""
        return cls._of(_native.SnnSimulation.load(path, device))

    def save(self, path: Path) -> None:
        """Writes a checkpoint."""
        self._inner.save(path)

    def write_json(self, path: Path) -> None:
        """Writes the recording and the present state, as ``quadriga snn run -o OUT.json`` does."""
        self._inner.write_json(path)

    @property
    def steps(self) -> int:
        """The number of steps taken."""
        return self._inner.steps()

    @property
    def device(self) -> str:
        """Where it runs."""
        return self._inner.device()

    @property
    def layout(self) -> Layout:
        """How it lies on that device."""
        return Layout(*self._inner.summary())

    def move_to(self, device: str) -> None:
        """Goes on on another device, with the same results. If that fails it stays where it is."""
        self._inner.move_to(device)

    def run(self, steps: int | None = None, *, progress: Progress = False) -> None:
        """Takes ``steps`` steps, or the network's. Ctrl-C stops it between two, with nothing lost."""
        if steps is None and not (steps := self._inner.planned_steps()):
            raise ValueError("give a number of steps: the network has none")
        self._inner.run(steps, progress)

    def step(self) -> None:
        """Takes one step."""
        self._inner.run(1, False)

    def _recording(self, take: bool) -> Recording:
        # An error would withhold the traces that show what went wrong.
        try:
            self.check_finite()
        except (ValueError, RuntimeError) as error:
            warnings.warn(str(error), RuntimeWarning, stacklevel=3)
        return Recording(self._inner.recording(take))

    def recording(self) -> Recording:
        """A copy of what has been recorded since the start, or since ``take_recording``.

        Both warn if ``check_finite`` would raise an error.
        """
        return self._recording(False)

    def take_recording(self) -> Recording:
        """Gives up the recording, and starts an empty one."""
        return self._recording(True)

    def fired(self, name: str) -> NDArray[np.uint32]:
        """The indices of a population or handler that spiked in the last step, ascending."""
        return self._inner.fired(name)

    def send(self, input: str, channels: Array) -> None:
        """Makes channels of an input spike in the next step, beside those that it has for that step."""
        self._inner.send(input, indices("channels", channels))

    def set_input(
        self, name: str, spikes: Iterable[Array] = (), *, images: Images | None = None, start: int = 0
    ) -> None:
        """Replaces an input, as ``Network.add_input`` gives one. ``start`` counts from the next step."""
        self._inner.set_input(*plain_input(name, self._inner.input_size(name), spikes, images, start))

    def network(self) -> Network:
        """The description, with the present state of every neuron and synapse."""
        return Network._of(self._inner.network())

    def neurons(self, population: str, field: str) -> NDArray[Any]:
        """A field's present value for each neuron."""
        return self._inner.neuron_values(population, field)

    def synapses(self, projection: str, field: str = "weight") -> NDArray[Any]:
        """A field's present value for each synapse, in the order of ``pairs``."""
        return self._inner.synapse_values(projection, field)

    def pairs(self, projection: str) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """Each synapse's index in its source, and each one's index in its target."""
        return self._inner.pairs(projection)

    def set_neurons(self, population: str, **fields: Values) -> None:
        """Sets fields of a population. The next step sees them."""
        for field, values in plain_fields(fields).items():
            self._inner.set_neuron_values(population, field, values)

    def set_synapses(self, projection: str, **fields: Values) -> None:
        """Sets fields of a projection, other than ``delay`` and ``output_type``."""
        for field, values in plain_fields(fields).items():
            self._inner.set_synapse_values(projection, field, values)

    def set_drive(self, index: int, weight: Values | None = None, *, rate: Values | None = None) -> None:
        """Gives a drive a new weight, a new rate or both. Drives are numbered from 0 in the order of ``add_drive``."""
        rates = None if rate is None else plain_values("rate", rate)
        self._inner.set_drive(index, rates, None if weight is None else plain_values("weight", weight))

    def check_finite(self) -> None:
        """Raises an error if some neuron's state is no longer finite. Its spikes since then mean nothing."""
        self._inner.check_finite()

    def set_learning(self, on: bool, projection: str | None = None) -> None:
        """Unlocks or locks one projection, or all."""
        self._inner.set_learning(on, projection)

    def mismatch(self, other: "Simulation") -> str | None:
        """The first place where its recording or state differs from another's of the same network."""
        return None if other is self else self._inner.mismatch(other._inner)

    def __getstate__(self) -> tuple[bytes, str]:
        return self._inner.pickle()

    def __setstate__(self, state: tuple[bytes, str]) -> None:
        self._inner = _native.SnnSimulation.unpickle(*state)

    def __repr__(self) -> str:
        return f"<Simulation: {self.layout.synapses:,} synapses on {self.device}, at step {self.steps:,}>"


def run(
    network: Network | Path, steps: int | None = None, *, device: str = "auto", progress: Progress = False
) -> Recording:
    """Builds a network, runs it for ``steps`` steps or its own number, and returns the recording."""
    simulation = Simulation._of(_built(network, device, None, steps))
    simulation.run(steps, progress=progress)
    simulation.check_finite()
    return Recording(simulation._inner.recording(True))
