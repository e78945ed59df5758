"""Tries a native target in a child process, on a system where Pyre has never been run. A crash then ends only that."""

from __future__ import annotations

import functools
import os
import platform
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from pyre.registry import registry
from pyre.storage import cache

_PATIENCE = 60  # seconds
# It has constants, vectors, an arena, and enough work for threads.
_CUBE = """func.func @main(%x: TYPE) -> TYPE {
  %half = arith.constant dense<0.5> : TYPE
  %0 = linalg.matmul ins(%x, %x : TYPE, TYPE) outs(%half : TYPE) -> TYPE
  %1 = linalg.matmul ins(%0, %x : TYPE, TYPE) outs(%half : TYPE) -> TYPE
  return %1 : TYPE
}""".replace("TYPE", "tensor<96x96xf32>")
_SCRIPT = f"""import sys, numpy, pyre
x = numpy.arange(96 * 96, dtype="f4").reshape(96, 96) % 5
if (pyre.compile({_CUBE!r}, sys.argv[1], cache=False)(x) != (x @ x + 0.5) @ x + 0.5).any():
    sys.exit("a small program gives a wrong result")
"""


def fault(target: str, options: Mapping[str, Any]) -> str:
    """What goes wrong, or nothing. The disk cache remembers a success."""
    versions = [plugin.version for plugin in registry().plugins]
    entry = cache.entry_for(("trial", target, versions, sys.executable, sys.version, platform.release()))
    uses_disk = not cache.is_declined(options)
    if uses_disk and os.path.exists(entry):
        return ""
    if not (found := _attempt(target)) and uses_disk:
        cache.keep(entry, list, cache.limit())
    return found


@functools.cache
def _attempt(target: str) -> str:
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYRE_THREADS": "2"}
    command = [sys.executable, "-P", "-c", _SCRIPT, target]
    try:
        done = subprocess.run(command, input=b"", capture_output=True, env=variables, timeout=_PATIENCE, check=False)
    except subprocess.TimeoutExpired:
        return "a small program does not end"
    except OSError as error:
        return f"cannot start Python to try it: {error.strerror}"
    if not done.returncode:
        return ""
    last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
    return last or f"a small program ends its process with status {done.returncode}"
