"""The loops of a kernel on a microcontroller, where time is the number of instructions.

A tile of totals stays in registers and shares its loads, and short loops are unrolled. There is no code for edges:
where tiles do not divide an extent, the last one steps back and computes some points again. With a vector
unit, each of a tile's points is a vector.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import product

from pyre.ir import Affine, Op, Value, i32, i64
from pyre_codegen.analysis import Analysis
from pyre_codegen.analysis.work import rough_size
from pyre_codegen.kernel import Load, Map, Reduce, needed
from pyre_codegen.machine import Machine
from pyre_codegen.schedule.body import Body
from pyre_codegen.schedule.emitter import Emitter, Register, Registers
from pyre_codegen.schedule.long_sums import Blocks
from pyre_codegen.schedule.places import LANE, Place, Vector
from pyre_codegen.tiling.micro import UNROLLED, Point, ScalarCosts, costs_of
from pyre_codegen.tiling.word_products import WordProduct

_SHORT_EPILOGUE = 8  # ops on vectors; more would find no registers beside the totals

_EXTENSIONS = {"arith.mulsi_extended": "arith.extsi", "arith.mului_extended": "arith.extui"}

Totals = dict[Point, Registers]


class ScalarNest:
    tasks = 1

    def __init__(self, op: Map, machine: Machine) -> None:
        assert op.tiling
        self._op, self._tile = op, op.tiling.sizes(len(op.extents))
        self._costs = costs_of(Analysis(op, machine), op.tiling)

    def emit(self, emitter: Emitter, values: Mapping[Value, Register], *_: object) -> None:
        """It has one task, and no caches to plan for."""
        extents = self._op.all_extents

        def nest(place: Place, dim: int) -> Registers:
            if dim == len(self._tile):
                _Tile(emitter, self._op, values, self._costs).emit(place)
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

    def __init__(self, emitter: Emitter, op: Map, values: Mapping[Value, Register], costs: ScalarCosts) -> None:
        assert op.tiling
        self._along, self._lanes = op.tiling.along, op.tiling.lanes
        sizes = (replace(op.tiling, width=1) if self._lanes else op.tiling).sizes(len(op.extents))
        self._emitter, self._op, self._values, self._sizes = emitter, op, values, sizes
        self._unrolling, self._words = costs.unrolling(sizes), costs.words
        # The longest side changes slowest, so that the loads which stay in registers are those of the shorter one.
        order = sorted(range(len(sizes)), key=lambda dim: -sizes[dim])
        self._points = sorted(product(*map(range, sizes)), key=lambda point: [point[dim] for dim in order])

    def emit(self, place: Place) -> None:
        *ops, _ = self._op.body.block
        reduction, lanes = self._op.reduction, self._lanes
        vectors = {point: Vector(dict(self._values), lanes=lanes) for point in self._points}
        if lanes and self._along is not None:
            place = place.spanning(self._along, LANE, lanes)
        if not reduction:
            self._run(ops, place, vectors)
            return
        rest = [op for op in ops if op is not reduction]
        self._run(needed(rest, [*reduction.inits, *reduction.captures()]), place, vectors)
        totals: Totals = {point: self._spread(reduction.inits, vector) for point, vector in vectors.items()}
        self._blocks = Blocks(self._emitter, reduction, totals, reduction.points)
        totals = self._blocks.finish(self._reduce(reduction, place, len(self._sizes), vectors, totals))
        stores = [op for op in rest if not op.results]
        epilogue = needed(rest, [value for op in stores for value in (*op.operands, *op.captures())], stores)
        size = rough_size(epilogue)
        if len(self._points) > 1 and (size > _SHORT_EPILOGUE if lanes else len(self._points) * size > UNROLLED):
            self._finish_in_a_loop(reduction, epilogue, place, totals)
        else:
            self._finish(reduction, epilogue, place, totals)

    def _spread(self, values: Sequence[Value], vector: Vector) -> Registers:
        return [self._emitter.splat(vector.values[value], vector.lanes) for value in values]

    def _body(self, place: Place, point: Point) -> Body:
        dims = *(dim + step for dim, step in zip(place.dims, point)), *place.dims[len(point) :]
        return Body(self._emitter, replace(place, dims=dims))

    def _run(self, ops: Sequence[Op], place: Place, vectors: Mapping[Point, Vector]) -> None:
        """Point by point, so that few values are live. What several points load is loaded once."""
        loaded: dict[Hashable, Registers] = {}
        for point, vector in vectors.items():
            body = self._body(place, point)
            for op in ops:
                if isinstance(op, Load):
                    key = body.offset(op), *(vector.values[value] for value in op.operands)
                    results = loaded[key] = loaded.get(key) or body.emit(op, vector)
                elif op.name in _EXTENSIONS:
                    results = self._whole_product(_EXTENSIONS[op.name], *self._spread(op.operands, vector))
                else:
                    results = body.emit(op, vector)
                vector.values.update(zip(op.results, results, strict=True))

    def _whole_product(self, extension: str, a: Register, b: Register) -> Registers:
        """Its low and its high word. LLVM knows the latter only as a part of a product of extended vectors."""
        compute = self._emitter.compute
        wide = compute("arith.muli", *(compute(extension, factor, type=i64) for factor in (a, b)))
        high = compute("arith.shrui", wide, self._emitter.constant(32, i64))
        return compute("arith.muli", a, b), compute("arith.trunci", high, type=i32)

    def _step_by_words(self, words: WordProduct, place: Place, vectors: Mapping[Point, Vector], now: Totals) -> Totals:
        emitter, totals, type = self._emitter, dict(now), words.loads[0].result.type
        for point, vector in vectors.items():
            body = self._body(place, point)
            lhs, rhs = (emitter.load(body.locate(load, vector, type)[0], i32) for load in words.loads)
            totals[point] = [emitter.dot((type, type), lhs, rhs, *now[point])]
        return totals

    def _reduce(
        self, reduction: Reduce, place: Place, dim: int, vectors: Mapping[Point, Vector], totals: Totals
    ) -> Totals:
        """The loops of the reduction from `dim` on."""
        extents = self._op.all_extents
        *ops, end = reduction.body.block
        if dim == len(extents) and self._words:
            return self._step_by_words(self._words, place, vectors, totals)
        if dim == len(extents):
            for point, vector in vectors.items():
                vector.values.update(zip(reduction.body.arguments, totals[point]))
            self._run(ops, place, vectors)
            return {point: self._spread(end.operands, vector) for point, vector in vectors.items()}
        span = self._words.depth if self._words and dim == len(extents) - 1 else 1

        def steps(at: Place, count: int, now: Totals) -> Totals:
            for step in range(count):
                now = self._reduce(reduction, at.moved(dim, step * span), dim + 1, vectors, now)
            return now

        extent, unrolled = extents[dim] // span, self._unrolling[dim - len(self._sizes)]
        turns = extent // unrolled
        each = -(-extent // turns) * math.prod(extents[dim + 1 :])  # with its share of the steps left over

        def turn(i: Register, now: Totals) -> Totals:
            return steps(_counting(place, dim, i, turns, unrolled * span), unrolled, now)

        totals = self._blocks.carry(turns, each, totals, turn, outermost=dim == len(self._sizes))
        return steps(place.moved(dim, turns * unrolled * span), extent % unrolled, totals)

    def _finish(self, reduction: Reduce, epilogue: Sequence[Op], place: Place, totals: Totals) -> None:
        vectors = {
            point: Vector({**self._values, **dict(zip(reduction.results, each))}, lanes=self._lanes)
            for point, each in totals.items()
        }
        self._run(epilogue, place, vectors)

    def _finish_in_a_loop(self, reduction: Reduce, epilogue: Sequence[Op], place: Place, totals: Totals) -> None:
        """Pass the totals through the stack. The loop goes along the side on which more of the loads differ."""
        emitter, loads = self._emitter, [op for op in epilogue if isinstance(op, Load)]
        sides = [dim for dim, size in enumerate(self._sizes) if size > 1]
        dim = max(sides, key=lambda side: (sum(load.offset.factor(side) != 0 for load in loads), self._sizes[side]))
        count, row = self._sizes[dim], [point for point in totals if point[dim] == 0]
        lanes, pitch = self._lanes, self._lanes or 1
        spills = [(type, emitter.stack(len(totals) * pitch * type.dtype.itemsize)) for type in reduction.result_types]
        for point, registers in totals.items():
            slot = row.index((*point[:dim], 0, *point[dim + 1 :])) * count + point[dim]
            for (type, spill), register in zip(spills, registers):
                emitter.store(emitter.address(spill, type, slot * pitch), register)

        def turn(i: Register, _: Registers) -> Registers:
            first = emitter.compute("arith.muli", i, emitter.index(lanes)) if lanes else i
            starts = [(type, emitter.address(spill, type, first)) for type, spill in spills]
            some: Totals = {
                point: [
                    emitter.load(emitter.address(start, type, k * count * pitch), type, lanes) for type, start in starts
                ]
                for k, point in enumerate(row)
            }
            self._finish(reduction, epilogue, place.counting(dim, i, count), some)
            return ()

        emitter.loop(emitter.index(0), emitter.index(count), (), turn)


def _counting(place: Place, dim: int, i: Register, count: int, step: int) -> Place:
    return place.counting(dim, i, count, step) if count > 1 else place
