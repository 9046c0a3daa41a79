"""Figures, from matplotlib if it is installed."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def panels(rows: int, columns: int, *, sharex: bool = False) -> tuple["Figure", list[Any]]:
    """A new figure and its axes, row by row."""
    try:
        from matplotlib import pyplot
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("plots need matplotlib: pip install 'quadriga[plot]'") from error
    size = (9.0 if columns == 1 else 4.6 * columns, 1.4 + 2.6 * rows)
    figure, axes = pyplot.subplots(rows, columns, figsize=size, sharex=sharex, squeeze=False, layout="constrained")
    return figure, list(axes.flat)
