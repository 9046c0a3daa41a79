"""What ``progress=True`` shows."""

import sys
from collections.abc import Callable
from contextlib import suppress

Progress = bool | Callable[[str, int, int], object] | None


def _show(text: str) -> None:
    # A line that nobody can read is no reason to lose the result.
    with suppress(OSError, ValueError):
        print(text, end="", file=sys.stderr, flush=True)


class Line:
    """One line on standard error, which each report overwrites."""

    def __init__(self) -> None:
        self._width = 0

    def __call__(self, stage: str, done: int, total: int) -> None:
        text = f"{stage}: {done:,} of {total:,} ({done / total:.0%})" if total else f"{stage}: {done:,}"
        self._width = max(self._width, len(text))
        _show(f"\r{text:{self._width}}")

    def clear(self) -> None:
        """Blanks the line once the job has ended."""
        if self._width:
            _show(f"\r{'':{self._width}}\r")
