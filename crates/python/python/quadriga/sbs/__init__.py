"""Spike-by-Spike convolutional networks: inference, training and single operations.

``Network``, ``Classifier`` and ``Trainer`` run whole networks. ``update``, ``forward`` and ``backward``
work on arrays of NumPy, PyTorch or CuPy, and ``quadriga.sbs.torch`` has a layer for PyTorch models.

>>> update([[0.9, 0.1], [0.1, 0.9]], spikes=[[[[0]]]], eps_t=[1.0]).ravel().round(3)
array([0.7, 0.3], dtype=float32)
"""

from ._data import Dataset, read_images, read_labels
from ._layers import Architecture, AveragePooling, Layer, MaxPooling, NnmfLayer, OnOff, Stage
from ._network import Classifier, Network, Predictions
from ._operations import State, advance, backward, draw_spikes, forward, spikes_from_uniforms, unfold, update
from ._settings import Augmentation, Config, Plateau, Settings
from ._training import Epoch, History, Trainer

__all__ = [
    "Architecture",
    "Augmentation",
    "AveragePooling",
    "Classifier",
    "Config",
    "Dataset",
    "Epoch",
    "History",
    "Layer",
    "MaxPooling",
    "Network",
    "NnmfLayer",
    "OnOff",
    "Plateau",
    "Predictions",
    "Settings",
    "Stage",
    "State",
    "Trainer",
    "advance",
    "backward",
    "draw_spikes",
    "forward",
    "read_images",
    "read_labels",
    "spikes_from_uniforms",
    "unfold",
    "update",
]
