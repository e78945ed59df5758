"""How the compiler's time and memory grow with a program: each case at one size, and at ten times that.

A time is the CPU seconds of the whole command, LLVM's processes included, in the best round.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.programs.scalar_ops import scalar_ops
from benchmarks.programs.tensor_ops import elementwise, layers, live_buffers
from benchmarks.results import Result, Row, passing
from benchmarks.settings import Settings

MOST_GROWTH = 12
# Python's arguments for each engine.
OPT = {"pyre": ["-m", "pyre", "opt", "--canonicalize", "--cse"]}
COMPILE = {"pyre": ["-m", "pyre", "compile", "--option", "cache=false"]}
XDSL = {"xdsl": ["-m", "xdsl.tools.xdsl_opt", "-p", "canonicalize,cse"]}
# A program, its smaller size, the commands for both sizes, and those for the smaller alone.
CASES = {
    "opt_scalars": (scalar_ops, 20_000, OPT, XDSL),
    "compile_scalars": (scalar_ops, 2000, COMPILE, {}),
    "compile_layers": (layers, 30, COMPILE, {}),
    "compile_live_buffers": (live_buffers, 300, COMPILE, {}),
    "compile_elementwise": (elementwise, 1000, COMPILE, {}),
}


def cost(arguments: list[str], source: Path) -> Result:
    process = subprocess.Popen([sys.executable, *arguments, str(source), "-o", str(source.with_name("output"))])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        return Result(f"failed: the command ended with status {process.returncode}")
    return Result(compile_s=usage.ru_utime + usage.ru_stime, peak_mb=usage.ru_maxrss / 1024)


def costs(commands: dict[str, list[str]], text: str, settings: Settings) -> Row:
    engines = settings.among(*commands)
    row = {engine: Result(f"skipped: {engine} is not installed") for engine in engines if not find_spec(engine)}
    engines = [engine for engine in engines if engine not in row]
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "program.mlir")).write_text(text)
        rounds = [[cost(commands[engine], source) for engine in engines] for _ in range(settings.rounds or 3)]
    # A failure has no time, so it is the least.
    return {engine: min(each, key=lambda r: r.compile_s) for engine, each in zip(engines, zip(*rounds))} | row


def measure(settings: Settings) -> Iterator[tuple[str, Row]]:
    options = [word for key, value in settings.options.items() for word in ("--option", f"{key}={value}")]
    for name, (program, size, commands, peers) in CASES.items():
        if settings.wants(name):
            commands = {"pyre": [*commands["pyre"], *options]} if commands is COMPILE else commands
            yield f"{name} {size}", (small := costs(commands | peers, program(size), settings))
            large = costs(commands, program(10 * size), settings)
            if (before := passing(small).get("pyre")) and (after := passing(large).get("pyre")):
                growth = max(after.compile_s / before.compile_s, after.peak_mb / before.peak_mb)
                if growth > MOST_GROWTH:
                    after.status = f"failed: ten times the ops cost {growth:.1f} times as much, allowed {MOST_GROWTH}"
            yield f"{name} {10 * size}", large
