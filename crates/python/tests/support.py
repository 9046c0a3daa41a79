import json
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pytest

from quadriga.spectrometer import Ring

CRATES = Path(__file__).parents[2]
T = TypeVar("T")


def repickled(value: T) -> T:
    return pickle.loads(pickle.dumps(value))


def command(*arguments: object) -> Any:
    """The JSON that the package's own command prints."""
    line = [sys.executable, "-m", "quadriga", "--json", "--device", "cpu", *map(str, arguments)]
    return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE, timeout=300).stdout)


def in_python(code: str, *arguments: str) -> str:
    """What a fresh interpreter prints."""
    line = [sys.executable, "-c", code, *arguments]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout


@contextmanager
def private_ring(block_bytes: int = 4096) -> Iterator[Ring]:
    if sys.platform != "linux":
        pytest.skip("rings need Linux")
    ring = Ring.create(f"{0x70000000 + 16 * os.getpid():x}", block_bytes=block_bytes)
    try:
        yield ring
    finally:
        ring.destroy()


def disguises(array: np.ndarray) -> list[Any]:
    """The same values in other layouts and types."""
    spaced = np.repeat(array, 2, axis=-1)[..., ::2]
    backwards = np.flip(np.flip(array).copy())
    unaligned = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    swapped = array.astype(array.dtype.newbyteorder())
    return [np.asfortranarray(array), spaced, backwards, unaligned, swapped, array.astype(np.float64), array.tolist()]


def has_data(figure: Any) -> bool:
    figure.canvas.draw()
    return all(axes.has_data() for axes in figure.axes)
