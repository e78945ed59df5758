"""Chooses a kernel's tile on a microcontroller, where time is the number of instructions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import combinations, product

from pyre.ir import Op
from pyre_codegen.analysis import Analysis
from pyre_codegen.analysis.work import rough_size
from pyre_codegen.kernel import Load, Store, Tiling
from pyre_codegen.tiling.word_products import WordProduct

UNROLLED = 160  # the most instructions that unrolling may put into one loop or one epilogue
_WORTH_TILING = 256  # steps of the whole kernel
_TILE_SETUP = 16  # instructions for the addresses and the loops of a tile

Point = tuple[int, ...]  # within a tile


def is_in_place(analysis: Analysis) -> bool:
    """Whether it reads what it writes, so that no point may be computed twice."""
    stored = {access.memory for access in analysis.outer if isinstance(access, Store)}
    return any(isinstance(a, Load) and a.memory in stored for a in (*analysis.inner, *analysis.outer))


def costs_of(analysis: Analysis, tiling: Tiling) -> ScalarCosts:
    """The model that such a tile is chosen by."""
    if tiling.lanes and tiling.along is not None:
        return VectorCosts(analysis, tiling.along, tiling.lanes)
    found = WordProduct.of(analysis)
    return WordCosts(analysis, found) if found else ScalarCosts(analysis)


class ScalarCosts:
    words: WordProduct | None = None

    def __init__(self, analysis: Analysis, spans: Mapping[int, int] = {}) -> None:
        """`spans` has the dimensions along which one instruction takes several steps. Tiles count those as one."""
        self._analysis, self._reduction = analysis, analysis.reduction
        self._spans = [spans.get(dim, 1) for dim in range(len(analysis.extents))]
        self._extents = [math.ceil(extent / span) for extent, span in zip(analysis.extents, self._spans)]
        self._room = 0 if analysis.machine.small_code else UNROLLED
        self._step_size = rough_size(self._reduction.walk()) if self._reduction else 0
        self._outer_size = rough_size(analysis.op.walk()) - self._step_size

    def best_tiling(self) -> Tiling:
        sides = [(dim, size) for dim, size in enumerate(min(self._tiles(), key=self._cost)) if size > 1]
        (along, width), (across, height), *_ = [*reversed(sides), (None, 1), (None, 1)]
        return Tiling(along, 0, width, across, height)

    @property
    def least(self) -> float:
        """The instructions of the whole kernel with its best tile."""
        return min(map(self._cost, self._tiles()))

    def _tiles(self) -> list[Point]:
        """Those of up to two dimensions that fit the registers."""
        analysis, extents = self._analysis, self._analysis.op.extents
        in_place = is_in_place(analysis)
        most = min(analysis.machine.registers, self._room // (self._step_size or 4 * self._outer_size or 1))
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
        factors, room = [], self._room // (math.prod(tile) * self._step_size or 1)
        for extent in reversed(self._extents[len(tile) :]):
            most = max(min(room, extent if extent < 12 else 8), 1)
            even = max(n for n in range(1, most + 1) if extent % n == 0)
            factors.append(most if even == 1 and most >= 4 else even)
            room = room // extent if factors[-1] == extent else 0
        return tuple(reversed(factors))

    def _cost(self, tile: Point) -> float:
        """The instructions of the whole kernel."""
        analysis, points, unrolling = self._analysis, math.prod(tile), self.unrolling(tile)
        total = float(self._turn(tile + unrolling))
        for extent, factor in reversed(list(zip(self._extents[len(tile) :], unrolling))):
            if factor < extent:  # it starts its pointers, and moves them in each turn
                total = (total + len(analysis.inner) + 1) * extent / factor + 2 * len(analysis.inner) + 2
        total += points * (self._outer_size - len(analysis.outer)) + sum(self._loads(tile, analysis.outer))
        return math.prod(math.ceil(extent / size) for extent, size in zip(self._extents, tile)) * (total + _TILE_SETUP)

    def _turn(self, box: Point) -> int:
        """The instructions for a box of steps."""
        loads = self._analysis.inner
        return sum(self._distinct(load, box) for load in loads) + math.prod(box) * (self._step_size - len(loads))

    def _distinct(self, load: Load, box: Point) -> int:
        """The elements that a box of steps loads. The windows of neighbours overlap."""
        if load.symbols or not load.offset.linear:
            return self._loads(box, [load])[0]
        offsets = {0}
        for dim, size in enumerate(box):
            step = self._spans[dim] * load.offset.factor(dim)
            offsets = {offset + i * step for offset in offsets for i in range(size)}
        return len(offsets)


class WordCosts(ScalarCosts):
    """Each step loads a word of either factor, and takes one dot instruction, or two if it widens bytes first."""

    def __init__(self, analysis: Analysis, words: WordProduct) -> None:
        super().__init__(analysis, {len(analysis.extents) - 1: words.depth})
        self.words, self._parts = words, words.depth // words.row.depth
        self._step_size = 2 + 2 * self._parts

    def _fits(self, tile: Point) -> bool:
        loads = self._loads(tile, self._analysis.inner)
        return math.prod(tile) + self._parts * (min(loads) + 1) + 4 <= self._analysis.machine.registers

    def _turn(self, box: Point) -> int:
        each = 1 + self._parts * (self._parts > 1)
        return each * sum(self._loads(box, self._analysis.inner)) + math.prod(box) * self._parts


class VectorCosts(ScalarCosts):
    """A tile is one vector wide, which may span several registers, and its rows share the vectors that they load."""

    def __init__(self, analysis: Analysis, along: int, lanes: int) -> None:
        super().__init__(analysis, {along: lanes})
        self._along, self._lanes = along, lanes
        self._vectors = [load for load in analysis.inner if along in analysis.dims(load)]

    def best_tiling(self) -> Tiling:
        rows = super().best_tiling()
        return Tiling(self._along, self._lanes, self._lanes, rows.along, rows.width)

    def _tiles(self) -> list[Point]:
        return [tile for tile in super()._tiles() if tile[self._along] == 1 and math.prod(tile) == max(tile)]

    def _fits(self, tile: Point) -> bool:
        """Besides the totals, there are the operands of a step, and those that a later step shares."""
        unit, rows = self._analysis.machine.vector_unit, math.prod(tile)
        assert unit
        room = unit.registers // math.ceil(4 * self._lanes / unit.bytes)
        totals = rows * len(self._reduction.results) if self._reduction else room
        box = tile + self.unrolling(tile)
        kept = sum(min(self._loads(box, [load])[0] - self._distinct(load, box), rows) for load in self._vectors)
        return totals + kept + max(self._step_size // 2, 2) <= room and 2 * rows <= self._analysis.machine.registers

    def _turn(self, box: Point) -> int:
        """A vector's address takes an instruction, and so does widening it."""
        return super()._turn(box) + 2 * sum(self._loads(box, self._vectors))
