"""Single operations on arrays of NumPy, PyTorch or CuPy.

If an array is on a GPU the call runs there, reads it in place, and returns arrays of its library on that
GPU. Otherwise it runs on ``device`` and returns host arrays. B counts images, S input neurons, H neurons,
T spikes, and X and Y the rows and columns of populations.
"""

from typing import Literal, NamedTuple

from .. import _native
from .._arrays import Array, indices, space_of
from ._layers import Layer, NnmfLayer, Pair, plain_window

Negative = Literal["skip", "end"]
_SPIKE_TYPES = ("int64", "int32", "uint16", "uint8")


class State(NamedTuple):
    """Where ``advance`` has got to."""

    h: Array
    """``[B, H, X, Y]``."""
    scale: Array
    """``[B, X, Y]``: each population's running scale, negated once its train has ended."""


def _update(
    weights: Array,
    spikes: Array,
    eps_t: Array,
    eps_xy: Array,
    h_init: Array,
    state: State | None,
    options: tuple[float, Negative, bool],
    device: str,
) -> tuple[Array, Array]:
    space = space_of(device, spikes, weights, eps_t, eps_xy, h_init, *(state or ()))
    given = space.dtype(spikes)
    return _native.sbs_update(
        space,
        space.lend("weights", weights, "float32"),
        space.lend("spikes", spikes, given if given in _SPIKE_TYPES else "int64"),
        space.lend("eps_t", eps_t, "float32"),
        None if eps_xy is None else space.lend("eps_xy", eps_xy, "float32"),
        None if h_init is None else space.lend("h_init", h_init, "float32"),
        None if state is None else space.copy("h", state.h),
        None if state is None else space.copy("scale", state.scale),
        options,
    )


def update(
    weights: Array,
    spikes: Array,
    eps_t: Array,
    *,
    eps_xy: Array | None = None,
    h_init: Array | None = None,
    forgetting: float = 0.0,
    negative: Negative = "skip",
    device: str = "auto",
) -> Array:
    """Takes every population through its spikes, and returns ``h`` as ``[B, H, X, Y]``.

    Args:
        weights: ``[S, H]``.
        spikes: ``[B, T, X, Y]``, each below S. int64, int32, uint16 and uint8 are read in place.
        eps_t: The step size of each slot, ``[T]`` or longer.
        eps_xy: A factor of the step size, ``[S, X, Y]``.
        h_init: Where every population starts, ``[H]``; 1/H by default.
        forgetting: The forgetting offset. If it is not positive, nothing is forgotten.
        negative: Whether a negative spike is an empty slot or the end of its train.
        device: Where to run, if no array is on a GPU.
    """
    return _update(weights, spikes, eps_t, eps_xy, h_init, None, (forgetting, negative, False), device)[0]


def advance(
    state: State | None,
    weights: Array,
    spikes: Array,
    eps_t: Array,
    *,
    eps_xy: Array | None = None,
    h_init: Array | None = None,
    forgetting: float = 0.0,
    negative: Negative = "skip",
    device: str = "auto",
) -> State:
    """As ``update``, for trains that come in pieces: goes on from ``state``, or from ``h_init`` if that is None."""
    return State(*_update(weights, spikes, eps_t, eps_xy, h_init, state, (forgetting, negative, True), device))


def forward(
    layer: Layer | NnmfLayer,
    input: Array,
    weights: Array,
    *,
    seed: int = 0,
    epoch: int = 0,
    number: int = 0,
    first_image: int = 0,
    device: str = "auto",
) -> Array:
    """Runs a layer on a ``[B, C, rows, columns]`` input with ``[S, H]`` weights, and returns ``h``.

    Spikes are drawn where they are used and never stored. They depend on ``seed``, ``epoch``, the layer's
    ``number`` and each image's index, which counts from ``first_image``, and not on the batch.
    """
    space = space_of(device, input, weights)
    lent = space.lend("input", input, "float32"), space.lend("weights", weights, "float32")
    return _native.sbs_forward(space, layer._inner, *lent, (seed, epoch, number, first_image))


def backward(
    layer: Layer | NnmfLayer,
    input: Array,
    weights: Array,
    h: Array,
    grad_h: Array,
    *,
    labels: Array | None = None,
    wanted: tuple[bool, bool] = (True, True),
    device: str = "auto",
) -> tuple[Array, Array]:
    """The gradients of the input and of the weights, or None for one that is not ``wanted``.

    That of the weights is the sum over all populations of the batch. If the layer's ``learning`` is "local"
    it follows the error with which ``h`` reconstructs the input, and one-hot ``labels`` may stand in for ``h``.
    """
    space = space_of(device, input, weights, h, grad_h)
    named = ("input", input), ("weights", weights), ("h", h), ("grad_h", grad_h)
    lent = [space.lend(name, array, "float32") for name, array in named]
    classes = None if labels is None else indices("labels", labels)
    of_input, of_weights = _native.sbs_backward(space, layer._inner, lent, layer.learning == "local", classes, wanted)
    return of_input, of_weights


def draw_spikes(
    layer: Layer,
    input: Array,
    *,
    seed: int = 0,
    epoch: int = 0,
    number: int = 0,
    first_image: int = 0,
    device: str = "auto",
) -> Array:
    """The spikes that ``forward`` uses, as int32 ``[B, T, X, Y]``. Trains with fewer than T end in -1."""
    space = space_of(device, input)
    lent = space.lend("input", input, "float32")
    return _native.sbs_draw_spikes(space, layer._inner, lent, (seed, epoch, number, first_image))


def unfold(
    input: Array,
    kernel: Pair,
    *,
    stride: Pair = 1,
    dilation: Pair = 1,
    padding: Pair = 0,
    device: str = "auto",
) -> Array:
    """Each population's patch of a ``[B, C, rows, columns]`` input, as ``[B, S, X, Y]``."""
    space, window = space_of(device, input), plain_window(kernel, stride, dilation, padding)
    return _native.sbs_unfold(space, window, space.lend("input", input, "float32"))


def spikes_from_uniforms(patches: Array, uniform: Array, *, device: str = "auto") -> Array:
    """Turns ``[B, T, X, Y]`` random numbers in [0, 1) into int64 spikes, exactly as pytorch-sbs does."""
    space = space_of(device, patches, uniform)
    lent = space.lend("patches", patches, "float32"), space.lend("uniform", uniform, "float32")
    return _native.sbs_spikes_from_uniforms(space, *lent)
