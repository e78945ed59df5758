"""All that differs between operating systems.

linux.py, macos.py and windows.py define the same names, and this package has those of the running system. abis.py has
what generated code must know of each system, since any of them compiles for the others. The .ll files give such code
the same few functions on each: locks, threads, the clock, pages, the floating-point mode and the CPU's features.
"""

import os
import re
import sys

from pyre.diagnostics import Error
from pyre.system.abis import ABIS, HERE, Abi, Feature, Platform, runs_here
from pyre.system.threads import run_stoppably, signal_handlers, start_thread

if sys.platform == "win32":
    from pyre.system.windows import *
elif sys.platform == "darwin":
    from pyre.system.macos import *
else:
    from pyre.system.linux import *

__all__ = [
    "ABIS",
    "HERE",
    "MOST_THREADS",
    "Abi",
    "Feature",
    "Platform",
    "after_fork",
    "cache_sizes",
    "core_id",
    "cores",
    "default_threads",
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
    "wait_for",
]

MOST_THREADS = 1024


def default_threads() -> int:
    if not (text := os.environ.get("PYRE_THREADS", "").strip()):
        return min(cores(), MOST_THREADS)
    if not re.fullmatch("[0-9]{1,9}", text) or not 1 <= int(text) <= MOST_THREADS:
        raise Error(f"PYRE_THREADS must be a number from 1 to {MOST_THREADS}, not '{text}'")
    return int(text)
