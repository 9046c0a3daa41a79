"""rustcoalescence's configurations, with their reporters, logs and parts."""

import os
import pathlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, Path, reals
from .._progress import Progress
from ._community import Community, Frame
from ._model import Model
from ._outcome import Runs, Timeline
from ._recipe import config_recipe, locate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report(Runs):
    """The runs of a configuration, and what its reporters found."""

    def __init__(self, model: Model, found: dict[str, Any]) -> None:
        super().__init__(model, found["rows"])
        self.counts: dict[str, int] | None = found["counts"]
        """What the ``Counter`` reporter counted."""
        self.timeline: Timeline | None = found["timeline"] and Timeline(*found["timeline"])
        self.resume_file: pathlib.Path | None = found["resume_file"]
        """The configuration that goes on from a pause."""
        self.part_file: pathlib.Path | None = found["part_file"]
        """Where an isolated part was saved, for ``merge``."""
        self.notes: list[str] = found["notes"]
        """What the command would have printed."""

    def plot(self) -> "Figure":
        """A single run's community, or else the runs' richness."""
        return self[0].plot() if len(self) == 1 and self[0].species is not None else super().plot()


def run(
    config: Path,
    *,
    seed: int | None = None,
    replicates: int = 1,
    speciation: float | Array = (),
    sigma: float | Array = (),
    species: bool = True,
    timeline: bool = False,
    resume_file: Path | None = None,
    part_file: Path | None = None,
    device: str = "auto",
    progress: Progress = False,
) -> Report:
    """Runs a RON file, or its text, as ``quadriga coalescence run`` does.

    Args:
        config: Paths in a file start from its folder, and those in text from the current one.
        seed: Replaces the configuration's ``rng``.
        replicates: Runs at each point of the sweep. Run i has the seed ``seed + i``.
        speciation: Rates to sweep over.
        sigma: Widths of the kernel to sweep over, within each rate.
        species: Whether each individual's species comes back.
        timeline: Whether a single run's lineages through time come back.
        resume_file: The configuration that Ctrl-C writes to resume with; by default ``CONFIG.resume.ron``,
            with a number if that is taken. The traceback names it.
        part_file: Where an isolated part is saved; ``CONFIG.RANK-of-SIZE.part`` by default.
        device: "auto", "cpu", "cuda" or "cuda:N".
        progress: True, or a function of the stage, the amount done and the total.
    """
    path, text = locate(config)
    recipe = config_recipe(path, text)
    asked = {
        "seed": seed,
        "replicates": replicates,
        "speciation": reals("speciation", speciation),
        "sigma": reals("sigma", sigma),
        "species": species,
        "timeline": timeline,
        "resume_file": resume_file,
        "part_file": part_file,
    }
    found = _native.coalescence_study(path, text, asked, device, progress)
    return Report(Model._of(found["model"], recipe), found)


@dataclass(frozen=True, eq=False, repr=False)
class Merged:
    """Parts or logs, joined. The arrays have a row for each individual, unless the logs lack dispersals."""

    richness: int
    references: NDArray[np.uint64] | None
    slots: NDArray[np.uint32] | None
    species: NDArray[np.uint32] | None
    frame: Frame | None
    counts: dict[str, int] | None
    notes: list[str]

    @classmethod
    def _of(cls, found: dict[str, Any]) -> "Merged":
        found["frame"] = found["frame"] and Frame._of(found["frame"])
        return cls(**found)

    def community(self) -> Community:
        """Who lives where, for the patterns in that."""
        if self.species is None:
            raise ValueError("the logs lack dispersals, and so do not say who is of which species")
        return Community(self.slots, self.species, self.frame)

    def plot(self) -> "Figure":
        """The map of species, their abundances, and the species-area curve."""
        return self.community().plot()

    def __repr__(self) -> str:
        among = "" if self.species is None else f" among {len(self.species):,} individuals"
        return f"<Merged: {self.richness:,} species{among}>"


def replay(config: Path, *, progress: Progress = False) -> Merged:
    """Reports on event logs, ours or rustcoalescence's, by a replay configuration or its text."""
    return Merged._of(_native.coalescence_replay(*locate(config), progress))


def merge(parts: Iterable[Path], *, reporters: str = "[]", progress: Progress = False) -> Merged:
    """Joins all isolated parts of a run, given as their files. ``reporters`` is RON."""
    paths = [parts] if isinstance(parts, str | os.PathLike) else list(parts)
    return Merged._of(_native.coalescence_merge(paths, reporters, progress))
