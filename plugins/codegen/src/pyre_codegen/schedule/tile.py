"""Emits one tile of a kernel: its reduction in registers, and then its epilogue."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from pyre.ir import Op, Size, Value, i1
from pyre.ir.sizes import ceiling, is_symbolic, largest, natural
from pyre_codegen.analysis import Analysis
from pyre_codegen.kernel import Dot, Index, Load, Reduce, Store, Tiling, needed, neutral
from pyre_codegen.schedule.accesses import Runs
from pyre_codegen.schedule.body import Body
from pyre_codegen.schedule.emitter import Emitter, Mask, Register, Registers
from pyre_codegen.schedule.long_sums import Blocks
from pyre_codegen.schedule.places import LANE, ROW, Place, Vector
from pyre_codegen.schedule.traffic import Traffic

_UNROLLED_EPILOGUE = 200  # instructions; a longer one loops over the rows
_SHARED_EPILOGUE = 4  # ops and accesses, from which tiles of several heights share them
_LONG_REDUCTION = 32  # steps, after which passing the totals through the stack costs next to nothing
_UNROLLED_STEPS = 3  # a reduction loop this short is unrolled, if its body is small
_UNROLLED_OPS = 100
_MOST_FIELDS = 8
_LOW = 2  # rows
_TURN_OPS = 60  # that unrolling may put into one turn of a long loop
_WORTH_UNROLLING = 50_000  # cycles

Totals = dict[tuple[int, int, int], Registers]  # by the row, the first lane and the number of lanes
StepHook = Callable[[Body, Vector], None]


class _Spills(NamedTuple):
    """Room on the stack for each result of a reduction, with rows that are `pitch` elements apart."""

    pitch: int
    places: Registers


@dataclass
class Tile:
    """`values` holds what the kernel captures. `each_step` adds to the reduction's innermost loop."""

    emitter: Emitter
    analysis: Analysis
    tiling: Tiling
    values: Mapping[Value, Register]
    traffic: Traffic
    each_step: StepHook | None = None
    each_low_step: StepHook | None = None  # takes its place in a tile of few rows
    early: Sequence[Load | Store] = ()  # whose lines it asks for before the reduction
    _fetches_by_step: bool = False
    _runs: Runs = field(default_factory=lambda: Runs({}))
    _blocks: Blocks[tuple[int, int, int]] = field(init=False)

    def emit(self, place: Place, height: int | Register, width: int, mask: Mask | None = None) -> None:
        """`place` is the tile's first point. At an edge it is smaller, and its last vector may have a mask."""
        analysis, along = self.analysis, self.tiling.along
        if along is not None and along < analysis.parallel:
            place = place.spanning(along, LANE, width)
        if isinstance(height, int):
            self._emit(place, height, width, mask)
        elif analysis.steps < _LONG_REDUCTION or analysis.outer_work + len(analysis.outer) < _SHARED_EPILOGUE:
            self._for_height(height, self.tiling.height, lambda rows: self._emit(place, rows, width, mask))
        else:
            spills = self._spills(self.tiling.height, width)
            self._for_height(height, self.tiling.height, lambda rows: self._emit(place, rows, width, mask, spills))
            self._loop_over_rows(place, height, self.tiling.height, self._outer_vectors(1, width, mask), spills)

    def _for_height(self, height: Register, most: int, run: Callable[[int], None]) -> Registers:
        def tallest() -> Registers:
            run(most)
            return ()

        if most == 1:
            return tallest()
        is_lower = self.emitter.compute("arith.cmpi", height, self.emitter.index(most), type=i1, predicate="ult")
        return self.emitter.branch(is_lower, lambda: self._for_height(height, most - 1, run), tallest)

    def _emit(self, place: Place, height: int, width: int, mask: Mask | None, spills: _Spills | None = None) -> None:
        """With `spills`, it leaves the totals there and the epilogue to its caller."""
        across, reduction, sideways = self.tiling.across, self.analysis.reduction, self._is_sideways
        *ops, _ = self.analysis.op.body.block
        tall = place if across is None else place.spanning(across, ROW, height)
        vectors = self._outer_vectors(height, width, mask)
        # Only a sideways tile is long enough to need its prefetches spread, and has time for them in its steps.
        points = height * (1 if sideways else width) * self.analysis.steps
        self._fetches_by_step = sideways and self.traffic.lookahead.is_burst(self.analysis, points)
        if not self._fetches_by_step:
            self._look_ahead(points)
        if not reduction:
            self._body(tall).run(ops, vectors)
            return
        body = self._body(tall)
        body.run(needed(ops[: ops.index(reduction)], [*reduction.inits, *reduction.captures()]), vectors)
        body.fetch_early(self.early, vectors)
        results = self._reduce_lanes(reduction, tall, vectors) if sideways else self._reduce(reduction, tall, vectors)
        if spills:
            self._spill(vectors, results, spills)
        elif across is not None and len(vectors) * (self.analysis.outer_work + 2) > _UNROLLED_EPILOGUE and height > 1:
            self._spill(vectors, results, spills := self._spills(height, width))
            self._loop_over_rows(place, self.emitter.index(height), height, self._outer_vectors(1, width, mask), spills)
        else:
            for vector, totals in zip(vectors, results):
                vector.values.update(zip(reduction.results, totals))
                body.run([op for op in ops if op is not reduction], [vector])

    @property
    def _is_sideways(self) -> bool:
        return self.tiling.along is not None and self.tiling.along >= self.analysis.parallel

    def _outer_vectors(self, height: int, width: int, mask: Mask | None) -> list[Vector]:
        """Those of the ops outside the reduction."""
        if self._is_sideways:
            return [Vector(dict(self.values), row) for row in range(height)]
        return self._vectors(height, width, mask)

    def _body(self, place: Place) -> Body:
        return Body(self.emitter, place, self.traffic)

    def _look_ahead(self, points: int) -> None:
        self.traffic.lookahead.advance(self.emitter, self.values, self.analysis, points)

    def _vectors(self, height: int, width: int, mask: Mask | None = None) -> list[Vector]:
        lanes = self.tiling.lanes
        return [
            Vector(dict(self.values), row, first, min(lanes, width - first), mask if first + lanes >= width else None)
            for row in range(height)
            for first in range(0, width, lanes or 1)
        ]

    def _spills(self, height: int, width: int) -> _Spills:
        assert self.analysis.reduction
        lanes, types = self.tiling.lanes or 1, self.analysis.reduction.result_types
        pitch = lanes if self._is_sideways else ceiling(width, lanes) * lanes
        return _Spills(pitch, [self.emitter.stack(height * pitch * type.dtype.itemsize) for type in types])

    def _spill(self, vectors: list[Vector], results: list[Registers], spills: _Spills) -> None:
        assert self.analysis.reduction
        for vector, totals in zip(vectors, results):
            for type, spill, total in zip(self.analysis.reduction.result_types, spills.places, totals):
                self.emitter.store(self.emitter.address(spill, type, vector.row * spills.pitch + vector.first), total)

    def _loop_over_rows(self, place: Place, height: Register, most: int, fresh: list[Vector], spills: _Spills) -> None:
        """The totals pass through the stack, so that the epilogue's code is there for one row only."""
        emitter, reduction, across = self.emitter, self.analysis.reduction, self.tiling.across
        assert reduction and across is not None
        epilogue = [op for op in self.analysis.op.body.block if op is not reduction][:-1]
        varying, common = set(reduction.results), list[Op]()
        for op in epilogue:
            if (
                op.results
                and across not in self.analysis.dims(op)
                and varying.isdisjoint([*op.operands, *op.captures()])
            ):
                common.append(op)
            else:
                varying.update(op.results)
        self._body(place).run(common, fresh)

        def row(i: Register, _: Registers) -> Registers:
            start = emitter.compute("arith.muli", i, emitter.index(spills.pitch))
            for vector in fresh:
                for type, spill, result in zip(reduction.result_types, spills.places, reduction.results):
                    address = emitter.address(emitter.address(spill, type, start), type, vector.first)
                    vector.values[result] = emitter.load(address, type, vector.lanes)
            self._body(place.counting(across, i, most)).run([op for op in epilogue if op not in common], fresh)
            return ()

        emitter.loop(emitter.index(0), height, (), row)

    # The reduction

    def _loops(
        self, place: Place, dims: range, totals: Totals, inner: Callable[[Place, Totals], Totals], ops: int
    ) -> Totals:
        """Run `inner`, which has about `ops` instructions, at each point of these dimensions."""
        if not dims:
            return inner(place, totals)
        extent, steps = self.analysis.sizes[dims[0]], math.prod(self.analysis.sizes[dims[0] : dims.stop])
        if not is_symbolic(steps) and (
            (extent <= _UNROLLED_STEPS and ops * steps <= _UNROLLED_OPS) or self._counts_fields(dims[0], steps)
        ):
            for step in range(extent):
                if step and self.analysis.is_one_instruction and 2 * len(totals) > self.analysis.machine.registers:
                    self.emitter.keep_order()
                totals = self._loops(place.moved(dims[0], step), dims[1:], totals, inner, ops)
            return totals
        if len(dims) == 1 and self._has_runs(totals, ops):
            return self._in_runs(place, dims[0], totals, inner)
        hot = len(dims) == 1 and self._is_hot(totals)
        size = next(n for n in (4, 2, 1) if n == 1 or (hot and extent % n == 0 and n * ops <= _TURN_OPS))

        def turn(i: Register, now: Totals) -> Totals:
            for step in range(size):
                at = place.counting(dims[0], i, extent // size, size).moved(dims[0], step)
                now = self._loops(at, dims[1:], now, inner, ops)
                if step + 1 < size:  # a full tile has no registers for the next step's loads
                    self.emitter.keep_order()
            return now

        each, outermost = size * self._terms(dims[0] + 1), dims[0] == self.analysis.parallel
        return self._blocks.carry(extent // size, each, totals, turn, outermost=outermost)

    @property
    def _crosswise(self) -> list[Load]:
        return self.analysis.crosswise(self.tiling.along) if self.tiling.width == self.tiling.lanes else []

    def _has_runs(self, totals: Totals, ops: int) -> bool:
        """Whether it is worth its code to take as many steps in a turn as a vector has lanes."""
        analysis = self.analysis
        if self._crosswise:
            return True
        is_full = 3 * len(totals) > analysis.machine.registers and ops <= _TURN_OPS
        return is_full and analysis.cycles > _WORTH_UNROLLING and bool(analysis.runs(self.tiling.along))

    def _in_runs(self, place: Place, dim: int, totals: Totals, inner: Callable[[Place, Totals], Totals]) -> Totals:
        size = self.tiling.lanes
        count, rest = divmod(self.analysis.sizes[dim], size)

        def turn(i: Register, now: Totals) -> Totals:
            runs = Runs({load: {} for load in (*self.analysis.runs(self.tiling.along), *self._crosswise)}, size)
            for step in range(size):
                self._runs = runs._replace(step=step)
                now = inner(place.counting(dim, i, count, size).moved(dim, step), now)
            self._runs = Runs({})
            return now

        totals = self._blocks.carry(count, size, totals, turn, outermost=dim == self.analysis.parallel)
        end = place.moved(dim, count * size)
        return self.emitter.carry(rest, totals, lambda i, now: inner(end.counting(dim, i, rest), now))

    def _counts_fields(self, dim: int, steps: int) -> bool:
        """Whether these steps take one word apart. Unrolled, they load it once and shift it by constants."""
        analysis = self.analysis
        shifts = [op for op in (analysis.reduction or analysis.op).walk() if isinstance(op, Index)]
        return steps <= _MOST_FIELDS and any(dim in analysis.dims(op) for op in shifts)

    def _terms(self, first: int) -> Size:
        """How many terms a total takes in the loops from this dimension on."""
        sizes, along, width = self.analysis.sizes, self.tiling.along, self.tiling.width
        return math.prod(largest(sizes[d] // width, 1) if d == along else sizes[d] for d in range(first, len(sizes)))

    def _is_hot(self, totals: Totals) -> bool:
        """Counting takes issue slots from a full tile's products, most of all where two threads share a core."""
        analysis = self.analysis
        return (
            analysis.is_one_instruction
            and analysis.cycles > _WORTH_UNROLLING
            and 2 * len(totals) > analysis.machine.registers
        )

    def _step(self, reduction: Reduce, place: Place, vectors: list[Vector], totals: Totals) -> Totals:
        """Vector by vector, so that few operands are in registers at a time."""
        body, totals = self._body(place), dict(totals)
        body.runs = self._runs
        body.lane_factors = dict.fromkeys(self.analysis.lane_factors(self.tiling.along), self.tiling.lanes)
        if self._fetches_by_step and vectors:
            self._look_ahead(sum(vector.lanes for vector in vectors))
        *ops, end = reduction.body.block
        if vectors and len(vectors) > (vectors[-1].row + 1) ** 2:  # the operands of the shorter side stay
            vectors = sorted(vectors, key=lambda vector: vector.first)
        hook = (all(vector.row < _LOW for vector in vectors) and self.each_low_step) or self.each_step
        for vector in vectors:
            if hook:
                hook(body, vector)
            vector.values.update(zip(reduction.body.arguments, totals[_key(vector)], strict=True))
        # Each link of a chain of dots waits for the last, so the vectors take turns.
        for start, stop in pairwise([0, *(i + 1 for i, op in enumerate(ops) if isinstance(op, Dot)), len(ops)]):
            for vector in vectors:
                body.run(ops[start:stop], [vector])
        return totals | {_key(v): body.widened([v.values[value] for value in end.operands], v) for v in vectors}

    def _reduce(self, reduction: Reduce, place: Place, vectors: list[Vector]) -> list[Registers]:
        """Each lane has a total of its own."""
        totals: Totals = {
            _key(vector): [self.emitter.splat(vector.values[init], vector.lanes) for init in reduction.inits]
            for vector in vectors
        }
        dims = range(self.analysis.parallel, len(self.analysis.extents))
        of_each_row = self.analysis.work_along(self.tiling.across)  # the rows share the other ops
        ops = sum(of_each_row if vector.row else self.analysis.inner_work for vector in vectors)
        self._blocks = Blocks(self.emitter, reduction, totals, self._terms(dims.start))
        totals = self._loops(place, dims, totals, lambda at, now: self._step(reduction, at, vectors, now), ops)
        totals = self._blocks.finish(totals)
        return [totals[_key(vector)] for vector in vectors]

    def _reduce_lanes(self, reduction: Reduce, place: Place, rows: list[Vector]) -> list[Registers]:
        """The lanes go along the reduction's last dimension, and are combined at the end."""
        emitter, along, width = self.emitter, len(self.analysis.extents) - 1, self.tiling.width
        combiners = list(zip(reduction.combiners or (), reduction.result_types))
        count, rest = divmod(self.analysis.sizes[along], width)
        whole = self._vectors(len(rows), width if count or is_symbolic(rest) else 0)
        edge = [] if is_symbolic(rest) else self._vectors(len(rows), rest)
        for vector in whole + edge:
            vector.values.update(rows[vector.row].values)
        starts = [emitter.constant(neutral(*combiner), combiner[1]) for combiner in combiners]
        totals: Totals = {_key(v): [emitter.splat(value, v.lanes) for value in starts] for v in whole + edge}
        is_one_sweep = along == self.analysis.parallel

        def whole_tiles(at: Place, now: Totals) -> Totals:
            spanned = at.spanning(along, LANE, width)

            def turn(i: Register, now: Totals) -> Totals:
                return self._step(reduction, spanned.counting(along, i, count, width), whole, now)

            return self._blocks.carry(count, 1, now, turn, outermost=is_one_sweep) if count else now

        def remainder(at: Place, now: Totals) -> Totals:
            end = at.moved(along, count * width)
            if is_symbolic(rest):
                return self._masked_steps(reduction, end, rest, rows, now)
            return self._step(reduction, end.spanning(along, LANE, rest), edge, now)

        def blocked(sweep: Callable[[Place, Totals], Totals]) -> Totals:
            self._blocks = Blocks(emitter, reduction, totals, self._terms(self.analysis.parallel))
            dims = range(self.analysis.parallel, along)
            return self._blocks.finish(self._loops(place, dims, totals, sweep, _UNROLLED_OPS))

        if is_symbolic(rest) and is_one_sweep:  # a short row then pays for one vector of totals, and for no blocks
            group, flat = emitter.grouping(firsts := {key: each for key, each in totals.items() if key[1] == 0})

            def joined() -> Registers:
                parts = blocked(whole_tiles)
                return [
                    self._join(name, [t[i] for k, t in parts.items() if k[0] == row.row])
                    for row in rows
                    for i, (name, _) in enumerate(combiners)
                ]

            totals = remainder(place, group(emitter.when(natural(count - 1), joined, lambda: flat(firsts))))
        else:
            totals = blocked(lambda at, now: remainder(at, whole_tiles(at, now)))
        return [
            [
                self._combine(name, starts[i], row.values[init], [t[i] for k, t in totals.items() if k[0] == row.row])
                for i, ((name, _), init) in enumerate(zip(combiners, reduction.inits))
            ]
            for row in rows
        ]

    def _masked_steps(self, reduction: Reduce, place: Place, count: Size, rows: list[Vector], totals: Totals) -> Totals:
        """Take fewer steps than the tile is wide, a vector at a time."""
        emitter, along, lanes = self.emitter, len(self.analysis.sizes) - 1, self.tiling.lanes

        def turn(i: Register, now: Totals) -> Totals:
            mask = mask_of_turn(emitter, count, i, lanes)
            vectors = [Vector(dict(row.values), row.row, 0, lanes, mask) for row in rows]
            at = place.spanning(along, LANE, lanes).counting(along, i, self.tiling.width // lanes, lanes)
            after = self._step(reduction, at, vectors, now)
            return {
                key: [emitter.compute("arith.select", mask.lanes, *pair) for pair in zip(after[key], now[key])]
                for key in now
            }

        firsts = {key: registers for key, registers in totals.items() if key[1] == 0}
        return totals | emitter.carry(ceiling(count, lanes), firsts, turn)

    def _join(self, name: str, parts: list[Register]) -> Register:
        while len(parts) > 1:
            parts = [*parts[2:], self.emitter.compute(name, parts[0], parts[1])]
        return parts[0]

    def _combine(self, name: str, filler: Register, init: Register, parts: list[Register]) -> Register:
        emitter = self.emitter
        lanes = 1 << (max(part.lanes for part in parts) - 1).bit_length()
        parts = [
            emitter.shuffle(part, emitter.splat(filler, part.lanes), [min(i, part.lanes) for i in range(lanes)])
            for part in parts
        ]
        total = self._join(name, parts)
        for distance in (lanes >> power for power in range(1, lanes.bit_length())):
            total = emitter.compute(name, total, emitter.shuffle(total, total, [i ^ distance for i in range(lanes)]))
        total = emitter.compute(name, init, total)
        return emitter.shuffle(total, total, 0)


def mask_of_turn(emitter: Emitter, count: Size, turn: Register, lanes: int) -> Mask:
    """For a loop that takes `count` steps, a vector in each turn."""
    taken = emitter.compute("arith.muli", turn, emitter.index(lanes))
    return emitter.mask(emitter.compute("arith.subi", emitter.index(count), taken), lanes)


def _key(vector: Vector) -> tuple[int, int, int]:
    return vector.row, vector.first, vector.lanes
