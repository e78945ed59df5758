"""Shows on a terminal what a long compile is doing. It is off unless the command line turns it on."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE, _INTERVAL = 1.0, 0.1  # seconds before the line first appears, and between its updates
_ERASE = "\r\x1b[K"
_WIDTH = 60  # a line that wrapped could not be erased


class _Line:
    """The last line of the terminal. It is drawn only inside a step, so results never mix with it."""

    def __init__(self) -> None:
        self.steps: list[str] = []
        self.lock, self.done = threading.RLock(), threading.Event()
        self._drawn = False

    def keep_drawing(self) -> None:
        start = time.monotonic()
        self.done.wait(_PATIENCE)
        while not self.done.wait(_INTERVAL):
            with self.lock:
                if self.steps:
                    text = f"{time.monotonic() - start:5.1f} s  {self.steps[-1]}"
                    print(_ERASE + text[:_WIDTH], end="", file=sys.stderr, flush=True)
                    self._drawn = True

    def erase(self, record: object = None) -> bool:
        """It also serves as a filter of the log, which makes room for each message."""
        with self.lock:
            if self._drawn:
                print(_ERASE, end="", file=sys.stderr, flush=True)
            self._drawn = False
        return True


_line: _Line | None = None


@contextmanager
def shown() -> Iterator[None]:
    global _line
    _line = line = _Line()
    logging.getLogger("pyre").addFilter(line.erase)
    threading.Thread(target=line.keep_drawing, daemon=True).start()
    try:
        yield
    finally:
        _line = None
        line.done.set()
        logging.getLogger("pyre").removeFilter(line.erase)


@contextmanager
def step(text: str) -> Iterator[None]:
    if not (line := _line):
        yield
        return
    line.steps.append(text)
    try:
        yield
    finally:
        with line.lock:
            line.steps.pop()
            line.erase()
