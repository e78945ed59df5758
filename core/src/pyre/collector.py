"""Keeps Python's cycle collector out of bulk work."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from pyre import system

_pauses: set[object] = set()


@contextmanager
def collector_paused() -> Iterator[None]:
    """The cycle collector would walk all the IR, or all the modules being imported, again and again.

    Only a pause that finds it on touches it, so pauses that overlap can neither leave it off nor keep it off.
    """
    if not gc.isenabled():
        yield
        return
    pause = object()
    try:
        _pauses.add(pause)
        gc.disable()
        yield
    finally:
        gc.enable()
        _pauses.discard(pause)


def _after_fork() -> None:
    """The threads that would have ended the pauses did not come along."""
    if _pauses:
        gc.enable()
        _pauses.clear()


system.after_fork(_after_fork)
