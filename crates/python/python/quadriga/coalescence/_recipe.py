"""The native calls that made a model. A pickle holds them, since they are smaller than its tables."""

import os
from typing import Any, TypeAlias

from .. import _native
from .._arrays import Path

Recipe: TypeAlias = list[tuple[str, tuple[Any, ...]]]

_LONGEST_KEPT_TEXT = 1 << 24


def locate(config: Path) -> tuple[str, str | None]:
    """A file's path; or for RON text, the folder that its paths start from and the text."""
    if isinstance(config, str) and "(" in config and ":" in config and not os.path.exists(config):
        return os.getcwd(), config
    return os.path.abspath(config), None


def config_recipe(path: str, text: str | None) -> Recipe:
    """It has the text of a file, which a sweep may well write again. A pipe can be read only once."""
    if text is None and os.path.isfile(path) and os.path.getsize(path) <= _LONGEST_KEPT_TEXT:
        path, text = os.path.dirname(path), _native.coalescence_text(path)
    return [("from_config", (path, text))]


def follow(recipe: Recipe) -> _native.CoalescenceModel:
    """Builds the model."""
    (first, arguments), *rest = recipe
    make: Any = _native.CoalescenceModel if first == "new" else getattr(_native.CoalescenceModel, first)
    model: _native.CoalescenceModel = make(*arguments)
    for method, arguments in rest:
        model = getattr(model, method)(*arguments)
    return model
