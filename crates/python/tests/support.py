import json
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

CRATES = Path(__file__).parents[2]
T = TypeVar("T")


def repickled(value: T) -> T:
    return pickle.loads(pickle.dumps(value))


def command(*arguments: object) -> Any:
    """The JSON that the package's own command prints."""
    line = [sys.executable, "-m", "quadriga", "--json", "--device", "cpu", *map(str, arguments)]
    return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE, timeout=120).stdout)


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
