"""Neutral-biodiversity coalescence.

A ``Model`` is a landscape with a sample, whose lineages a run traces back until each has speciated or
coalesced. A seed gives the same species on every device. ``run`` takes rustcoalescence's configurations.

>>> outcome = Model(NonSpatial(area=(10, 10), deme=100)).run(0.01, seed=7)
>>> len(outcome.species), 400 < outcome.richness < 530
(10000, True)
"""

from ._community import Community, DistanceDecay, Diversity, Frame, SpeciesArea
from ._maps import Raster, Transform
from ._model import Model, Protracted
from ._outcome import Events, Lineages, Outcome, Runs, Timeline
from ._scenarios import (
    AlmostInfinite,
    Circle,
    Clark2Dt,
    DensityMap,
    FatTail,
    Kernel,
    NonSpatial,
    Normal,
    NormUniform,
    Rectangle,
    Scenario,
    SpatiallyExplicit,
    SpatiallyImplicit,
    WrappingNoise,
)
from ._study import Merged, Report, merge, replay, run

__all__ = [
    "AlmostInfinite",
    "Circle",
    "Clark2Dt",
    "Community",
    "DensityMap",
    "DistanceDecay",
    "Diversity",
    "Events",
    "FatTail",
    "Frame",
    "Kernel",
    "Lineages",
    "Merged",
    "Model",
    "NonSpatial",
    "NormUniform",
    "Normal",
    "Outcome",
    "Protracted",
    "Raster",
    "Rectangle",
    "Report",
    "Runs",
    "Scenario",
    "SpatiallyExplicit",
    "SpatiallyImplicit",
    "SpeciesArea",
    "Timeline",
    "Transform",
    "WrappingNoise",
    "merge",
    "replay",
    "run",
]
