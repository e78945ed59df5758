"""How the compiler's time and memory grow with a program: each case at one size, and at ten times that.

    python benchmarks/scaling.py [CASE]... [--big-module SCRIPT] [--runs N]

Times are the CPU seconds of the whole command, LLVM's processes included, in the best run. `SCRIPT N` must print a
module of N scalar ops; with it come the cases `opt` and `scalars`, and a comparison with xdsl-opt if that is installed.
The status is 1 if ten times the ops take over twelve times the time or the memory.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

PYRE = [sys.executable, "-m", "pyre"]
OPT = [*PYRE, "opt", "--canonicalize", "--cse"]
COMPILE = [*PYRE, "compile", "--option", "cache=false"]
MOST_GROWTH = 12


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Case(NamedTuple):
    command: list[str]
    program: Callable[[int], str]
    size: int


class Function:
    """The text of a StableHLO function, op by op."""

    def __init__(self) -> None:
        self.arguments: list[str] = []
        self.lines: list[str] = []

    def argument(self, type: str) -> str:
        name = f"%a{len(self.arguments)}"
        self.arguments.append(f"{name}: {type}")
        return name

    def op(self, text: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"  {name} = stablehlo.{text}\n")
        return name

    def returning(self, value: str, type: str) -> str:
        body = "".join(self.lines)
        return f"func.func @main({', '.join(self.arguments)}) -> {type} {{\n{body}  return {value} : {type}\n}}\n"


def tensor(*shape: int) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}f32>"


def layers(count: int) -> str:
    """Dense layers, each with a bias, an activation and a normalization. No two have the same shapes."""
    f, rows, width = Function(), 8, 16
    x, zero = f.argument(tensor(rows, width)), f.op(f"constant dense<0.0> : {tensor()}")
    for i in range(count):
        before, width = width, 16 + i % 61 + 64 * (i % 2) * (1 + i // 122)
        out, weights = tensor(rows, width), tensor(before, width)
        signature = f"({tensor(rows, before)}, {weights}) -> {out}"
        x = f.op(f"dot_general {x}, {f.argument(weights)}, contracting_dims = [1] x [0] : {signature}")
        bias = f.op(f"broadcast_in_dim {f.argument(tensor(width))}, dims = [1] : ({tensor(width)}) -> {out}")
        x = f.op(f"add {x}, {bias} : {out}")
        x = f.op(f"abs {x} : {out}")
        signature = f"({out}, {tensor()}) -> {tensor(rows)}"
        total = f.op(f"reduce({x} init: {zero}) applies stablehlo.add across dimensions = [1] : {signature}")
        total = f.op(f"broadcast_in_dim {total}, dims = [0] : ({tensor(rows)}) -> {out}")
        x = f.op(f"divide {x}, {total} : {out}")
    return f.returning(x, tensor(rows, width))


def live_buffers(count: int) -> str:
    """A chain of products, and then one back that reads them all, as a training step keeps its activations."""
    f, type = Function(), tensor(16, 16)
    x = f.argument(type)

    def product(lhs: str, rhs: str) -> str:
        return f.op(f"dot_general {lhs}, {rhs}, contracting_dims = [1] x [0] : ({type}, {type}) -> {type}")

    kept = [x]
    for _ in range(count):
        kept.append(product(kept[-1], x))
    for activation in reversed(kept):
        x = product(x, activation)
    return f.returning(x, type)


def elementwise(count: int) -> str:
    """One long chain, in which each value is read twice."""
    f, type = Function(), tensor(64, 64)
    values = [f.argument(type), f.argument(type)]
    for i in range(count):
        values.append(f.op(f"{('add', 'multiply', 'subtract')[i % 3]} {values[-1]}, {values[-2]} : {type}"))
    return f.returning(values[-1], type)


def measure(command: list[str], text: str, runs: int) -> Cost:
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "program.mlir")).write_text(text)
        for _ in range(runs):
            process = subprocess.Popen([*command, str(source), "-o", str(Path(folder, "output"))])
            _, process.returncode, usage = os.wait4(process.pid, 0)
            if process.returncode:
                sys.exit(f"failed: {' '.join(command)}")
            costs.append(Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(costs)


def scales(name: str, case: Case, runs: int) -> bool:
    small, large = (measure(case.command, case.program(size), runs) for size in (case.size, 10 * case.size))
    time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
    print(
        f"{name:12} {case.size:6,} to {10 * case.size:7,}:"
        f" {small.seconds:5.2f} to {large.seconds:5.2f} s ({time:4.1f}x),"
        f" {small.megabytes:4.0f} to {large.megabytes:4.0f} MB ({memory:3.1f}x)",
        flush=True,
    )
    return max(time, memory) <= MOST_GROWTH


def compare_with_xdsl(text: str, runs: int) -> None:
    if xdsl := shutil.which("xdsl-opt"):
        commands = OPT, [xdsl, "-p", "canonicalize,cse"]
        rounds = [[measure(command, text, 1).seconds for command in commands] for _ in range(runs)]
        ours, theirs = map(min, zip(*rounds))
        print(f"xdsl         20,000: {theirs:.2f} s, against {ours:.2f} s ({theirs / ours:.1f}x)")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--big-module", metavar="SCRIPT")
    parser.add_argument("--runs", type=int, default=3, metavar="N")
    arguments = parser.parse_args()

    def scalars(count: int) -> str:
        return subprocess.check_output([sys.executable, arguments.big_module, str(count)], text=True)

    cases = {
        "layers": Case(COMPILE, layers, 30),
        "buffers": Case(COMPILE, live_buffers, 300),
        "elementwise": Case(COMPILE, elementwise, 1000),
    }
    if arguments.big_module:
        cases |= {"scalars": Case(COMPILE, scalars, 2000), "opt": Case(OPT, scalars, 20_000)}
    chosen = arguments.cases or [*cases, "xdsl"]
    if unknown := set(chosen) - {*cases, "xdsl"}:
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    if arguments.big_module and "xdsl" in chosen:
        compare_with_xdsl(scalars(20_000), arguments.runs)
    results = [scales(name, case, arguments.runs) for name, case in cases.items() if name in chosen]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
