"""What ``progress=True`` shows."""

import sys
from collections.abc import Callable

Progress = bool | Callable[[str, int, int], object] | None


class Line:
    """One line on standard error, which each report overwrites."""

    def __init__(self) -> None:
        self._width = 0

    def __call__(self, stage: str, done: int, total: int) -> None:
        text = f"{stage}: {done:,} of {total:,} ({done / total:.0%})" if total else f"{stage}: {done:,}"
        self._width = max(self._width, len(text))
        print(f"\r{text:{self._width}}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        """Blanks the line once the job has ended."""
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
