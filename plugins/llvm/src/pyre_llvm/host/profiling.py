"""Reads the counters of a program that times its kernels, and measures the machine with small programs."""

from __future__ import annotations

import time
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

import pyre
from pyre.ir import Array
from pyre.target import KernelTime, Runner
from pyre_codegen.machine import Machine
from pyre_codegen.schedule.counters import END, KERNELS, START, Work
from pyre_llvm import memory

_PROBE_SECONDS = 0.05
_LEAST_BYTES, _MOST_BYTES = 16 << 10, 256 << 20
_CHAINS, _STEPS = 12, 6
_ROW = 1024  # elements


class Profiler:
    """Holds a function's counters, which it takes as its first argument."""

    def __init__(self, kernels: Sequence[Sequence[object]], varying: Sequence[int]) -> None:
        self._kernels = [Work._make(kernel) for kernel in kernels]
        self._edges = list(accumulate((2 + more for more in varying), initial=KERNELS))
        self.slots = np.zeros(self._edges[-1], np.int64)
        self._first: tuple[float, int] | None = None
        self._last = 0.0

    def around(self, runner: Runner) -> Runner:
        def run(inputs: Sequence[Array]) -> list[Array]:
            start = time.perf_counter()
            results = runner([self.slots, *inputs])
            self._last = time.perf_counter()
            self._first = self._first or (start, int(self.slots[START]))
            return results

        return run

    def take(self) -> list[KernelTime]:
        """The length of a tick is the time from the first call to the last, over the ticks between them."""
        if not self._first:
            return []
        tick = (self._last - self._first[0]) / max(int(self.slots[END]) - self._first[1], 1)
        counts, self.slots[KERNELS:] = self.slots.tolist(), 0
        return [_time(work, counts[a:b], tick) for work, (a, b) in zip(self._kernels, pairwise(self._edges))]


def _time(work: Work, counts: list[int], tick: float) -> KernelTime:
    (name, location, *each), (launches, ticks, *varying) = work, counts
    amounts = varying[: len(each)] or [amount * launches for amount in work[2:]]
    for extent in varying[len(each) :]:
        name = name.replace("{}", str(extent), 1)
    return KernelTime(name, location, launches, ticks * tick, *amounts)


def peak_probe(machine: Machine, threads: int) -> str:
    """Chains of multiply-adds: enough to hide each other's latency, and few enough to stay in registers.

    The body is long enough that a tile has one vector of each, and short enough that a CPU sees all chains at once.
    """
    type, count = f"tensor<{threads * 8192}xf32>", _CHAINS * _STEPS
    step = "%v{new} = math.fma %v{old}, %x, %x : f32"
    if "fma" not in machine.native:
        count //= 2
        step = "%product{new} = arith.mulf %v{old}, %x : f32  %v{new} = arith.addf %product{new}, %x : f32"
    chains, types = range(_CHAINS), ", ".join(["f32"] * _CHAINS)
    return f"""
    func.func @main(%input: {type}) -> {type} {{
      %result = linalg.map ins(%input : {type}) outs(%input : {type}) (%x: f32, %unused: f32) {{
        %first = arith.constant 0 : index  %step = arith.constant 1 : index  %stop = arith.constant 64 : index
        {" ".join(f"%start{i} = arith.constant {i}.0 : f32" for i in chains)}
        %ends:{_CHAINS} = scf.for %turn = %first to %stop step %step
            iter_args({", ".join(f"%v{i} = %start{i}" for i in chains)}) -> ({types}) {{
          {" ".join(step.format(old=i, new=i + _CHAINS) for i in range(count))}
          scf.yield {", ".join(f"%v{count + i}" for i in chains)} : {types}
        }}
        %sum0 = arith.negf %ends#0 : f32
        {" ".join(f"%sum{i} = arith.addf %sum{i - 1}, %ends#{i} : f32" for i in chains[1:])}
        linalg.yield %sum{chains[-1]} : f32
      }}
      return %result : {type}
    }}"""


def probed_size(size: int) -> int:
    """Sizes within a factor of four share the probe of the smallest, which is the fastest."""
    return min(_LEAST_BYTES << (max(size // _LEAST_BYTES, 1).bit_length() - 1) // 2 * 2, _MOST_BYTES)


def bandwidth_probe(size: int) -> str:
    """The sum of each row of a matrix."""
    matrix, sums = f"tensor<{size // 4 // _ROW}x{_ROW}xi32>", f"tensor<{size // 4 // _ROW}xi32>"
    return f"""
    func.func @main(%input: {matrix}) -> {sums} {{
      %zero = arith.constant dense<0> : {sums}
      %result = linalg.reduce {{ arith.addi }} ins(%input : {matrix}) outs(%zero : {sums}) dimensions = [1]
      return %result : {sums}
    }}"""


def best_rates(probe: pyre.Executable) -> tuple[float, float]:
    """The operations and the bytes for each second of its fastest call."""
    (type,) = probe.signature("main").inputs
    data = np.frombuffer(memory.allocate(type.count * 4, "a measurement"), type.dtype, type.count).reshape(type.sizes)
    data[...] = 1  # pages that were never written would all be one
    calls, stop = list[list[KernelTime]](), time.perf_counter() + _PROBE_SECONDS
    while time.perf_counter() < stop or len(calls) < 5:
        probe(data)
        calls.append(probe.program.profile("main"))
    fastest = min(calls[1:], key=lambda call: sum(kernel.seconds for kernel in call))
    seconds = sum(kernel.seconds for kernel in fastest)
    return sum(kernel.operations for kernel in fastest) / seconds, sum(kernel.bytes for kernel in fastest) / seconds
