"""Small programs that measure the machine: its peak arithmetic, and its bandwidth."""

from __future__ import annotations

import time

import numpy as np

import pyre
from pyre.target import KernelTime
from pyre_codegen.machine import Machine
from pyre_llvm import memory

_PROBE_SECONDS = 0.05
_LEAST_BYTES, _MOST_BYTES = 16 << 10, 256 << 20
_CHAINS, _STEPS = 12, 6
_ROW = 1024  # elements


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
    (type,) = probe.functions["main"].inputs
    data = np.frombuffer(memory.allocate(type.count * 4, "a measurement"), type.dtype, type.count).reshape(type.sizes)
    data[...] = 1  # pages that were never written would all be one
    calls, stop = list[list[KernelTime]](), time.perf_counter() + _PROBE_SECONDS
    while time.perf_counter() < stop or len(calls) < 5:
        probe(data)
        calls.append(probe.program.profile("main"))
    fastest = min(calls[1:], key=lambda call: sum(kernel.seconds for kernel in call))
    seconds = sum(kernel.seconds for kernel in fastest)
    return sum(kernel.operations for kernel in fastest) / seconds, sum(kernel.bytes for kernel in fastest) / seconds
