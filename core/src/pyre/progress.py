"""Shows on a terminal what a long compile is doing. It is off unless the command line turns it on."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_PATIENCE, _SHORT_STEP = 1.0, 0.1  # seconds that a command, and any one step, may take without a word

_start: float | None = None  # of the command, while progress is shown
_steps: list[str] = []


@contextmanager
def shown() -> Iterator[None]:
    global _start
    _start = time.monotonic()
    try:
        yield
    finally:
        _start = None


@contextmanager
def step(text: str) -> Iterator[None]:
    """The line is there only inside a step, so results never mix with it."""
    if _start is None:
        yield
        return
    with ExitStack() as stack:
        _steps.append(text)
        stack.callback(_steps.pop)
        if len(_steps) == 1:
            wait = max(_start + _PATIENCE - time.monotonic(), _SHORT_STEP)
            timer = threading.Timer(wait, _show, (stack.enter_context(ExitStack()), _start))
            timer.start()
            stack.callback(timer.join)
            stack.callback(timer.cancel)
        yield


def _show(until: ExitStack, start: float) -> None:
    """Importing rich takes as long as a small compile, so only a long one does."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    def line() -> Text:
        return Text(f"{time.monotonic() - start:5.1f} s  {_steps[-1]}", no_wrap=True, overflow="ellipsis")

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    until.enter_context(
        Live(console=console, get_renderable=line, refresh_per_second=10, transient=True, redirect_stdout=False)
    )
    console.show_cursor()  # a killed process could not bring it back
