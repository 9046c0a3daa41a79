"""The stages of a network, and their plain forms for the native module."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from .. import _native

Pair: TypeAlias = int | Sequence[int]
"""One number for both axes, or rows and then columns."""
Learning = Literal["backprop", "local", "frozen", "pooling"]


def plain_window(kernel: Pair, stride: Pair, dilation: Pair, padding: Pair) -> dict[str, list[Any]]:
    window: dict[str, Any] = {"kernel": kernel, "stride": stride, "dilation": dilation, "padding": padding}
    for name, pair in window.items():
        window[name] = list(pair) if not isinstance(pair, int) and np.ndim(pair) else [pair, pair]
        if len(window[name]) != 2:
            raise ValueError(f"{name} must be one number or two, not {pair}")
    return window


@dataclass(frozen=True)
class Weighted:
    """What both kinds of layer have."""

    channels: int
    """C, the channels of its input."""
    neurons: int
    """H, the neurons of each population and so the channels of its output."""
    kernel: Pair = 1
    _: KW_ONLY
    stride: Pair = 1
    dilation: Pair = 1
    padding: Pair = 0
    learning: Learning = "backprop"
    """What a ``Trainer`` does to its weights. "pooling" fixes them at those of SbS pooling."""

    def __post_init__(self) -> None:
        if self.learning not in get_args(Learning):
            raise ValueError(f"learning is {self.learning!r}, and not one of {list(get_args(Learning))}")

    def _dynamics(self) -> dict[str, object]:
        raise NotImplementedError

    @property
    def _plain(self) -> dict[str, object]:
        window = plain_window(self.kernel, self.stride, self.dilation, self.padding)
        return {
            "channels": self.channels,
            "neurons": self.neurons,
            "window": window,
            "dynamics": self._dynamics(),
        }

    @cached_property
    def _inner(self) -> _native.SbsLayer:
        return _native.SbsLayer(self._plain)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_inner"}

    def random_weights(self, seed: int = 0, *, low: float = 1.0, high: float = 1.1) -> NDArray[np.float32]:
        """``[S, H]`` weights drawn evenly from ``low`` to ``high``, with each column then scaled to sum to 1."""
        return _native.sbs_weights(self._inner, ((low, high), seed))

    def pooling_weights(self) -> NDArray[np.float32]:
        """The weights of SbS pooling: neuron i listens evenly to channel i alone."""
        return _native.sbs_weights(self._inner, None)


@dataclass(frozen=True)
class Layer(Weighted):
    """A map of populations that share their weights, each finding its ``h`` spike by spike."""

    spikes: int = 1600
    """T, the spikes that each population draws from its patch."""
    _: KW_ONLY
    epsilon_0: float = 1.0
    """Slot t has the step size ``epsilon_0 / sqrt(t + 1)``."""
    cooldown_after: int | None = None
    """From this slot on, step sizes are divided by ``cooldown_reduction``."""
    cooldown_reduction: float = 25.0
    forgetting: float = 0.0
    """The forgetting offset. If it is not positive, nothing is forgotten."""
    whole_layer: bool = False
    """Draw the T spikes from the whole input, and give each to the populations whose patch holds it."""

    def _dynamics(self) -> dict[str, object]:
        cooldown = {"after": self.cooldown_after, "reduction": self.cooldown_reduction}
        spiking = {name: getattr(self, name) for name in ("spikes", "epsilon_0", "forgetting", "whole_layer")}
        return {"Spiking": spiking | {"cooldown": None if self.cooldown_after is None else cooldown}}


@dataclass(frozen=True)
class NnmfLayer(Weighted):
    """A layer that finds its ``h`` by rounds of non-negative matrix factorisation, without spikes."""

    rounds: int = 20
    epsilon: float = 0.0
    """The step size; 0 for the plain multiplicative rule."""

    def _dynamics(self) -> dict[str, object]:
        return {"Nnmf": {"rounds": self.rounds, "epsilon": self.epsilon}}


@dataclass(frozen=True)
class _Pooling:
    kernel: Pair = 2
    stride: Pair | None = None
    """The kernel, by default."""
    dilation: Pair = 1
    padding: Pair = 0


class AveragePooling(_Pooling):
    """The mean of each window, padding included."""


class MaxPooling(_Pooling):
    """The maximum of each window."""


@dataclass(frozen=True)
class OnOff:
    """Doubles the channels: each value's excess over one half, then each one's shortfall."""


Stage: TypeAlias = Layer | NnmfLayer | AveragePooling | MaxPooling | OnOff


def _plain_stage(stage: Stage) -> object:
    if isinstance(stage, Weighted):
        return {"Layer": [stage._plain, stage.learning.capitalize()]}
    if isinstance(stage, _Pooling):
        stride = stage.kernel if stage.stride is None else stage.stride
        kind = "MaxPooling" if isinstance(stage, MaxPooling) else "AveragePooling"
        return {kind: plain_window(stage.kernel, stride, stage.dilation, stage.padding)}
    if isinstance(stage, OnOff):
        return "OnOff"
    raise TypeError(f"{stage!r} is no stage of a network")


def _window_of(plain: dict[str, Sequence[int]]) -> dict[str, Any]:
    return {name: rows if rows == columns else (rows, columns) for name, (rows, columns) in plain.items()}


def _stage_of(plain: Any) -> Stage:
    if plain == "OnOff":
        return OnOff()
    [(kind, body)] = plain.items()
    if kind != "Layer":
        return (MaxPooling if kind == "MaxPooling" else AveragePooling)(**_window_of(body))
    layer, learning = body
    [(dynamics, fields)] = layer["dynamics"].items()
    if cooldown := fields.pop("cooldown", None):
        fields |= {"cooldown_after": cooldown["after"], "cooldown_reduction": cooldown["reduction"]}
    fields |= _window_of(layer["window"]) | {"learning": learning.lower()}
    return (NnmfLayer if dynamics == "Nnmf" else Layer)(layer["channels"], layer["neurons"], **fields)


@dataclass(frozen=True)
class Architecture:
    """A network without its weights. The values of the last stage are the scores of the classes."""

    stages: Sequence[Stage]
    crop: int = 0
    """Pixels cut from each side of an image."""

    @classmethod
    def _of(cls, plain: dict[str, Any]) -> "Architecture":
        return cls([_stage_of(stage) for stage in plain["stages"]], plain["crop"])

    @classmethod
    def mnist(cls) -> "Architecture":
        """The network of pytorch-sbs for MNIST and Fashion-MNIST."""
        return cls._of(_native.sbs_preset("mnist"))

    @classmethod
    def cifar10(cls) -> "Architecture":
        """The network of pytorch-sbs for CIFAR-10."""
        return cls._of(_native.sbs_preset("cifar10"))

    @property
    def _plain(self) -> dict[str, object]:
        return {"crop": self.crop, "stages": [_plain_stage(stage) for stage in self.stages]}

    def classes(self, image_shape: Sequence[int]) -> int:
        """Checks that the stages fit an image of ``(channels, rows, columns)``, and counts the classes."""
        return _native.sbs_classes(self._plain, image_shape)
