"""The description of a network."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, Path, indices, to_numpy
from ._fields import Normal, OutputType, Uniform, Values, plain_distribution, plain_fields, plain_values, unitless
from ._input import Images, plain_input

T = TypeVar("T")
Semantics = Literal["corrected", "knp"]


def _as_json(value: Any) -> object:
    if isinstance(value, Uniform | Normal):
        return plain_distribution(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not hasattr(value, "tolist"):
        raise TypeError(f"a network file cannot hold a {type(value).__name__}")
    return to_numpy(value).tolist()


class _Setting(Generic[T]):
    """An attribute of the native network."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, network: "Network | None", owner: type) -> T:
        return self if network is None else network._inner.get(self._name)  # type: ignore[return-value]

    def __set__(self, network: "Network", value: T) -> None:
        network._inner.set(self._name, unitless(self._name, value))


class Network:
    """A network with its input and what to record: plain data, which says nothing about devices.

    Spikes come from *sources*: inputs, populations and handlers, which share one set of names.
    Fields take one number for all, an array with one each, a ``Uniform`` or a ``Normal``;
    ``models()`` and ``rule_fields()`` list them. Names and values are checked by ``check`` and when a
    ``Simulation`` is built.

    Args:
        seed: Fixes everything that is random.
        dt: The length of a step in ms. KNP's models and all delays count steps, and ignore it.
        steps: How many steps a run takes if it is not told.
        semantics: "knp" for the models exactly as KNP executes them, faults included.
        stop_learning_at: The step before which every projection is locked.
        name: Free text.

    Each of these is also an attribute that can be set.
    """

    __slots__ = ("_inner",)
    seed = _Setting[int]()
    dt = _Setting[float]()
    steps = _Setting[int]()
    semantics = _Setting[Semantics]()
    stop_learning_at = _Setting[int | None]()
    name = _Setting[str]()
    description = _Setting[str]()

    def __init__(
        self,
        seed: int = 0,
        *,
        dt: float = 0.1,
        steps: int = 0,
        semantics: Semantics = "corrected",
        stop_learning_at: int | None = None,
        name: str = "",
    ) -> None:
        self._inner = _native.SnnNetwork(None)
        self.seed, self.dt, self.steps, self.semantics = seed, dt, steps, semantics
        self.stop_learning_at, self.name = stop_learning_at, name

    @classmethod
    def _of(cls, inner: _native.SnnNetwork) -> "Network":
        network = cls.__new__(cls)
        network._inner = inner
        return network

    @classmethod
    def load(cls, path: Path) -> "Network":
        """Reads a network file with the files that it names, or one of KNP's SONATA folders."""
        return cls._of(_native.SnnNetwork.load(path))

    @classmethod
    def from_dict(cls, description: Mapping[str, Any]) -> "Network":
        """From what a network file holds. Arrays may stand for lists, and ``Uniform`` and ``Normal`` for theirs."""
        text = json.dumps(dict(description), default=_as_json)
        return cls._of(_native.SnnNetwork.from_json(text))

    def to_dict(self) -> dict[str, Any]:
        """What its network file holds."""
        return dict(json.loads(self._inner.to_json()))

    def save(self, path: Path) -> None:
        """Writes its network file, which is JSON."""
        self._inner.save(path)

    def save_sonata(self, folder: Path, *, lossy: bool = False) -> list[str]:
        """Writes a SONATA folder. What that cannot hold is an error, or with ``lossy`` is left out and returned."""
        return self._inner.save_sonata(folder, lossy)

    def check(self) -> None:
        """Raises a ``ValueError`` that names the first fault, if there is one."""
        self._inner.check()

    def add_input(
        self,
        name: str,
        size: int,
        spikes: Iterable[Array] = (),
        *,
        images: Images | None = None,
        start: int = 0,
    ) -> None:
        """Adds ``size`` channels of spikes from outside, which begin at step ``start``.

        ``spikes`` has a list of indices for each step, or is a table of steps by channels: booleans or, for
        three channels or more, zeros and ones.
        """
        self._inner.add_input(*plain_input(name, size, spikes, images, start))

    def add_population(self, name: str, model: str, size: int, **fields: Values) -> None:
        """Adds ``size`` neurons of a model. Keywords set its parameters and initial state."""
        self._inner.add_population({"name": name, "model": model, "size": size}, plain_fields(fields))

    def add_handler(
        self,
        name: str,
        kind: Literal["k_wta", "k_wta_per_group", "group_wta", "union"],
        sources: str | Sequence[str],
        *,
        k: int = 1,
        borders: Array = (),
    ) -> None:
        """Adds a source whose spikes in one step are a choice of its ``sources``' in the step before.

        "k_wta" keeps ``k`` at random, "k_wta_per_group" ``k`` of each group, "group_wta" all of the ``k``
        busiest groups, and "union" every index sent. Each of ``borders`` starts a group.
        """
        groups = {"borders": indices("borders", borders).tolist()} if len(borders) or kind != "k_wta" else {}
        names = [sources] if isinstance(sources, str) else list(sources)
        handler = {
            "name": name,
            "kind": kind if kind == "union" else {kind: {"k": k, **groups}},
            "sources": names,
        }
        self._inner.add_handler(handler)

    def add_drive(
        self,
        target: str,
        weight: Values,
        *,
        rate: Values | None = None,
        output_type: int = OutputType.EXCITATORY,
    ) -> None:
        """Gives each neuron of ``target`` its own Poisson input of ``rate`` Hz, or else an impact in every step."""
        rates = None if rate is None else plain_values("rate", rate)
        self._inner.add_drive(target, rates, plain_values("weight", weight), output_type)

    def connect(
        self,
        pre: str,
        post: str,
        pattern: Literal["all_to_all", "all_but_self", "one_to_one", "aligned"] | None = None,
        *,
        probability: float | None = None,
        in_degree: int | None = None,
        out_degree: int | None = None,
        total: int | None = None,
        pairs: tuple[Array, Array] | None = None,
        rule: Literal["static", "additive", "resource", "trace"] = "static",
        locked: bool | None = None,
        stdp_sources: Mapping[str, Literal["stdp_only", "stdp_and_spike"]] | None = None,
        name: str = "",
        **fields: Values,
    ) -> str:
        """Adds a projection from a source to a population, and returns its name.

        At most one of ``pattern`` to ``pairs`` says which synapses it has; without any it is all to all.

        Args:
            pre: The source.
            post: The population.
            pattern: A regular pattern. "aligned" joins each neuron of the smaller side to a block of the larger.
            probability: That of each pair.
            in_degree: Random sources for each target.
            out_degree: Random targets for each source.
            total: Random pairs.
            pairs: Each synapse's index in ``pre``, and each one's index in ``post``.
            rule: How the weights change.
            locked: Whether learning is off. By default it is on if there is a rule.
            stdp_sources: What an additive projection learns from.
            name: ``PRE_to_POST`` by default, with a number after that if it is taken.
            **fields: Those of the synapses, such as ``weight``, ``delay`` in steps and ``output_type``.
        """
        fixed = {"probability": probability, "in_degree": in_degree, "out_degree": out_degree, "total": total}
        chosen: list[object] = [{f"fixed_{key}": value} for key, value in fixed.items() if value is not None]
        chosen += [connector for connector in (pattern, None if pairs is None else "list") if connector]
        if len(chosen) > 1:
            raise TypeError("give only one of pattern, probability, in_degree, out_degree, total and pairs")
        if pairs is not None and (len(pairs) != 2 or hasattr(pairs, "columns")):
            raise ValueError("pairs must be two arrays: the indices in pre, and those in post")
        plain = {
            "name": name,
            "pre": pre,
            "post": post,
            "connector": chosen[0] if chosen else "all_to_all",
            "rule": rule,
            "locked": rule == "static" if locked is None else locked,
            "stdp_sources": dict(stdp_sources or {}),
        }
        listed = None if pairs is None else [indices(f"pairs[{side}]", pairs[side]) for side in (0, 1)]
        return self._inner.connect(plain, listed, plain_fields(fields))

    def record_spikes(self, *names: str) -> None:
        """Keeps the spikes of these populations and handlers alone. All are still counted."""
        self._inner.record_spikes(names)

    def record_state(self, population: str, field: str, *, neurons: Array | None = None, every: int = 1) -> None:
        """Samples a state field of some neurons, or of all, at the end of steps 0, ``every`` and so on."""
        chosen = None if neurons is None else indices("neurons", neurons).tolist()
        self._inner.record_state({"population": population, "field": field, "neurons": chosen, "every": every})

    def set_neurons(self, population: str, **fields: Values) -> None:
        """Sets fields of a population."""
        self._inner.set_neurons(population, plain_fields(fields))

    def set_synapses(self, projection: str, **fields: Values) -> None:
        """Sets fields of a projection."""
        self._inner.set_synapses(projection, plain_fields(fields))

    def neurons(self, population: str, field: str) -> NDArray[Any]:
        """A field's value for each neuron, with defaults and draws filled in."""
        return self._inner.neuron_values(population, field)

    def synapses(self, projection: str, field: str = "weight") -> NDArray[Any]:
        """A field's value for each synapse, in the order of ``pairs``."""
        return self._inner.synapse_values(projection, field)

    def pairs(self, projection: str) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """Each synapse's index in its source, and each one's index in its target."""
        return self._inner.pairs(projection)

    @property
    def inputs(self) -> dict[str, int]:
        """The size of each input."""
        return dict(self._inner.inputs())

    @property
    def populations(self) -> dict[str, int]:
        """The size of each population."""
        return dict(self._inner.populations())

    @property
    def projections(self) -> dict[str, tuple[str, str]]:
        """The source and the target of each projection."""
        return dict(self._inner.projections())

    def __copy__(self) -> "Network":
        return self._of(self._inner.copy())

    def __deepcopy__(self, _: object) -> "Network":
        return self.__copy__()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and self._inner == other._inner

    def __repr__(self) -> str:
        return f"<Network: populations {self.populations}, {len(self.projections)} projections, seed {self.seed}>"
