"""Standard networks."""

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, host, indices
from ._network import Network, Semantics
from ._recording import Recording


def _named(name: str, seed: int, neurons: int = 0) -> Network:
    return Network._of(_native.SnnNetwork.benchmark(name, seed, neurons))


def cuba(seed: int = 0) -> Network:
    """The current-based network of Brette et al. (2007). It fires at 5 to 6 Hz."""
    return _named("cuba", seed)


def coba(seed: int = 0) -> Network:
    """The conductance-based network of Vogels and Abbott. It fires at about 17 Hz."""
    return _named("coba", seed)


def brunel(seed: int = 0, *, stdp: bool = False) -> Network:
    """Brunel's (2000) balanced network, which fires at about 32 Hz; with ``stdp``, ``E_to_E`` learns."""
    return _named("brunel_stdp" if stdp else "brunel", seed)


def balanced(neurons: int, seed: int = 0) -> Network:
    """A Brunel-like network of any size, with 2000 synapses a neuron. It fires at about 5 Hz."""
    return _named("balanced", seed, neurons)


def microcircuit(seed: int = 0) -> Network:
    """The microcircuit of Potjans and Diesmann (2014): 77,169 neurons and 299 million synapses."""
    return _named("microcircuit", seed)


def mnist(images: Array, labels: Array, *, semantics: Semantics = "corrected", seed: int = 0) -> Network:
    """KNP's digit classifier, for images of 28 by 28 pixels from 0 to 255.

    A run learns from as many of the images as there are ``labels``, and is then tested on the rest.
    """
    pixels, classes = host("images", images, "float32"), indices("labels", labels, "uint8").tobytes()
    return Network._of(_native.SnnNetwork.mnist(pixels, classes, semantics, seed))


def mnist_accuracy(recording: Recording, first: int, labels: Array) -> float:
    """The fraction of right answers of ``mnist`` to the images from number ``first`` on."""
    return recording._inner.mnist_accuracy(first, indices("labels", labels, "uint8").tobytes())


def generated_digits(count: int, seed: int = 0) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """Images of strokes in ten classes that ``mnist`` can learn, and their labels."""
    pixels, labels = _native.snn_generated_digits(count, seed)
    return pixels.reshape(count, 28, 28), labels
