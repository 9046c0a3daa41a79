"""Data in memory as the bytes of a stream."""

import math

import numpy as np

from .._arrays import Array, Space, host, to_numpy
from ._config import Config


def as_array(data: Array) -> Array:
    """Bytes, buffers and lists as an array. One of any library stays as it is."""
    if isinstance(data, bytes | bytearray):
        return np.frombuffer(data, np.uint8)
    return data if hasattr(data, "dtype") else to_numpy(data)


def is_complex(data: Array) -> bool:
    return getattr(data.dtype, "kind", "") == "c" or getattr(data.dtype, "is_complex", False)


def long_axes(data: Array) -> list[int]:
    """The shape without its ones, which do not affect the order of the samples."""
    return [side for side in data.shape if side != 1]


def check_samples(data: Array, config: Config) -> None:
    """Refuses an array whose bytes would be misread."""
    if not isinstance(config.layout, str):
        if data.dtype.itemsize != 1:
            raise TypeError(f"blocks of heaps must be bytes, not {data.dtype}")
        return
    has_pairs = config.layout.lower() == "complex"
    if is_complex(data) and not has_pairs:
        raise ValueError("the data are complex, but the layout is not")
    if data.ndim < 2 or len(shape := long_axes(data)) < 2 or 0 in shape:
        return
    # The last axes may hold one instant, and any before them must part the stream between frames.
    instant = config.polarisations * (2 if has_pairs and not is_complex(data) else 1)
    for axes in (1, 2):
        rest = shape[:-axes]
        if math.prod(shape[-axes:]) == instant and (len(rest) < 2 or rest[-1] % config.fft_length == 0):
            return
    if config.polarisations == shape[0] == 2:
        raise ValueError(f"the data have the shape {tuple(data.shape)}, but polarisations must be their last axis")
    if shape[-1] % (instant * config.fft_length):
        raise ValueError(
            f"the data have the shape {tuple(data.shape)}, which is neither samples by polarisations "
            f"({config.polarisations}) nor rows of whole frames: choose one stream, or flatten them if they are one"
        )


def lend_bytes(space: Space, data: Array) -> object:
    """The bytes of a stream. Elements of one byte are taken as they are, and any others as 8-bit samples."""
    if space.is_on_gpu:
        if space.dtype(data) != "uint8":
            data = space.library.stack((data.real, data.imag), -1) if is_complex(data) else data
            data = space.typed("data", data, "int8").view(space.library.uint8)
        return space.lend("data", data, "uint8")
    array = to_numpy(data)
    if array.dtype.kind == "c":
        array = array[..., None].view(array.real.dtype)
    return host("data", array, "uint8" if array.dtype == np.uint8 else "int8").view(np.uint8)
