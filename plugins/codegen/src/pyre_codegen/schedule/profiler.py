"""Reads the counters of a function that times its kernels."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from pyre.ir import Array, FunctionType, i64, tensor
from pyre.target import KernelTime, Runner, check_form
from pyre_codegen.schedule.counters import END, KERNELS, START, Work


class Profiler:
    """Holds a function's counters, which it takes as its first argument."""

    def __init__(self, timed: Mapping[str, Any]) -> None:
        check_form(kernels := timed["kernels"], [(str, str, float, float, float)], "metadata.kernels")
        varying = timed.get("varying", [0] * len(kernels))  # the first release stored none
        check_form(varying, (int,) * len(kernels), "metadata.varying")
        self._kernels = [Work._make(kernel) for kernel in kernels]
        self._edges = list(accumulate((2 + more for more in varying), initial=KERNELS))
        self._slots = np.zeros(self._edges[-1], np.int64)
        self._first: tuple[float, int] | None = None
        self._last = 0.0

    def runner(self, signature: FunctionType, make: Callable[[FunctionType], Runner]) -> Runner:
        """`make` gives the runner of the compiled code, which takes the counters too."""
        runner = make(FunctionType((tensor(self._slots.shape, i64), *signature.inputs), signature.results))

        def run(inputs: Sequence[Array]) -> list[Array]:
            start = time.perf_counter()
            results = runner([self._slots, *inputs])
            self._last = time.perf_counter()
            self._first = self._first or (start, int(self._slots[START]))
            return results

        return run

    def take(self) -> list[KernelTime]:
        """The length of a tick is the time from the first call to the last, over the ticks between them."""
        if not self._first:
            return []
        tick = (self._last - self._first[0]) / max(int(self._slots[END]) - self._first[1], 1)
        counts, self._slots[KERNELS:] = self._slots.tolist(), 0
        return [_time(work, counts[a:b], tick) for work, (a, b) in zip(self._kernels, pairwise(self._edges))]


def _time(work: Work, counts: list[int], tick: float) -> KernelTime:
    (name, location, *each), (launches, ticks, *varying) = work, counts
    amounts = varying[: len(each)] or [amount * launches for amount in work[2:]]
    for extent in varying[len(each) :]:
        name = name.replace("{}", str(extent), 1)
    return KernelTime(name, location, launches, ticks * tick, *amounts)
