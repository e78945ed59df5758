"""Times a function and its kernels, and sets each kernel against the limits of the machine."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import typer

from pyre import progress
from pyre.diagnostics import Error
from pyre.driver.executable import Executable
from pyre.ir import Array
from pyre.target import KernelTime, Target

_LEAST_CALLS, _MOST_PROFILES = 5, 1000
_UNITS = ("s", 1.0), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)


@dataclass(frozen=True)
class Spread:
    """The seconds that calls took."""

    calls: int
    median: float
    least: float
    lower_quartile: float
    upper_quartile: float
    most: float


@dataclass(frozen=True)
class Row:
    """A kernel's part in one call. `limit` is the part of its time that the resource `bound` needs at the least."""

    name: str
    location: str
    launches: int
    seconds: float
    gflops: float
    gbytes_per_second: float
    limit: float | None
    bound: str | None


def can_profile(target: Target) -> bool:
    return any(field.name == "profile" for field in fields(target.options))


def suited(executable: Executable, name: str, random: list[Array]) -> list[Array]:
    """Random inputs that the function takes: a table may have only two rows, as that of BERT's token types has."""
    try:
        executable.run(name, random)
    except Error as error:
        if error.message.startswith("cf.assert") and any(x.dtype.kind in "iu" for x in random):
            typer.echo("note: the random inputs fail an assertion, so integers of 0 and 1 are tried", err=True)
            return [np.asarray(x % 2, x.dtype) if x.dtype.kind in "iu" else x for x in random]
        raise
    return random


def time_calls(executable: Executable, name: str, inputs: Sequence[Array], seconds: float) -> Spread:
    with progress.step("timing"):
        executable.run(name, inputs)  # the first call maps memory and starts threads
        times, stop = list[float](), time.perf_counter() + seconds
        while (start := time.perf_counter()) < stop or len(times) < _LEAST_CALLS:
            executable.run(name, inputs)
            times.append(time.perf_counter() - start)
    lower, median, upper = statistics.quantiles(times, method="inclusive")
    return Spread(len(times), median, min(times), lower, upper, max(times))


def time_kernels(executable: Executable, name: str, inputs: Sequence[Array], seconds: float) -> list[Row]:
    """Each kernel's median, the slowest first, if the program was compiled with the option `profile`."""
    executable.run(name, inputs)
    if not executable.program.profile(name):
        return []
    calls, stop = list[list[KernelTime]](), time.perf_counter() + seconds
    with progress.step("timing kernels"):
        while len(calls) < _LEAST_CALLS or (len(calls) < _MOST_PROFILES and time.perf_counter() < stop):
            executable.run(name, inputs)
            calls.append(executable.program.profile(name))
    kernels = [sorted(same, key=lambda kernel: kernel.seconds)[len(calls) // 2] for same in zip(*calls)]
    kernels = sorted((kernel for kernel in kernels if kernel.seconds > 0), key=lambda kernel: -kernel.seconds)
    weights = sum(kernel.constant_bytes for kernel in kernels)
    with progress.step("measuring the machine"):
        return [_row(kernel, executable.target, weights) for kernel in kernels]


def _row(kernel: KernelTime, target: Target, weights: int) -> Row:
    """Weights come from wherever all of them fit. Other tensors may still be in the cache that one launch's fit."""
    others, limit, bound = kernel.bytes - kernel.constant_bytes, None, None
    peak, near = target.measure_peak(), target.measure_bandwidth(others // kernel.launches)
    if peak and near and (far := target.measure_bandwidth(weights)):
        needs = (kernel.operations / peak, "compute"), (others / near + kernel.constant_bytes / far, "memory")
        least, bound = max(needs)
        limit = least / kernel.seconds
    rates = kernel.operations / kernel.seconds / 1e9, kernel.bytes / kernel.seconds / 1e9
    return Row(kernel.name, kernel.location, kernel.launches, kernel.seconds, *rates, limit, bound)


def duration(seconds: float) -> str:
    unit, scale = next((pair for pair in _UNITS if seconds * pair[1] >= 1), _UNITS[-1])
    return f"{seconds * scale:#.4g} {unit}"


def table(rows: Sequence[Row]) -> list[list[str]]:
    """A heading, and the cells of each row."""
    total = sum(row.seconds for row in rows)
    cells = [["time", "share", "launches", "GFLOP/s", "GB/s", "of limit", "kernel", "source"]]
    for row in rows:
        limit = "" if row.limit is None else f"{row.limit:.0%} {row.bound:7}"
        amounts = f"{row.seconds / total:.1%}", f"{row.launches}", f"{row.gflops:.1f}", f"{row.gbytes_per_second:.1f}"
        cells.append([duration(row.seconds), *amounts, limit, row.name, row.location])
    return cells
