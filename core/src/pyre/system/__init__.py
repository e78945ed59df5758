"""All that differs between operating systems.

linux.py, macos.py and windows.py define the same names, and this package has those of the running system. abis.py has
what generated code must know of each system, since any of them compiles for the others. The .ll files give such code
the same few functions on each: locks, threads, the clock, pages, the floating-point mode and the CPU's features.
"""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass

from pyre.diagnostics import Error
from pyre.system.abis import ABIS, HERE, Abi, Platform, runs_here
from pyre.system.threads import signal_handlers, spawn, wait_stoppably

if sys.platform == "win32":
    from pyre.system.windows import *
elif sys.platform == "darwin":
    from pyre.system.macos import *
else:
    from pyre.system.linux import *

__all__ = [
    "ABIS",
    "HERE",
    "Abi",
    "Feature",
    "Platform",
    "after_fork",
    "cache_sizes",
    "core_id",
    "cores",
    "executable_pages",
    "free_pages",
    "memory_bytes",
    "native_address",
    "new_pages",
    "run_stoppably",
    "runs_here",
    "scratch_file",
    "shorten_pages",
    "split_command",
    "start_process",
    "start_thread",
    "thread_count",
    "wait_for",
]

MOST_THREADS = 1024


def thread_count(option: int | None = None) -> int:
    if option is not None:
        if not 1 <= option <= MOST_THREADS:
            raise Error(f"the option 'threads' must be from 1 to {MOST_THREADS}, not {option}")
        return option
    if not (text := os.environ.get("PYRE_THREADS", "").strip()):
        return min(cores(), MOST_THREADS)
    if not re.fullmatch("[0-9]{1,9}", text) or not 1 <= int(text) <= MOST_THREADS:
        raise Error(f"PYRE_THREADS must be a number from 1 to {MOST_THREADS}, not '{text}'")
    return int(text)


@dataclass(frozen=True)
class Feature:
    """A bit of AT_HWCAP or, from 64 on, of AT_HWCAP2; a name for sysctl; a number for IsProcessorFeaturePresent."""

    linux: int
    macos: str
    windows: int

    def is_present(self) -> bool:
        return has_feature(getattr(self, HERE.system, self.linux))


def start_thread(function: Callable[[], object]) -> None:
    spawn(_in_default_float_mode(function))


def run_stoppably(function: Callable[[], object], stop: Callable[[], object]) -> None:
    wait_stoppably(_in_default_float_mode(function), stop)


def _in_default_float_mode(function: Callable[[], object]) -> Callable[[], object]:
    """A new thread may have the mode of the one that started it."""
    return lambda: (set_float_mode(DEFAULT_FLOAT_MODE), function())
