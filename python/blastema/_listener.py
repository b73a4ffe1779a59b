"""What the user sees of a run while it lasts: warnings, faults and progress."""

import logging
import sys
import time
import warnings
from collections.abc import Callable

from ._errors import BlastemaWarning

Progress = bool | Callable[[float], object] | None

_DELAY_S = 1.0
_REDRAW_S = 0.2
_BAR_WIDTH = 30


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook."""
    return sys.stderr is not None and (sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"))


class Listener:
    """Called by the extension on the caller's thread. Use it in a `with` statement, directly in a public function."""

    def __init__(self, progress: Progress = False) -> None:
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise TypeError(f"progress: expected True, False, None or a function, not {type(progress).__name__}")
        self._progress = progress
        self._began: float | None = None
        self._drawn_at = 0.0
        self._drawn = 0

    def __enter__(self) -> "Listener":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._wipe()
        if kind is None and callable(self._progress):
            self._progress(1.0)

    def warn(self, message: str) -> None:
        self._wipe()
        level, frame = 1, sys._getframe()
        while frame.f_back and frame.f_globals.get("__package__") == __package__:
            level, frame = level + 1, frame.f_back
        warnings.warn(message, BlastemaWarning, stacklevel=level)

    def log(self, line: str) -> None:
        self._wipe()
        logging.getLogger("blastema").warning("%s", line)

    def progress(self, done: float) -> None:
        if callable(self._progress):
            self._progress(done)
            return
        now = time.monotonic()
        self._began = self._began or now
        elapsed = now - self._began
        is_shown = elapsed >= _DELAY_S and _is_watched() if self._progress is None else self._progress
        if is_shown and now - self._drawn_at >= _REDRAW_S:
            left = f"  {elapsed * (1 - done) / done:.0f} s left" if done > 0 and elapsed > 0 else ""
            line = f"[{'#' * round(done * _BAR_WIDTH):{_BAR_WIDTH}}] {done:4.0%}{left}".ljust(self._drawn)
            print("\r" + line, end="", file=sys.stderr, flush=True)
            self._drawn_at, self._drawn = now, len(line)

    def _wipe(self) -> None:
        if self._drawn:
            print("\r" + " " * self._drawn + "\r", end="", file=sys.stderr, flush=True)
            self._drawn = 0
