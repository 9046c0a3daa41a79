"""Images and their labels."""

import os
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, Path, host, indices

Split = Literal["train", "test"]


def read_images(path: Path) -> NDArray[np.float32]:
    """Reads IDX or ``.npy``, gzipped or not, as ``[N, channels, rows, columns]`` with values from 0 to 1."""
    return _native.sbs_read_images(path)


def read_labels(path: Path) -> NDArray[np.uint32]:
    """Reads classes from IDX or ``.npy``, gzipped or not."""
    return _native.sbs_read_labels(path)


def images_of(images: Array | Path) -> Array:
    return read_images(images) if isinstance(images, str | os.PathLike) else images


def labels_of(labels: Array | Path) -> NDArray[np.uint32]:
    return read_labels(labels) if isinstance(labels, str | os.PathLike) else indices("labels", labels)


class Dataset(NamedTuple):
    """Images with a class each. Any pair of arrays or paths will do in its place.

    Images are ``[N, rows, columns]``, or have channels as their second or last axis, whichever is shorter.
    If any value is above 1, all are divided by the greatest, or by 255 if they are whole numbers up to that.
    """

    images: Array
    labels: Array

    @classmethod
    def read(cls, folder: Path, split: Split = "train") -> "Dataset":
        """Reads a split from a folder of pytorch-sbs's ``.npy`` files, or of MNIST's IDX files."""
        images, labels = _native.sbs_find_split(folder, split)
        return cls(read_images(images), read_labels(labels))

    @classmethod
    def patterns(cls, count: int, *, side: int = 12, classes: int = 6, seed: int = 0) -> "Dataset":
        """Generated grey images, in which each class is a figure of three strokes."""
        return cls(*_native.sbs_patterns(count, side, classes, seed))

    def write(self, folder: Path, split: Split = "train") -> None:
        """Writes it into a folder as pytorch-sbs reads it."""
        _native.sbs_write_split(folder, split, plain_dataset(self))

    def __repr__(self) -> str:
        return f"<Dataset: images of shape {tuple(np.shape(self.images))}>"


def plain_dataset(data: tuple[Array, Array]) -> tuple[NDArray[np.float32], NDArray[np.uint32]]:
    images, labels = data
    return host("images", images_of(images), "float32"), labels_of(labels)
