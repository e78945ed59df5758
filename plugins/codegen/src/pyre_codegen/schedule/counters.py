"""Code that counts each kernel's launches and their ticks, and what a kernel does in one launch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pyre.ir import Op, Value, i64, index
from pyre.ir.sizes import typical
from pyre_codegen.derived import is_constant
from pyre_codegen.kernel import Access, Dot, Group, Load, Loops, Map, Store, contents
from pyre_codegen.schedule.emitter import Emitter, Register
from pyre_std.dialects import scf

# The slots that hold the clock at the start and at the end of the last call. Pairs of launches and ticks follow.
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
    name: str
    location: str
    operations: int
    bytes: int
    constant_bytes: int


class Counters:
    """Equal kernels, which share their code, share a counter too."""

    def __init__(self) -> None:
        self.kernels: dict[str, Work] = {}
        self._slots: Register

    @contextmanager
    def function(self, emitter: Emitter, slots: Register) -> Iterator[None]:
        """Around the code of a function. `slots` is the address of its i64 counters."""
        self._slots = slots
        emitter.store(emitter.address(slots, i64, START), emitter.clock())
        yield
        emitter.store(emitter.address(slots, i64, END), emitter.clock())

    def count(self, emitter: Emitter, name: str, op: Map | Group, launch: Callable[[], None]) -> None:
        if name not in self.kernels:
            self.kernels[name] = _work(op)
        start = emitter.clock()
        launch()
        amounts = emitter.constant(1, i64), emitter.compute("arith.subi", emitter.clock(), start)
        for slot, amount in enumerate(amounts, KERNELS + 2 * list(self.kernels).index(name)):
            place = emitter.address(self._slots, i64, slot)
            emitter.store(place, emitter.compute("arith.addi", emitter.load(place, i64), amount))


def _work(kernel: Map | Group) -> Work:
    """It is named after the source's ops that do most of its arithmetic, and the extents of its largest loop nest."""
    inside = kernel.walk()
    operations = {op: _operations(op) * _runs(op, kernel) for op in inside}
    busiest = sorted((op for op in inside if operations[op]), key=lambda op: -operations[op])
    sources = [op.loc for op in busiest or inside if op.loc]
    names = {name: None for loc in sources if (name := loc.op_name)}
    largest = max(
        (op for op in inside if isinstance(op, Map)), key=lambda op: sum(map(operations.__getitem__, op.walk()))
    )
    shape = "x".join(map(str, largest.extents)) or "1"
    shape += f" over {'x'.join(map(str, reduction.extents))}" if (reduction := largest.reduction) else ""
    shape = f"{kernel.count} of {shape}" if isinstance(kernel, Group) else shape
    moved = _bytes(kernel)
    return Work(
        " ".join([*list(names)[:_NAMES_SHOWN], f"[{shape}]"]),
        str(sources[0]) if sources else "",
        sum(operations.values()),
        sum(moved.values()),
        sum(size for (memory, _), size in moved.items() if is_constant(memory)),
    )


def _operations(op: Op) -> int:
    computes = op.dialect.name in ("arith", "math") and op.result_types != [index]
    return 2 * op.depth if isinstance(op, Dot) else _OPERATIONS.get(op.name, int(computes))


def _runs(op: Op, kernel: Op) -> int:
    """How often one launch runs `op`. A loop whose bounds are not constant counts as one turn."""
    runs = 1
    while op is not kernel and op.parent:
        op = op.parent
        if isinstance(op, Loops | Group):
            runs *= typical(op.points if isinstance(op, Loops) else op.count)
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
        key: min(count, typical(contents(key[0]).length)) * contents(key[0]).of.dtype.itemsize
        for key, count in elements.items()
    }
