"""A bar on stderr for long work, in a terminal or a notebook."""

import contextlib
import os
import sys
import time

_DELAY_SECONDS = 0.5
_REDRAW_SECONDS = 0.2
_WIDTH = 24

_choice: bool | None = None


class show_progress:
    """Turns the bars on or off: from now on, or as a context manager until its end.

    With `None` they show in a terminal or a notebook, on the first rank, unless `TENSOR_LOADER_PROGRESS` is 0
    or 1.
    """

    def __init__(self, shows: bool | None) -> None:
        global _choice
        self._before, _choice = _choice, shows

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        show_progress(self._before)


def _is_wanted() -> bool:
    if _choice is not None:
        return _choice
    if variable := os.environ.get("TENSOR_LOADER_PROGRESS"):
        return variable.lower() not in ("0", "false", "no", "off")
    is_watched = type(sys.stderr).__module__.startswith("ipykernel") or sys.stderr.isatty()
    return is_watched and os.environ.get("RANK", "0") == "0"


class Bar:
    """One line that clears itself. A stderr that is gone or closed does not stop the work."""

    def __init__(self, activity: str) -> None:
        self._activity, self._start, self._length = activity, time.monotonic(), 0
        self._due = self._start + _DELAY_SECONDS

    def update(self, done: int, total: int) -> None:
        if (now := time.monotonic()) < self._due or not done or not total:
            return
        self._due = now + _REDRAW_SECONDS
        # Not the whole width of a terminal, where an echoed `^C` would wrap the line.
        bar = ("#" * (_WIDTH * done // total)).ljust(_WIDTH, "-")
        left = (now - self._start) * (total - done) / done
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if _is_wanted():
                self._draw(f"{self._activity} [{bar}] {size(done)}/{size(total)}, {left:.0f} s left")

    def close(self) -> None:
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if self._length:
                self._draw("", end="\r")

    def _draw(self, line: str, end: str = "") -> None:
        self._length = max(self._length, len(line))
        sys.stderr.write(f"\r{line:{self._length}}{end}")
        sys.stderr.flush()


def size(count: int) -> str:
    """In powers of 1,000."""
    for power, unit in (12, "TB"), (9, "GB"), (6, "MB"), (3, "kB"):
        if count >= 10**power:
            return f"{count / 10**power:.2f} {unit}"
    return f"{count} B"
