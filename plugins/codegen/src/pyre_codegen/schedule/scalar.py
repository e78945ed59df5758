"""The loops of a kernel on a core without vectors, where time is the number of instructions.

A tile of totals stays in registers and shares its loads, and short loops are unrolled. There is no code for edges:
where tiles do not divide an extent, the last one steps back and computes some points again.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import combinations, product

from pyre.ir import Affine, ConstantLike, Op, Terminator, Value
from pyre_codegen.analysis import Analysis
from pyre_codegen.kernel import Load, Map, Reduce, Store, needed
from pyre_codegen.machine import Machine
from pyre_codegen.schedule.blocks import Blocks
from pyre_codegen.schedule.body import Body, Place, Vector
from pyre_codegen.schedule.emitter import Emitter, Register, Registers

_UNROLLED = 160  # the most instructions that unrolling may put into one loop or one epilogue
_WORTH_TILING = 256  # steps of the whole kernel
_TILE_SETUP = 16  # instructions for the addresses and the loops of a tile

Point = tuple[int, ...]  # within a tile
Totals = dict[Point, Registers]


def rough_instructions(op: Map) -> int:
    return math.prod(op.all_extents) * _size((op.reduction or op).walk())


class ScalarNest:
    tasks = 1

    def __init__(self, op: Map, machine: Machine) -> None:
        self._analysis, self._reduction = Analysis(op, machine), op.reduction
        self._step_size = _size(self._reduction.walk()) if self._reduction else 0
        self._outer_size = _size(op.walk()) - self._step_size
        self._tile = min(self._tiles(), key=self._cost)

    # Choosing a tile

    def _tiles(self) -> list[Point]:
        """Those of up to two dimensions that fit the registers."""
        analysis, extents = self._analysis, self._analysis.op.extents
        stored = {access.memory for access in analysis.outer if isinstance(access, Store)}
        in_place = any(isinstance(a, Load) and a.memory in stored for a in (*analysis.inner, *analysis.outer))
        most = min(analysis.machine.registers, _UNROLLED // (self._step_size or 4 * self._outer_size or 1))
        if analysis.op.points * analysis.steps < _WORTH_TILING:
            most = 1
        sizes = [
            [{dim: size} for size in range(2, min(extent, most) + 1) if not (in_place and extent % size)]
            for dim, extent in enumerate(extents)
        ]
        pairs = [a | b for first, second in combinations(sizes, 2) for a, b in product(first, second)]
        singles = [single for options in sizes for single in options]
        tiles = [tuple(chosen.get(dim, 1) for dim in range(len(extents))) for chosen in (*singles, *pairs)]
        return [(1,) * len(extents), *(tile for tile in tiles if math.prod(tile) <= most and self._fits(tile))]

    def _loads(self, tile: Point, accesses: Sequence[Op]) -> list[int]:
        """How many elements a tile needs of each."""
        return [math.prod(n for d, n in enumerate(tile) if d in self._analysis.dims(access)) for access in accesses]

    def _fits(self, tile: Point) -> bool:
        """Besides the totals, there are the loads that rows share, a pointer for each, and some temporaries."""
        totals = sum(math.ceil(type.bits / 32) for type in self._reduction.result_types) if self._reduction else 0
        loads = self._loads(tile, self._analysis.inner)
        taken = totals * math.prod(tile) + sum(loads) - max(loads, default=0) + len(loads) + 3 + self._step_size // 2
        return taken <= self._analysis.machine.registers

    def _unrolling(self, tile: Point) -> Point:
        """For each dimension of the reduction, the steps in one turn of its loop. Any that are left over follow it."""
        factors, room = [], _UNROLLED // (math.prod(tile) * self._step_size or 1)
        for extent in reversed(self._analysis.extents[len(tile) :]):
            most = max(min(room, extent if extent < 12 else 8), 1)
            even = max(n for n in range(1, most + 1) if extent % n == 0)
            factors.append(most if even == 1 and most >= 4 else even)
            room = room // extent if factors[-1] == extent else 0
        return tuple(reversed(factors))

    def _cost(self, tile: Point) -> float:
        """The instructions of the whole kernel."""
        analysis, points, unrolling = self._analysis, math.prod(tile), self._unrolling(tile)
        each = sum(self._distinct(load, tile + unrolling) for load in analysis.inner)
        each += points * math.prod(unrolling) * (self._step_size - len(analysis.inner))
        total = float(each)
        for extent, factor in reversed(list(zip(analysis.extents[len(tile) :], unrolling))):
            if factor < extent:  # it starts its pointers, and moves them in each turn
                total = (total + len(analysis.inner) + 1) * extent / factor + 2 * len(analysis.inner) + 2
        total += points * (self._outer_size - len(analysis.outer)) + sum(self._loads(tile, analysis.outer))
        return math.prod(math.ceil(extent / size) for extent, size in zip(analysis.extents, tile)) * (
            total + _TILE_SETUP
        )

    def _distinct(self, load: Load, box: Point) -> int:
        """The elements that a box of steps loads. The windows of neighbours overlap."""
        if load.symbols or not load.offset.linear:
            return self._loads(box, [load])[0]
        offsets = {0}
        for dim, size in enumerate(box):
            offsets = {offset + i * load.offset.factor(dim) for offset in offsets for i in range(size)}
        return len(offsets)

    # Emitting it

    def emit(self, emitter: Emitter, values: Mapping[Value, Register], *_: object) -> None:
        """It has one task, and no caches to plan for."""
        extents = self._analysis.extents

        def nest(place: Place, dim: int) -> Registers:
            if dim == len(self._tile):
                _Tile(emitter, self._analysis.op, values, self._tile, self._unrolling(self._tile)).emit(place)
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
        if len(self._points) * _size(epilogue) > _UNROLLED and len(self._points) > 1:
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


def _size(ops: Iterable[Op]) -> int:
    """About how many instructions they make. A load extends for free, and a store truncates."""
    free = ("arith.ext", "arith.trunci", "arith.bitcast", "arith.index_cast", "builtin.", "kernel.map", "kernel.reduce")
    return sum(not (op.name.startswith(free) or op.traits & {ConstantLike, Terminator}) for op in ops)
