"""Code that counts each kernel's launches and their ticks, and what a kernel does in one launch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from pyre.ir import Op, Size, Value, i64, index
from pyre.ir.sizes import ceiling, is_symbolic, largest, smallest, substitute, symbols, typical
from pyre_codegen.grouping.runs import RUN_ROWS
from pyre_codegen.kernel import Access, Dot, Group, Load, Loops, Map, Store, contents
from pyre_codegen.kernel.weights import is_constant
from pyre_codegen.schedule.emitter import Emitter, Register
from pyre_std.dialects import scf

# The slots that hold the clock at the start and at the end of the last call. Each kernel's follow: its launches, its
# ticks, and as many more as `Counters.varying` says.
START, END, KERNELS = range(3)

_NAMES_SHOWN = 3
_OPERATIONS = {
    "math.fma": 2,
    "kernel.scale": 1,
    "kernel.lookup": 0,
    "arith.constant": 0,
    "arith.bitcast": 0,
}


class Work(NamedTuple):
    """What one launch does. Where that varies, its amounts are 0, and its name has `{}` for each symbolic extent."""

    name: str
    location: str
    operations: int
    bytes: int
    constant_bytes: int


class Counters:
    """Equal kernels, which share their code, share a counter too.

    One with symbolic sizes also adds up the amounts of `Work` as it runs, and notes the extents of its last launch.
    """

    def __init__(self) -> None:
        self.kernels: dict[str, Work] = {}
        self.varying: list[int] = []
        self._slots: Register

    def description(self) -> dict[str, Any]:
        return {"kernels": [*map(list, self.kernels.values())], "varying": self.varying}

    @contextmanager
    def function(self, emitter: Emitter, slots: Register) -> Iterator[None]:
        """Around the code of a function. `slots` is the address of its i64 counters."""
        self._slots = slots
        emitter.store(emitter.address(slots, i64, START), emitter.clock())
        yield
        emitter.store(emitter.address(slots, i64, END), emitter.clock())

    def count(self, emitter: Emitter, name: str, op: Map | Group, launch: Callable[[], None]) -> None:
        work, extents = _work(op)
        varying = [*work[2:], *extents] if is_symbolic(*work[2:], *extents) else []
        if name not in self.kernels:
            self.kernels[name] = Work(work.name, work.location, 0, 0, 0) if varying else work
            self.varying.append(len(varying))
        start = emitter.clock()
        launch()
        values = [emitter.constant(1, i64), emitter.compute("arith.subi", emitter.clock(), start)]
        values += [emitter.compute("arith.index_cast", emitter.index(size), type=i64) for size in varying]
        number, sums = list(self.kernels).index(name), len(values) - len(extents)
        for i, value in enumerate(values):
            place = emitter.address(self._slots, i64, KERNELS + 2 * number + sum(self.varying[:number]) + i)
            emitter.store(place, emitter.compute("arith.addi", emitter.load(place, i64), value) if i < sums else value)


def _with_rows(size: Size, rows: Size) -> Size:
    return substitute(size, {symbol: rows for symbol in symbols(size) if symbol.name == RUN_ROWS})


def _work(kernel: Map | Group) -> tuple[Work, list[Size]]:
    """It is named after the source's ops that do most of its arithmetic, and the extents of its largest loop nest.

    Those of them that are symbolic come second.
    """
    inside = kernel.walk()
    operations = {op: _operations(op) * _runs(op, kernel) for op in inside}
    busiest = sorted((op for op in inside if operations[op]), key=lambda op: -typical(operations[op]))
    sources = [op.loc for op in busiest or inside if op.loc]
    names = {name: None for loc in sources if (name := loc.op_name)}
    nests = [op for op in inside if isinstance(op, Map)]
    nest = max(nests, key=lambda op: typical(sum(map(operations.__getitem__, op.walk()))))
    runs, extents = [kernel.count] if isinstance(kernel, Group) else [], list[Size]()

    ragged = next((op for op in inside if isinstance(op, Group) and op.rows is not None), None)
    rows = ceiling(ragged.rows or 0, largest(ragged.count, 1)) if ragged else 1

    def written(sizes: Sequence[Size]) -> str:
        extents.extend(_with_rows(size, rows) for size in sizes if is_symbolic(size))
        return "x".join("{}" if is_symbolic(size) else str(size) for size in sizes)

    shape = f"{written(runs)} of " * len(runs) + (written(nest.extents) or "1")
    shape += f" over {written(nest.reduction.extents)}" if nest.reduction else ""
    moved = _bytes(kernel)
    work = Work(
        " ".join([*list(names)[:_NAMES_SHOWN], f"[{shape}]"]),
        str(sources[0]) if sources else "",
        sum(operations.values()),
        sum(moved.values()),
        sum(size for (memory, _), size in moved.items() if is_constant(memory)),
    )
    return work, extents


def _operations(op: Op) -> int:
    computes = op.dialect.name in ("arith", "math") and op.result_types != [index]
    return 2 * op.depth if isinstance(op, Dot) else _OPERATIONS.get(op.name, int(computes))


def _runs(op: Op, kernel: Op) -> Size:
    """How often one launch runs `op`. A loop whose bounds are not constant counts as one turn."""
    runs: Size = 1
    while op is not kernel and op.parent:
        op = op.parent
        if isinstance(op, Loops):
            runs *= math.prod(largest(extent, 0) for extent in op.extents)
        elif isinstance(op, Group):  # a run's work is linear in its rows
            each = _with_rows(runs, 2) - _with_rows(runs, 1)
            runs = (_with_rows(runs, 1) - each) * largest(op.count, 0) + each * (op.rows or 0)
        elif isinstance(op, scf.For):
            bounds = [int(bound) for value in op.operands[:3] if (bound := value.constant) is not None]
            runs *= len(range(*bounds)) if len(bounds) == 3 and bounds[2] > 0 else 1
    return runs


def _bytes(kernel: Op) -> dict[tuple[Value, type[Access]], int]:
    """What it loads from and stores to each memory outside it, counting an element once."""
    outside, elements = set(kernel.captures()), dict[tuple[Value, type[Access]], int]()
    for op in kernel.walk():
        if isinstance(op, Load | Store) and op.memory in outside:
            key = op.memory, type(op)
            elements[key] = elements.get(key, 0) + _runs(op, kernel)
    return {
        key: smallest(count, contents(key[0]).length) * contents(key[0]).of.dtype.itemsize
        for key, count in elements.items()
    }
