"""How a kernel's loads and stores move: their strides and their reuse.

The numbers here are for cost models, so a symbolic size counts with its typical value. `Analysis.sizes` is exact.
"""

from __future__ import annotations

import math
from functools import cached_property

from pyre.ir import Op, Size, Value
from pyre.ir.sizes import at_most, evaluate, is_symbolic, limits, quotient, symbols, typical
from pyre.ir.symbolic import symbols_in
from pyre_codegen.analysis.work import is_work
from pyre_codegen.kernel import Access, Dot, Load, Map, Store, contents, size_in_bytes
from pyre_codegen.kernel.indexing import bounds, stride
from pyre_codegen.kernel.weights import is_constant
from pyre_codegen.machine import Machine
from pyre_std.dialects import scf

DENSE_STRIDE = 4  # up to it, moving all elements and shuffling them is faster than gathering or scattering some
WORTH_PACKING = 8  # uses of each element, for an operand that is not constant
FEW_USES = 16  # of each element, which do not repay a copy of what a tile can read in place
_SHORT_ROW = 1024  # bytes
_MANY_STEPS = 96  # that a tile is chosen for, along a dimension of symbolic extent


def typical_bytes(memory: Value) -> int:
    return typical(size_in_bytes(memory))


def if_large(size: Size, value: int) -> int:
    """What it is where each symbol has this value, or as near to it as may be."""
    return evaluate(size, {symbol.name: int(min(max(value, symbol.least), symbol.most)) for symbol in symbols(size)})


