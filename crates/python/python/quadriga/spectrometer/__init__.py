"""A gated radio spectrometer: power or Stokes spectra of digitised voltages, with a noise diode off and on.

``run`` takes a whole stream from files, memory or a psrdada ``Ring``. A ``Spectrometer`` is fed block by
block, also with arrays that are on a GPU. ``Simulation`` stands in for a digitiser.

>>> digitiser = Simulation(diode_power=0.2, tones=())
>>> spectra = run(digitiser.block(0), 1024, 512, header=digitiser.header)
>>> spectra.records.spectra.shape
(8, 1, 2, 513)
>>> round(spectra.system_temperature(5.0)[0])
25
"""

from ._config import Config, Header, Heaps
from ._results import Records, Spectra, Totals
from ._ring import ReaderStatus, Ring, RingStatus
from ._run import run
from ._simulation import Simulation
from ._stream import Spectrometer

__all__ = [
    "Config",
    "Header",
    "Heaps",
    "ReaderStatus",
    "Records",
    "Ring",
    "RingStatus",
    "Simulation",
    "Spectra",
    "Spectrometer",
    "Totals",
    "run",
]
