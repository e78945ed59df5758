"""Matmuls and convolutions, tiled through workgroup memory and registers.

The dimensions that only the first operand moves with are the rows, those of the second the columns, and the rest
the batch. Each of the three is flattened, as are the steps, so a convolution is a matmul with longer index expressions.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pyre.ir import Affine, Op, Value
from pyre_codegen.analysis import BLOCK, decoded_factor, float_sums, moving_loads
from pyre_codegen.kernel import Access, Load, Map, Reduce, needed, stride
from pyre_spirv.codegen.body import Body, Point
from pyre_spirv.codegen.scalars import held
from pyre_spirv.codegen.schedules import Schedule, around, below, power_of_two, when
from pyre_spirv.codegen.shader import Values
from pyre_spirv.codegen.sums import compensated
from pyre_spirv.codegen.trips import budget, trips
from pyre_spirv.limits import Limits

_DEPTH = 16  # steps that are staged at a time
_REGISTERS = 4  # rows, and columns, that one invocation computes
_LANES = 16  # invocations along the rows, and along the columns
_LEAST = 8  # rows, columns and steps, below which sharing the loads gains nothing
_LARGEST_BODY = 80  # ops, since each is repeated for every total of an invocation


def _dims(*ops: Op) -> set[int]:
    offsets = [op.offset for op in ops if isinstance(op, Access)]
    return {variable.position for offset in offsets for variable in offset.variables() if variable.kind == "d"}


@dataclass
class _Side:
    """The rows or the columns. An invocation has `registers` of them, each `lanes` after the last."""

    ops: list[Op]  # that make the operand: a load, or a narrow weight's decoding
    dims: list[int]
    length: int
    lanes: int = 1
    registers: int = 1

    @property
    def value(self) -> Value:
        return self.ops[-1].result

    @property
    def size(self) -> int:
        return self.lanes * self.registers

    @property
    def tiles(self) -> int:
        return -(-self.length // self.size)


class Tiled(Schedule):
    """A workgroup for each tile of the result. The steps keep their order, so any body will do."""

    def __init__(self, op: Map, reduction: Reduce, sides: Sequence[_Side], limits: Limits) -> None:
        self.op, self.reduction, self.sides = op, reduction, sides
        self.batch = [dim for dim in range(len(op.extents)) if all(dim not in side.dims for side in sides)]
        rows, columns = sides
        for side in (columns, rows):
            side.registers = min(_REGISTERS, power_of_two(side.length / _LEAST))
            side.lanes = min(power_of_two(side.length / side.registers), _LANES, limits.invocations // self.invocations)
            self.invocations *= side.lanes
        step_bytes = sum((side.size + 1) * max(side.value.type.dtype.itemsize, 4) for side in sides)
        self.depth = min(
            _DEPTH, power_of_two(reduction.points), power_of_two(limits.shared_bytes // step_bytes + 1) // 2
        )
        self.groups = rows.tiles * columns.tiles * math.prod(op.extents[dim] for dim in self.batch)
        self.slabs = -(-reduction.points // self.depth)
        cost = (self.depth + 2) * (1 + len(self._cells) * trips(reduction.body.block))
        self.reach = max(1, int(budget(limits) // cost))  # slabs in one pass
        self.passes = -(-self.slabs // self.reach)

    @staticmethod
    def of(op: Map, limits: Limits) -> Tiled | None:
        if not (reduction := op.reduction) or reduction.points < _LEAST or len(reduction.walk()) > _LARGEST_BODY:
            return None
        decoding = factor.ops if (factor := decoded_factor(op)) else []
        operands: list[list[Op]] = [[load] for load in moving_loads(reduction) if load not in decoding]
        operands += [decoding] * bool(decoding)
        loads = [each for ops in operands for each in ops if isinstance(each, Access)]
        if len(operands) != 2 or any(each.parent is not reduction for ops in operands for each in ops):
            return None
        used = [*needed(around(reduction)[0], reduction.captures()), reduction]
        if any(isinstance(each, Access) and each not in loads and _dims(each) for op in used for each in op.walk()):
            return None
        if any(symbol.block is reduction.body.block for load in loads for symbol in load.symbols):
            return None
        sides = []
        for ops, other in (operands, operands[::-1]):
            dims = sorted(dim for dim in _dims(*ops) - _dims(*other) if dim < len(op.extents))
            sides.append(_Side(ops, dims, math.prod(op.extents[dim] for dim in dims)))
        outside = [each for each in op.body.block if each is not reduction]
        cost = _REGISTERS**2 * (_DEPTH * trips(reduction.body.block) + trips(outside))  # that no pass can leave out
        if min(side.length for side in sides) < _LEAST or cost > budget(limits):
            return None
        return Tiled(op, reduction, sorted(sides, key=lambda side: side.dims[-1]), limits)  # so that stores coalesce

    def workgroup(self, body: Body, group: Value, invocation: Value) -> None:
        s, (rows, columns), extents = body.shader, self.sides, self.op.extents
        grid = [*(extents[dim] for dim in self.batch), rows.tiles, columns.tiles]
        *batch, row_tile, column_tile = body.point(body.counter(group, self.groups), grid)
        self._body, self._batch = body, dict(zip(self.batch, batch))
        self._invocation = body.counter(invocation, self.invocations)
        self._corner = [row_tile * rows.size, column_tile * columns.size]
        self._lanes = body.point(self._invocation, [rows.lanes, columns.lanes])
        prologue, _ = around(self.reduction)
        body.run(needed(prologue, self.reduction.captures()), ())
        slabs: tuple[Value | int, Value | int] = 0, self.slabs
        if self.passes > 1:
            first = s.op("IMul", s.push_constant(), self.reach)
            slabs = first, s.op("GL.UMin", s.op("IAdd", first, self.reach), self.slabs)
            inits = s.branch(s.op("IEqual", s.push_constant(), 0), self._inits, self._resumed)
        else:
            inits = self._inits()
        each = float_sums(self.reduction) if self.reduction.points > BLOCK else []
        sums = [start + i for start in range(0, len(inits), len(self.reduction.inits)) for i in each]
        totals = compensated(s, sums, inits, self._slab, partial(s.loop, *slabs))
        s.loop(0, len(self._cells), (), lambda cell, _: self._epilogue(cell, totals))

    def _inits(self) -> Values:
        inits, ops = [], needed(around(self.reduction)[0], self.reduction.inits)
        for i, j in self._cells:
            self._body.run(ops, self._point(self._own(0, i), self._own(1, j)))
            inits += self._body.of(self.reduction.inits)
        return inits

    def _resumed(self) -> Values:
        """The totals that the pass before has left."""
        places = [self._place(self._point(self._own(0, i), self._own(1, j))) for i, j in self._cells]
        return [buffer.load(place) for place in places for buffer in self.carried]

    def _place(self, point: Point) -> Value:
        strides = [math.prod(self.op.extents[dim + 1 :]) for dim in range(len(point))]
        return self._body.evaluate(sum((at * stride for at, stride in zip(point, strides)), Affine()))

    @property
    def _cells(self) -> list[tuple[int, int]]:
        return [(i, j) for i in range(self.sides[0].registers) for j in range(self.sides[1].registers)]

    def _own(self, axis: int, register: Affine | int) -> Affine:
        return self._corner[axis] + self._lanes[axis] + register * self.sides[axis].lanes

    def _clamped(self, position: Affine, reach: int, length: int) -> Affine:
        """Past the edge, the last element stands in. What is computed from it is never stored."""
        body = self._body
        return (
            position
            if reach <= length
            else body.counter(body.shader.op("GL.UMin", body.evaluate(position), length - 1), length)
        )

    def _point(self, *positions: Affine) -> Point:
        """The map's point for a row and a column."""
        found = dict(self._batch)
        for side, position in zip(self.sides, positions):
            inside = self._clamped(position, side.tiles * side.size, side.length)
            found |= zip(side.dims, self._body.point(inside, [self.op.extents[dim] for dim in side.dims]))
        return tuple(found[dim] for dim in range(len(found)))

    def _slab(self, slab: Value, totals: Values) -> Values:
        """Stage some steps of both operands, and take them."""
        body, s, steps = self._body, self._body.shader, self.reduction.points
        first = body.counter(slab, self.slabs) * self.depth
        tiles = [self._stage(axis, first) for axis in range(2)]
        s.barrier()
        count = s.op("GL.UMin", body.evaluate(steps - first), self.depth) if steps % self.depth else self.depth
        totals = s.loop(0, count, totals, lambda k, carried: self._step(tiles, body.counter(k, self.depth), carried))
        s.barrier()
        return totals

    def _stage(self, axis: int, first: Affine) -> Value:
        """Copy an operand's part, reading along its contiguous way. A spare column spreads the banks."""
        body, s, side, steps = self._body, self._body.shader, self.sides[axis], self.reduction.points
        tile = s.shared(f"tile{axis}", self.depth * (side.size + 1), held(s, side.value.type))
        along_steps = all(stride(op.offset, side.dims[-1]) != 1 for op in side.ops if isinstance(op, Load))

        def copy(position: Affine) -> None:
            if along_steps:
                at, k = body.point(position, [side.size, self.depth])
            else:
                k, at = body.point(position, [self.depth, side.size])
            step = self._clamped(first + k, self.slabs * self.depth, steps)
            positions = [corner + at * (i == axis) for i, corner in enumerate(self._corner)]
            body.run(side.ops, self._point(*positions) + body.point(step, self.reduction.extents))
            (value,) = body.of([side.value])
            s.store(value, tile, body.evaluate(k * (side.size + 1) + at))

        count, invocation = side.size * self.depth, body.evaluate(self._invocation)
        for start in range(0, count, self.invocations):
            below(s, invocation, self.invocations, count - start, partial(copy, self._invocation + start))
        return tile

    def _step(self, tiles: Values, k: Affine, totals: Values) -> Values:
        body, block, (rows, columns) = self._body, self.reduction.body.block, self.sides
        a, b = (
            [
                body.shader.load(tile, body.evaluate(k * (side.size + 1) + lane + i * side.lanes))
                for i in range(side.registers)
            ]
            for side, tile, lane in zip(self.sides, tiles, self._lanes)
        )
        staged, updated = (rows.ops[-1], columns.ops[-1]), list[Value]()
        ops = needed([op for op in block if op not in staged], block.terminator.operands)
        for i, j in self._cells:
            body.values.update(zip(block.arguments, totals[len(updated) :]))
            body.values |= {rows.value: a[i], columns.value: b[j]}
            body.run(ops, ())
            updated += body.of(block.terminator.operands)
        return updated

    def _epilogue(self, cell: Value, totals: Values) -> Values:
        """It is a loop, so that its code is there once. Selects pick the totals, which thus stay in registers."""
        body, s, results = self._body, self._body.shader, self.reduction.results
        chosen = list(totals[: len(results)])
        for n in range(1, len(self._cells)):
            chosen = [s.select(s.op("IEqual", cell, n), a, b) for a, b in zip(totals[n * len(results) :], chosen)]
        registers = body.point(body.counter(cell, len(self._cells)), [side.registers for side in self.sides])
        positions = [self._own(axis, register) for axis, register in enumerate(registers)]
        inside = [s.op("ULessThan", body.evaluate(at), side.length) for at, side in zip(positions, self.sides)]
        body.values.update(zip(results, chosen))
        prologue, epilogue = around(self.reduction)

        def finish() -> None:
            point = self._point(*positions)
            if self.passes == 1:
                body.run(prologue + epilogue, point)
                return
            for buffer, total in zip(self.carried, chosen):
                buffer.store(self._place(point), total)
            when(s, s.op("IEqual", s.push_constant(), self.passes - 1), lambda: body.run(prologue + epilogue, point))

        when(s, s.op("LogicalAnd", *inside), finish)
        return ()
