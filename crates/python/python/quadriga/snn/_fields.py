"""The fields of neurons and synapses, and the ways to give them values."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .. import _native
from .._arrays import Array, host, indices, to_numpy

T = TypeVar("T")


class OutputType(IntEnum):
    """What a synapse's impact does: the values of its ``output_type``."""

    EXCITATORY = 0
    INHIBITORY_CURRENT = 1
    INHIBITORY_CONDUCTANCE = 2
    DOPAMINE = 3
    BLOCKING = 4


@dataclass(frozen=True)
class Uniform:
    """One draw each from ``min`` to ``max``. For a whole-number field both ends are included."""

    min: float
    max: float


@dataclass(frozen=True)
class Normal:
    """One normal draw each, redrawn while under ``min`` or over ``max``."""

    mean: float
    sd: float
    min: float | None = None
    max: float | None = None


Values: TypeAlias = Array
"""One number for all, an array with one each, a ``Uniform`` or a ``Normal``."""

_WIDEST = {"b": "bool", "i": "int64", "u": "uint64"}


def unitless(name: str, value: T) -> T:
    """Refuses a quantity of Astropy, Pint or Brian. Its unit would be dropped, and 20 mV could become 0.02."""
    if type(value) is not np.ndarray and any(hasattr(value, mark) for mark in ("unit", "units", "dimensions")):
        raise TypeError(f"{name} has a unit: give plain numbers, in the unit that the manual states")
    return value


def plain_distribution(values: Uniform | Normal) -> dict[str, object]:
    fields = {name: unitless(name, value) for name, value in vars(values).items()}
    return {"uniform" if isinstance(values, Uniform) else "normal": fields}


def plain_values(name: str, values: Values) -> object:
    """The values of a field as the native module takes them."""
    if isinstance(values, int | float):
        return values
    if isinstance(values, Uniform | Normal):
        return plain_distribution(values)
    if name.endswith("_spike_times"):
        return [indices(name, steps).tolist() for steps in values]
    array = to_numpy(unitless(name, values))
    if array.ndim > 1:
        raise ValueError(f"{name} has the shape {array.shape}: give one value, or a flat array with one each")
    array = host(name, array, "float32" if array.dtype == np.float32 else _WIDEST.get(array.dtype.kind, "float64"))
    return array if array.ndim else array.item()


def plain_fields(fields: dict[str, Values]) -> dict[str, object]:
    return {name: plain_values(name, values) for name, values in fields.items()}


class Field(NamedTuple):
    """A field of a neuron or a synapse. ``is_state`` says whether running the network can change it."""

    dtype: np.dtype[Any]
    default: float
    is_state: bool


_KINDS = {"I": "int", "U": "uint", "F": "float"}


def _fields(rows: list[tuple[str, str, float, bool]]) -> dict[str, Field]:
    return {
        name: Field(np.dtype("bool" if kind == "Bool" else _KINDS[kind[0]] + kind[1:]), default, is_state)
        for name, kind, default, is_state in rows
    }


def models() -> dict[str, dict[str, Field]]:
    """Every neuron model, with its fields by name."""
    return {name: _fields(rows) for name, rows in _native.snn_models()}


def rule_fields(rule: str = "static") -> dict[str, Field]:
    """The fields of a synapse under the rule "static", "additive", "resource" or "trace"."""
    return _fields(_native.snn_rule_fields(rule))
