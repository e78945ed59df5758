"""The loops of a kernel on a core without vectors, where time is the number of instructions.

A tile of totals stays in registers and shares its loads, and short loops are unrolled. There is no code for edges:
where tiles do not divide an extent, the last one steps back and computes some points again.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import product

from pyre.ir import Affine, Op, Value
from pyre_codegen.analysis import Analysis
from pyre_codegen.kernel import Load, Map, Reduce, needed
from pyre_codegen.machine import Machine
from pyre_codegen.micro.tiling import UNROLLED, Point, ScalarCosts, rough_size
from pyre_codegen.schedule.blocks import Blocks
from pyre_codegen.schedule.body import Body, Place, Vector
from pyre_codegen.schedule.emitter import Emitter, Register, Registers

Totals = dict[Point, Registers]


class ScalarNest:
    tasks = 1

    def __init__(self, op: Map, machine: Machine) -> None:
        assert op.tiling
        self._op, self._tile = op, op.tiling.sizes(len(op.extents))
        self._unrolling = ScalarCosts(Analysis(op, machine)).unrolling(self._tile)

    def emit(self, emitter: Emitter, values: Mapping[Value, Register], *_: object) -> None:
        """It has one task, and no caches to plan for."""
        extents = self._op.all_extents

        def nest(place: Place, dim: int) -> Registers:
            if dim == len(self._tile):
                _Tile(emitter, self._op, values, self._tile, self._unrolling).emit(place)
                return ()
            extent, size = extents[dim], self._tile[dim]

            def turn(i: Register, _: Registers) -> Registers:
                if extent % size == 0:
                    return nest(_counting(place, dim, i, extent // size, size), dim + 1)
                start = emitter.compute("arith.muli", i, emitter.index(size))
                start = emitter.compute("arith.minui", start, emitter.index(extent - size))
                return nest(place.counting(dim, start, extent - size + 1), dim + 1)

            return emitter.loop(emitter.index(0), emitter.index(math.ceil(extent / size)), (), turn)

        nest(Place((Affine(),) * len(extents)), 0)


class _Tile:
    """Emits the points of one tile: the start of their totals, the reduction, and what follows it."""

    def __init__(
        self, emitter: Emitter, op: Map, values: Mapping[Value, Register], sizes: Point, unrolling: Point
    ) -> None:
        self._emitter, self._op, self._values, self._sizes, self._unrolling = emitter, op, values, sizes, unrolling
        # The longest side changes slowest, so that the loads which stay in registers are those of the shorter one.
        order = sorted(range(len(sizes)), key=lambda dim: -sizes[dim])
        self._points = sorted(product(*map(range, sizes)), key=lambda point: [point[dim] for dim in order])

    def emit(self, place: Place) -> None:
        *ops, _ = self._op.body.block
        reduction, vectors = self._op.reduction, {point: Vector(dict(self._values)) for point in self._points}
        if not reduction:
            self._run(ops, place, vectors)
            return
        rest = [op for op in ops if op is not reduction]
        self._run(needed(rest, [*reduction.inits, *reduction.captures()]), place, vectors)
        totals: Totals = {point: [v.values[init] for init in reduction.inits] for point, v in vectors.items()}
        self._blocks = Blocks(self._emitter, reduction, totals, reduction.points)
        totals = self._blocks.finish(self._reduce(reduction, place, len(self._sizes), vectors, totals))
        stores = [op for op in rest if not op.results]
        epilogue = needed(rest, [value for op in stores for value in (*op.operands, *op.captures())], stores)
        if len(self._points) * rough_size(epilogue) > UNROLLED and len(self._points) > 1:
            self._finish_in_a_loop(reduction, epilogue, place, totals)
        else:
            self._finish(reduction, epilogue, place, totals)

    def _run(self, ops: Sequence[Op], place: Place, vectors: Mapping[Point, Vector]) -> None:
        """Point by point, so that few values are live. What several points load is loaded once."""
        loaded: dict[Hashable, Registers] = {}
        for point, vector in vectors.items():
            at = Place(
                (*(dim + step for dim, step in zip(place.dims, point)), *place.dims[len(point) :]),
                place.extents,
                place.registers,
            )
            body = Body(self._emitter, at)
            for op in ops:
                if isinstance(op, Load):
                    key = body.offset(op), *(vector.values[value] for value in op.operands)
                    results = loaded[key] = loaded.get(key) or body.emit(op, vector)
                else:
                    results = body.emit(op, vector)
                vector.values.update(zip(op.results, results, strict=True))

    def _reduce(
        self, reduction: Reduce, place: Place, dim: int, vectors: Mapping[Point, Vector], totals: Totals
    ) -> Totals:
        """The loops of the reduction from `dim` on."""
        extents = self._op.all_extents
        *ops, end = reduction.body.block
        if dim == len(extents):
            for point, vector in vectors.items():
                vector.values.update(zip(reduction.body.arguments, totals[point]))
            self._run(ops, place, vectors)
            return {point: [vector.values[value] for value in end.operands] for point, vector in vectors.items()}

        def steps(at: Place, count: int, now: Totals) -> Totals:
            for step in range(count):
                now = self._reduce(reduction, at.moved(dim, step), dim + 1, vectors, now)
            return now

        extent, unrolled = extents[dim], self._unrolling[dim - len(self._sizes)]
        turns = extent // unrolled
        each = -(-extent // turns) * math.prod(extents[dim + 1 :])  # with its share of the steps left over

        def turn(i: Register, now: Totals) -> Totals:
            return steps(_counting(place, dim, i, turns, unrolled), unrolled, now)

        totals = self._blocks.carry(turns, each, totals, turn, outermost=dim == len(self._sizes))
        return steps(place.moved(dim, turns * unrolled), extent % unrolled, totals)

    def _finish(self, reduction: Reduce, epilogue: Sequence[Op], place: Place, totals: Totals) -> None:
        vectors = {point: Vector({**self._values, **dict(zip(reduction.results, t))}) for point, t in totals.items()}
        self._run(epilogue, place, vectors)

    def _finish_in_a_loop(self, reduction: Reduce, epilogue: Sequence[Op], place: Place, totals: Totals) -> None:
        """Pass the totals through the stack. The loop goes along the side on which more of the loads differ."""
        emitter, loads = self._emitter, [op for op in epilogue if isinstance(op, Load)]
        sides = [dim for dim, size in enumerate(self._sizes) if size > 1]
        dim = max(sides, key=lambda side: (sum(load.offset.factor(side) != 0 for load in loads), self._sizes[side]))
        count, row = self._sizes[dim], [point for point in totals if point[dim] == 0]
        spills = [(type, emitter.stack(len(totals) * type.dtype.itemsize)) for type in reduction.result_types]
        for point, registers in totals.items():
            slot = row.index((*point[:dim], 0, *point[dim + 1 :])) * count + point[dim]
            for (type, spill), register in zip(spills, registers):
                emitter.store(emitter.address(spill, type, slot), register)

        def turn(i: Register, _: Registers) -> Registers:
            starts = [(type, emitter.address(spill, type, i)) for type, spill in spills]
            some: Totals = {
                point: [emitter.load(emitter.address(start, type, k * count), type) for type, start in starts]
                for k, point in enumerate(row)
            }
            self._finish(reduction, epilogue, place.counting(dim, i, count), some)
            return ()

        emitter.loop(emitter.index(0), emitter.index(count), (), turn)


def _counting(place: Place, dim: int, i: Register, count: int, step: int) -> Place:
    return place.counting(dim, i, count, step) if count > 1 else place
