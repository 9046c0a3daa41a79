"""How a network is trained, and the configuration files of pytorch-sbs."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from .. import _native
from .._arrays import Path
from ._layers import Architecture


@dataclass(frozen=True)
class Plateau:
    """Multiplies the learning rate by ``factor`` after more than ``patience`` epochs without a gain."""

    factor: float = 0.1
    patience: int = 10
    on_errors: bool = False
    """Watch the error rate instead of the loss."""
    last_update_only: bool = False
    """Watch only the last update of each epoch, as pytorch-sbs does."""
    each_update: bool = False
    """Count updates instead of epochs."""


@dataclass(frozen=True)
class Augmentation:
    """Each image is cropped at a random place, flipped with the chance ``flip``, and jittered as by torchvision."""

    flip: float = 0.0
    brightness: float = 0.0
    contrast: float = 0.0
    saturation: float = 0.0
    hue: float = 0.0

    @classmethod
    def full(cls) -> "Augmentation":
        """What pytorch-sbs uses for Fashion-MNIST and CIFAR-10."""
        return cls(flip=0.5, brightness=0.5, contrast=0.1, saturation=0.1, hue=0.15)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a network is trained. The defaults are what pytorch-sbs ships for MNIST."""

    seed: int = 0
    """Fixes the order of the images, their augmentation and the spikes."""
    batch_size: int = 24
    batches_per_update: int = 20
    learning_rate: float = 0.01
    weight_threshold: float = 0.001
    """After an update, weights are raised to this over the layer's input channels."""
    loss: Literal["mixed", "cross_entropy"] = "mixed"
    loss_weights: tuple[float, float] = (0.5, 1.0)
    """Those of the squared error and of the Kullback-Leibler divergence in the mixed loss."""
    scale_gradients: bool = True
    """Whether each layer divides the gradient of its ``h`` by the greatest of the first batches."""
    plateau: Plateau | None = Plateau()
    augmentation: Augmentation | None = Augmentation()
    """Without any, images are cropped at the centre."""

    @property
    def _plain(self) -> dict[str, Any]:
        plain = asdict(self)
        mixed = dict(zip(("squared", "divergence"), plain.pop("loss_weights"), strict=True))
        losses = {"mixed": {"Mixed": mixed}, "cross_entropy": "CrossEntropy"}
        if self.loss not in losses:
            raise ValueError(f"loss is {self.loss!r}, and not one of {list(losses)}")
        return plain | {"loss": losses[self.loss]}

    @classmethod
    def _of(cls, plain: dict[str, Any]) -> "Settings":
        if (loss := plain.pop("loss")) == "CrossEntropy":
            plain["loss"] = "cross_entropy"
        else:
            plain["loss_weights"] = loss["Mixed"]["squared"], loss["Mixed"]["divergence"]
        for name, kind in (("plateau", Plateau), ("augmentation", Augmentation)):
            plain[name] = plain[name] and kind(**plain[name])
        return cls(**plain)


@dataclass(frozen=True)
class Config:
    """What the JSON files of pytorch-sbs say: a network, its training and its data."""

    architecture: Architecture = field(default_factory=Architecture.mnist)
    settings: Settings = field(default_factory=Settings)
    epochs: int = 200
    weight_range: tuple[float, float] = (1.0, 1.1)
    """What the first weights are drawn from."""
    data_path: Path | None = None

    @classmethod
    def read(cls, path: Path, *more: Path) -> "Config":
        """Merges JSON files, of which later ones win. A folder stands for its three."""
        text, data_path = _native.sbs_read_config([path, *more])
        architecture, settings, epochs, (low, high) = json.loads(text)
        return cls(Architecture._of(architecture), Settings._of(settings), epochs, (low, high), data_path)

    def write(self, folder: Path) -> None:
        """Writes ``dataset.json``, ``network.json`` and ``def.json``."""
        plain = self.architecture._plain, self.settings._plain, self.epochs, self.weight_range
        _native.sbs_write_config(plain, self.data_path, folder)
