"""Chooses a kernel's tile on a core without vectors, where time is the number of instructions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import combinations, product

from pyre.ir import ConstantLike, Op, Terminator
from pyre_codegen.analysis import Analysis
from pyre_codegen.kernel import Load, Map, Store, Tiling

UNROLLED = 160  # the most instructions that unrolling may put into one loop or one epilogue
_WORTH_TILING = 256  # steps of the whole kernel
_TILE_SETUP = 16  # instructions for the addresses and the loops of a tile

Point = tuple[int, ...]  # within a tile


def rough_instructions(op: Map) -> int:
    return math.prod(op.all_extents) * rough_size((op.reduction or op).walk())


def rough_size(ops: Iterable[Op]) -> int:
    """About how many instructions they make. A load extends for free, and a store truncates."""
    free = ("arith.ext", "arith.trunci", "arith.bitcast", "arith.index_cast", "builtin.", "kernel.map", "kernel.reduce")
    return sum(not (op.name.startswith(free) or op.traits & {ConstantLike, Terminator}) for op in ops)


class ScalarCosts:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._reduction = analysis, analysis.reduction
        self._step_size = rough_size(self._reduction.walk()) if self._reduction else 0
        self._outer_size = rough_size(analysis.op.walk()) - self._step_size

    def best_tiling(self) -> Tiling:
        sides = [(dim, size) for dim, size in enumerate(min(self._tiles(), key=self._cost)) if size > 1]
        (along, width), (across, height), *_ = [*reversed(sides), (None, 1), (None, 1)]
        return Tiling(along, 0, width, across, height)

    def _tiles(self) -> list[Point]:
        """Those of up to two dimensions that fit the registers."""
        analysis, extents = self._analysis, self._analysis.op.extents
        stored = {access.memory for access in analysis.outer if isinstance(access, Store)}
        in_place = any(isinstance(a, Load) and a.memory in stored for a in (*analysis.inner, *analysis.outer))
        most = min(analysis.machine.registers, UNROLLED // (self._step_size or 4 * self._outer_size or 1))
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

    def unrolling(self, tile: Point) -> Point:
        """For each dimension of the reduction, the steps in one turn of its loop. Any that are left over follow it."""
        factors, room = [], UNROLLED // (math.prod(tile) * self._step_size or 1)
        for extent in reversed(self._analysis.extents[len(tile) :]):
            most = max(min(room, extent if extent < 12 else 8), 1)
            even = max(n for n in range(1, most + 1) if extent % n == 0)
            factors.append(most if even == 1 and most >= 4 else even)
            room = room // extent if factors[-1] == extent else 0
        return tuple(reversed(factors))

    def _cost(self, tile: Point) -> float:
        """The instructions of the whole kernel."""
        analysis, points, unrolling = self._analysis, math.prod(tile), self.unrolling(tile)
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
