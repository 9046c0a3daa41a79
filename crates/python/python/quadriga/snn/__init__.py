"""Spiking neural networks with plasticity.

Describe a ``Network``, build a ``Simulation`` of it, run that and read its ``Recording``. A seed gives
the same spikes and weights on every device.

>>> network = Network(seed=1)
>>> network.add_population("cortex", "lif_delta", 500)
>>> network.add_drive("cortex", weight=0.1, rate=12_000)
>>> network.connect("cortex", "cortex", in_degree=50, weight=-0.2, delay=15)
'cortex_to_cortex'
>>> 10 < run(network, 2000)["cortex"].rate < 30
True
"""

from . import benchmarks
from ._fields import Field, Normal, OutputType, Uniform, models, rule_fields
from ._input import Images, parse_spikes
from ._network import Network
from ._recording import Recording, Spikes, Trace
from ._simulation import Layout, Simulation, run

__all__ = [
    "Field",
    "Images",
    "Layout",
    "Network",
    "Normal",
    "OutputType",
    "Recording",
    "Simulation",
    "Spikes",
    "Trace",
    "Uniform",
    "benchmarks",
    "models",
    "parse_spikes",
    "rule_fields",
    "run",
]