class Analysis:
    """How a map's loads and stores move with each of its dimensions."""

    def __init__(self, op: Map, machine: Machine) -> None:
        self.op, self.machine, self.reduction = op, machine, op.reduction
        self.sizes, self.parallel = op.all_extents, len(op.extents)
        self.extents = tuple(max(typical(size), 1) for size in self.sizes)
        self.points, self.steps = math.prod(self.extents[: self.parallel]), math.prod(self.extents[self.parallel :])
        self._ops = op.walk()[1:]
        inside = set(self.reduction.walk()) if self.reduction else set()
        self.inner = [each for each in self._ops if isinstance(each, Load) and each in inside]
        self.outer = [each for each in self._ops if isinstance(each, Load | Store) and each not in inside]
        self.inner_work = sum(is_work(each) for each in inside)
        self.outer_work = sum(map(is_work, self._ops)) - self.inner_work
        self._dims: dict[Op, frozenset[int]] = {}

    @cached_property
    def is_static(self) -> bool:
        return not symbols_in(self.op.walk())

    def room(self, dim: int) -> int:
        """The extent to choose a tile for. Where a symbolic one turns out short, a smaller tile takes over."""
        size = self.sizes[dim]
        if not is_symbolic(size):
            return size
        most = self.extents[dim] if at_most(size, self.extents[dim]) else limits(size)[1]
        return int(min(most, _MANY_STEPS))

    def dims(self, op: Op) -> frozenset[int]:
        """The dimensions that an access's offset, or any other op's values, vary with."""
        pending = [op]  # a chain of ops may be too long for recursion
        while op not in self._dims:
            last = pending[-1]
            inputs = last.symbols if isinstance(last, Access) else [*last.operands, *last.captures()]
            makers = [value.owner for value in inputs if isinstance(value.owner, Op)]
            if unknown := [maker for maker in makers if maker in self._members and maker not in self._dims]:
                pending.append(unknown[0])
                continue
            inside = [each for each in last.walk() if isinstance(each, Access)]
            own = {v.position for each in inside for v in each.offset.variables() if v.kind == "d"}
            self._dims[pending.pop()] = frozenset(own).union(*map(self._varies, inputs))
        return self._dims[op]

    def _varies(self, value: Value) -> frozenset[int]:
        if isinstance(value.owner, Op):
            return self.dims(value.owner) if value.owner in self._members else frozenset()
        return frozenset(range(len(self.extents)) if value.block and value.block.parent in self._members else ())

    @cached_property
    def _members(self) -> set[Op]:
        return set(self._ops)

    def stride(self, access: Access, dim: int) -> int | None:
        if any(dim in self._varies(symbol) for symbol in access.symbols):
            return None
        step = stride(access.offset, dim)
        if step is None or not is_symbolic(step):
            return step
        return 1 if limits(step) == (0, 1) else max(abs(typical(step)), DENSE_STRIDE + 1)  # a broadcast, or a row

    def work_along(self, dim: int | None) -> int:
        """The ops in a step of its reduction that vary with this dimension."""
        return sum(is_work(op) and dim in self.dims(op) for op in (self.reduction.walk() if self.reduction else ()))

    def taken(self, load: Load) -> Size:
        """The elements that one total takes of an operand. A word may serve several steps, or a step take several."""
        return self.links(load) * math.prod(self.sizes[dim] for dim in self.dims(load) if dim >= self.parallel)

    def links(self, load: Load) -> int:
        """How many words a step takes of an operand."""
        return sum(other.memory is load.memory for other in self.inner) if self.chained > 1 else 1

    def reuse(self, access: Access) -> int:
        """How many points of the map have the same elements."""
        dims = self.dims(access)
        return math.prod(n for dim, n in enumerate(self.extents[: self.parallel]) if dim not in dims)

    def packable(self, load: Load, along: int) -> bool:
        """Whether a copy in the order of its use is possible, no larger than it should be, and worth making."""
        dims = self.dims(load)
        if load.symbols or not load.offset.linear or along not in dims or max(dims) < self.parallel:
            return False
        is_fine = load in self.crosswise(along) or (self.stride(load, along) == 1 and self.short_row(load))
        if is_fine and not is_constant(load.memory) and self.reuse(load) <= FEW_USES:
            return False
        length, (low, high) = contents(load.memory).length, bounds(load.offset, self.sizes)
        if math.prod(self.extents[dim] for dim in dims) > typical(length):
            return False
        if is_symbolic(length, low, high, *(self.sizes[dim] for dim in dims)):
            return (
                not is_constant(load.memory)
                and at_most(0, low)
                and at_most(high + 1, length)
                and self.reuse(load) >= WORTH_PACKING
            )
        return is_constant(load.memory) or self.reuse(load) >= WORTH_PACKING

    @cached_property
    def lanes(self) -> int:
        for op in self._ops:
            counted = isinstance(op, scf.For) and all(bound.constant is not None for bound in op.operands[:3])
            if isinstance(op, scf.While | scf.For) and not counted:
                return 0  # each lane would need its own number of steps
        sizes = [contents(access.memory).of.dtype.itemsize for access in (*self.inner, *self.outer)]
        sizes += [value.type.dtype.itemsize for value in (self.reduction.results if self.reduction else ())]
        lanes = self.machine.vector_bytes // max(*sizes, 4 if self.inner_work + self.outer_work else 1, 1)
        return lanes if lanes > 1 else 0

    def lane_factors(self, along: int | None) -> list[Load]:
        """The factors that all lanes share, and that their products can take from any lane of a register."""
        if not self.machine.lane_factors or along is None or along >= self.parallel:
            return []
        return [
            load
            for load in self.inner
            if load.parent is self.reduction
            and load.result.type.bits * self.lanes == 8 * self.machine.vector_bytes
            and self.stride(load, along) == 0
            and all(isinstance(user, Dot) or user.name == "math.fma" for user in load.result.uses)
        ]

    def runs(self, along: int | None) -> list[Load]:
        """Those of them of which a vector holds the next steps, a lane for each."""
        last = len(self.extents) - 1
        return [
            load
            for load in self.lane_factors(along)
            if self.stride(load, last) == load.offset.factor(last) == 1 and self.extents[last] >= self.lanes
        ]

    def short_row(self, load: Load) -> int:
        """The bytes of a row, if it reads a matrix of short rows without gaps; or else 0."""
        steps = sorted((typical(load.offset.factor(dim)), dim) for dim in self.dims(load) if self.sizes[dim] != 1)
        if not load.offset.linear or len(steps) < 2 or [steps[0][0], steps[1][0]] != [1, self.sizes[steps[0][1]]]:
            return 0
        return row if (row := steps[1][0] * load.result.type.dtype.itemsize) <= _SHORT_ROW else 0

    def crosswise(self, along: int | None) -> list[Load]:
        """The shared factors whose lanes each follow a row of their own. A square of them is transposed at a time."""
        last, lanes = len(self.extents) - 1, self.lanes
        if along is None or not along < self.parallel <= last or not lanes or not quotient(self.sizes[last], lanes):
            return []
        return [
            load
            for load in self.inner
            if load.parent is self.reduction
            and load.result.type.bits * lanes == 8 * self.machine.vector_bytes
            and (load.offset.linear and load.offset.factor(last) == self.stride(load, last) == 1)
            and (self.stride(load, along) or 0) > DENSE_STRIDE
            and self.reuse(load) > 1
        ]

    @cached_property
    def adds_apart(self) -> int:
        """The registers that a `kernel.dot` needs if its sum is apart: one for the product, and one for `pairs`."""
        rows = [row for op in self._ops if isinstance(op, Dot) for row in self.machine.dots_of(*op.factors)]
        return max(((not row.fused) + bool(row.pairs and self.chained == 1) for row in rows), default=0)

    @cached_property
    def chained(self) -> int:
        """How many dots a step of its reduction takes one after the other, if several, or else 1."""
        return max(sum(isinstance(op, Dot) for op in self._ops), 1)

    @property
    def is_one_instruction(self) -> bool:
        """Whether a step of its reduction takes no more, besides its loads."""
        return self.inner_work == 1 and not self.adds_apart

    @property
    def cycles(self) -> float:
        """A rough guess at the time of the whole map."""
        work = self.steps * (self.inner_work + len(self.inner)) + self.outer_work + 2 * len(self.outer)
        return self.points * work / (self.lanes or 1) / self.machine.ports
