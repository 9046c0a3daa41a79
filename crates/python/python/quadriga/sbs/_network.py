"""A network with its weights, and classifying images with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, Path, Space, host, space_of
from .._plot import panels
from .._progress import Progress
from ._data import images_of, labels_of
from ._layers import Architecture

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """An architecture with its weights."""

    architecture: Architecture
    weights: Mapping[int, Array]
    """Each layer's ``[S, H]`` weights, by its place among the stages. Columns are scaled to sum to 1 on use."""

    @classmethod
    def _of(cls, architecture: Architecture, inner: _native.SbsNetwork) -> "Network":
        return cls(architecture, dict(inner.weights()))

    @classmethod
    def random(cls, architecture: Architecture, seed: int = 0, *, low: float = 1.0, high: float = 1.1) -> "Network":
        """A network to start training from, with weights drawn from ``low`` to ``high`` before they are scaled."""
        return cls._of(architecture, _native.SbsNetwork.random(architecture._plain, (low, high), seed))

    @classmethod
    def load(cls, folder: Path, architecture: Architecture | None = None) -> "Network":
        """Reads the latest epoch's ``Weight_L*_S*.npy``. The architecture is MNIST's by default."""
        architecture = architecture or Architecture.mnist()
        return cls._of(architecture, _native.SbsNetwork.load(architecture._plain, folder))

    def _inner(self) -> _native.SbsNetwork:
        weights = {number: host(f"weights[{number}]", array, "float32") for number, array in self.weights.items()}
        return _native.SbsNetwork(self.architecture._plain, weights)

    def save(self, folder: Path, *, epoch: int = 0) -> None:
        """Writes a file for each layer, under the names that pytorch-sbs gives them."""
        self._inner().save(folder, epoch)

    def __repr__(self) -> str:
        shapes = {number: tuple(np.shape(array)) for number, array in self.weights.items()}
        return f"<Network of {len(self.architecture.stages)} stages: weights {shapes}>"


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """The last stage's values for some images."""

    scores: NDArray[np.float32]
    """``[images, classes]``."""
    accuracy: float | None = None
    """The fraction that is right, if the true classes were given."""
    confusion: NDArray[np.uint64] | None = None
    """How many images of each row's class got each column's."""

    @property
    def labels(self) -> NDArray[np.intp]:
        """Each image's class with the highest score."""
        labels: NDArray[np.intp] = self.scores.argmax(axis=1)
        return labels

    def plot(self) -> "Figure":
        """The images given to each class, and the confusion matrix if there is one."""
        figure, axes = panels(1, 1 if self.confusion is None else 2)
        classes = self.scores.shape[1]
        axes[0].bar(range(classes), np.bincount(self.labels, minlength=classes))
        axes[0].set(xlabel="predicted class", ylabel="images")
        if self.confusion is not None:
            figure.colorbar(axes[1].imshow(self.confusion, cmap="Blues"), label="images")
            axes[1].set(xlabel="predicted class", ylabel="true class", title=f"accuracy {self.accuracy:.1%}")
        return figure

    def __repr__(self) -> str:
        accuracy = "" if self.accuracy is None else f", accuracy {self.accuracy:.2%}"
        return f"<Predictions: {len(self.scores):,} images, {self.scores.shape[1]} classes{accuracy}>"


class Classifier:
    """A network on a device, ready for images of any size that it fits. Several threads may share one.

    With "auto" each call chooses: the GPU that holds its images, or else the better device for their number.
    """

    def __init__(self, network: Network, *, device: str = "auto") -> None:
        self._architecture, self._network = network.architecture, network._inner()
        self._inner = _native.SbsClassifier(self._network, device)
        self._device = self._inner.device

    @property
    def device(self) -> str:
        """Where it runs. With "auto", where it last did."""
        return self._device

    def classify(
        self,
        images: Array | Path,
        labels: Array | Path | None = None,
        *,
        spikes: int | None = None,
        seed: int = 0,
        first_image: int = 0,
        progress: Progress = False,
    ) -> Predictions:
        """Scores images, which are laid out and scaled as a ``Dataset``'s.

        Args:
            images: An array or a file. On a GPU, ``[N, C, rows, columns]`` from 0 to 1 is read in place.
            labels: Their true classes, for the accuracy.
            spikes: Spikes for every layer, instead of its own number.
            seed: Fixes the spikes.
            first_image: The first one's index in its data set, so that a part gives the results of the whole.
            progress: True, or a function of the stage, the amount done and the total.
        """
        images, classes = images_of(images), None if labels is None else labels_of(labels)
        space = space_of(self._inner.device, images)
        if space.is_on_gpu:
            images = images[:, None] if images.ndim == 3 else images
            if images.ndim != 4 or images.shape[1] >= images.shape[3] or (len(images) and images.max() > 1):
                space = Space(space.device)
        lent = space.lend("images", images, "float32")
        scores, self._device = self._inner.classify(space, lent, (seed, first_image, spikes), progress)
        return Predictions(scores) if classes is None else Predictions(scores, *_native.sbs_score(scores, classes))

    def __getstate__(self) -> tuple[Network, str]:
        # Whoever unpickles it may have another GPU, or none.
        return Network._of(self._architecture, self._network), "cpu" if self._inner.device == "cpu" else "auto"

    def __setstate__(self, state: tuple[Network, str]) -> None:
        Classifier.__init__(self, state[0], device=state[1])

    def __repr__(self) -> str:
        return f"<Classifier on {self.device}>"
