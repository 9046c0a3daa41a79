"""Training a network on its device."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, Path, host
from .._plot import panels
from .._progress import Progress
from ._data import plain_dataset
from ._layers import Architecture
from ._network import Network
from ._settings import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Epoch(NamedTuple):
    """How one pass over the training set went."""

    number: int
    loss: float
    """The mean loss of an image."""
    train_accuracy: float
    test_accuracy: float | None
    learning_rate: float


class History(tuple[Epoch, ...]):
    """The epochs so far."""

    def plot(self) -> "Figure":
        """The loss and the accuracies against the epoch."""
        figure, (loss, accuracy) = panels(1, 2)
        numbers = [epoch.number for epoch in self]
        loss.plot(numbers, [epoch.loss for epoch in self], ".-")
        loss.set(xlabel="epoch", ylabel="loss")
        accuracy.plot(numbers, [epoch.train_accuracy for epoch in self], ".-", label="training")
        if self and self[0].test_accuracy is not None:
            accuracy.plot(numbers, [epoch.test_accuracy for epoch in self], ".-", label="test")
        accuracy.set(xlabel="epoch", ylabel="accuracy")
        accuracy.legend()
        return figure

    def __repr__(self) -> str:
        return f"<History of {len(self)} epochs" + (f", the last {self[-1]}>" if self else ">")


class Trainer:
    """Trains a network on one data set, all of which it keeps on the device.

    Args:
        network: Where to start. An ``Architecture`` gets random weights from the settings' seed.
        train: Images and their labels, each an array or a file.
        test: Those to classify after each epoch.
        settings: What pytorch-sbs ships for MNIST, by default.
        device: "auto", "cpu", "cuda" or "cuda:N". "auto" chooses for twenty epochs.
    """

    def __init__(
        self,
        network: Network | Architecture,
        train: tuple[Array, Array],
        test: tuple[Array, Array] | None = None,
        *,
        settings: Settings | None = None,
        device: str = "auto",
    ) -> None:
        settings = settings or Settings()
        network = Network.random(network, settings.seed) if isinstance(network, Architecture) else network
        data = plain_dataset(train), None if test is None else plain_dataset(test)
        self._architecture = network.architecture
        self._inner = _native.SbsTrainer(network._inner(), *data, settings._plain, device)

    @property
    def device(self) -> str:
        """Where it runs."""
        return self._inner.device

    @property
    def history(self) -> History:
        """The epochs so far."""
        return History(Epoch(**epoch) for epoch in self._inner.history())

    def network(self) -> Network:
        """The network as it is now."""
        return Network._of(self._architecture, self._inner.network())

    def fit(self, epochs: int = 1, *, checkpoint: Path | None = None, progress: Progress = False) -> History:
        """Trains for ``epochs`` more, saving to ``checkpoint`` after each, and returns the whole history.

        An epoch that Ctrl-C cuts short cannot be finished: go on from the checkpoint with ``resume``.
        """
        for _ in range(epochs):
            self._inner.epoch(progress)
            if checkpoint is not None:
                self.save(checkpoint)
        return self.history

    def batch(self, start: int, stop: int, spikes: Sequence[Array | None] = ()) -> float:
        """Trains on one batch of the training images, updates the weights if that is due, and returns the mean loss.

        A stage that has ``[B, T, X, Y]`` spikes at its place in ``spikes`` uses them instead of drawing.
        """
        given = [None if stage is None else host("spikes", stage, "int64") for stage in spikes]
        return self._inner.batch(start, stop, given)

    def augmented(self, start: int, stop: int) -> NDArray[np.float32]:
        """Training images as the coming epoch will crop and vary them, a row of pixels each."""
        pixels = self._inner.augmented(start, stop)
        return pixels.reshape(stop - start, -1) if pixels.size else pixels

    def gradient_scales(self) -> list[float]:
        """What each stage divides the gradient of its output by; 0 where it does not."""
        return self._inner.gradient_scales()

    def save(self, path: Path) -> None:
        """Writes a checkpoint."""
        self._inner.save(path)

    def resume(self, path: Path) -> None:
        """Goes to a checkpoint of the same architecture, settings and training set."""
        self._inner.resume(path)

    def __repr__(self) -> str:
        return f"<Trainer on {self.device}, after {len(self.history)} epochs>"
