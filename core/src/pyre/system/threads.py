"""Threads and signal handlers, as far as they are alike on all systems."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at thirty times the cost
import importlib.util
import signal
from collections.abc import Callable
from functools import cache
from typing import Any

_SIGNALS = sorted(map(int, signal.valid_signals()))


@cache
def unpatched(name: str) -> Any:
    """A new copy of a standard module. gevent rewrites the shared one to make greenlets, which native code blocks."""
    spec = importlib.util.find_spec(name)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def spawn(function: Callable[[], object]) -> None:
    """Run `function` on a thread of the system's. An exit does not wait for it."""
    unpatched("_thread").start_new_thread(function, ())


def wait_stoppably(function: Callable[[], object], stop: Callable[[], object]) -> None:
    """Run native code on another thread, so that this one can handle signals. If a handler raises, `stop` ends it."""
    lock = unpatched("_thread").allocate_lock
    unfinished, turn, wanted = lock(), lock(), True

    def run() -> None:
        with turn:
            try:
                if wanted:
                    function()
            finally:
                unfinished.release()

    unfinished.acquire()
    try:
        spawn(run)
        while not unfinished.acquire(timeout=0.1):  # a signal that went to another thread does not wake this one
            pass
    except BaseException:
        wanted = False
        while not turn.acquire(timeout=0.01):
            stop()
        turn.release()
        raise


def signal_handlers() -> dict[int, Any]:
    """The functions that Python calls for signals, by their numbers."""
    return {number: handler for number in _SIGNALS if callable(handler := _signal.getsignal(number))}
