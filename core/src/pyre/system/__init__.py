"""All that differs between operating systems.

linux.py, macos.py and windows.py define the same names, and this package has those of the running system. abis.py has
what generated code must know of each system, since any of them compiles for the others. posix.ll and windows.ll are
the same few functions for such code: locks, threads, the clock, pages and the floating-point mode.
"""

import os
import re
import sys

from pyre.diagnostics import Error
from pyre.system.abis import ABIS, ARCHITECTURE, NAME, Abi
from pyre.system.threads import run_stoppably, signal_handlers, start_thread

if sys.platform == "win32":
    from pyre.system.windows import *
elif sys.platform == "darwin":
    from pyre.system.macos import *
else:
    from pyre.system.linux import *

__all__ = ["ARCHITECTURE", "NAME", "arm_features", "cache_bytes"]

MOST_THREADS = 1024


def default_threads() -> int:
    if not (text := os.environ.get("PYRE_THREADS", "").strip()):
        return min(cores(), MOST_THREADS)
    if not re.fullmatch("[0-9]{1,9}", text) or not 1 <= int(text) <= MOST_THREADS:
        raise Error(f"PYRE_THREADS must be a number from 1 to {MOST_THREADS}, not '{text}'")
    return int(text)
