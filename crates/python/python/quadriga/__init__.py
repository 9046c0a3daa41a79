"""Four scientific engines for the GPU, and for the CPU where there is none.

``snn``
    Spiking neural networks with plasticity.
``sbs``
    Spike-by-Spike convolutional networks; ``sbs.torch`` has a layer for PyTorch.
``spectrometer``
    A gated radio spectrometer.
``coalescence``
    Neutral-biodiversity coalescence.

Wherever there is a ``device``, it is "auto" (a GPU if there is one and the job gains from it),
"cpu", "cuda" or "cuda:N".
Wherever there is a ``progress``, it is True for a line on standard error, or a function of the
stage's name, the amount done and the total.
"""

import importlib
import os
from typing import TYPE_CHECKING, NamedTuple

from . import _native

__all__ = ["Gpu", "coalescence", "gpus", "sbs", "set_threads", "snn", "spectrometer"]
__version__ = _native.VERSION

# An engine, and NumPy with it, is imported on first use: the command needs neither.
if TYPE_CHECKING:
    from . import coalescence, sbs, snn, spectrometer
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(f".{name}", __name__)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


class Gpu(NamedTuple):
    """A GPU that the engines can use. ``device`` is what to pass them."""

    device: str
    name: str
    memory_bytes: int


def gpus() -> list[Gpu]:
    """The usable GPUs. If there is none, ``quadriga devices`` says why."""
    return [Gpu(f"cuda:{ordinal}", name, memory) for ordinal, name, memory in _native.devices()]


def set_threads(count: int) -> None:
    """Sets the CPU threads of later calls. There is one for each core by default."""
    if not 1 <= count <= 4096:
        raise ValueError(f"count is {count}, and not from 1 to 4096")
    _native.set_threads(count)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.after_fork)
