"""Emits offsets, loads, stores and prefetches, for each vector of a tile."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from pyre.ir import Affine, Op, Size, Type, Variable, i1, i8, index
from pyre.ir.sizes import at_most, is_symbolic, limits, zero
from pyre_codegen.analysis import DENSE_STRIDE
from pyre_codegen.control import Control, Step, Test
from pyre_codegen.kernel import Access, Load, Loops, Store, contents
from pyre_codegen.kernel.indexing import bounds, dims, substitute
from pyre_codegen.schedule.emitter import Emitter, Mask, Register, Registers
from pyre_codegen.schedule.places import LANE, ROW, Place, Vector
from pyre_codegen.schedule.shuffles import interleave, transpose
from pyre_codegen.schedule.traffic import NEAR, Traffic

T = TypeVar("T")
_LINE = 64  # bytes that one prefetch brings


class Runs(NamedTuple):
    """At the first of `steps` steps, these loads take what each row needs in all of them, as consecutive elements."""

    registers: dict[Load, dict[int, Registers]]
    steps: int = 0
    step: int = 0


class Accesses(Control[Register]):
    """For the ops at one place. What the vectors of a tile share is computed once."""

    offset_bits = 64

    def __init__(self, emitter: Emitter, place: Place, traffic: Traffic | None = None) -> None:
        self.emitter, self.place, self.traffic = emitter, place, traffic or Traffic()
        self.runs = Runs({})
        self.lane_factors: dict[Load, int] = {}  # that are loaded with their neighbours, if they have so many
        self._offsets: dict[Access, Affine] = {}
        self._shared: dict[tuple[object, ...], Any] = {}  # what the vectors of a tile have in common
        self._transposed: dict[tuple[Load, int], list[Register]] = {}

    def _once(self, op: Op, key: tuple[object, ...], make: Callable[[], T]) -> T:
        """`make()`, for an op straight in a kernel only the first time. That halves the time that emitting takes."""
        if not isinstance(op.parent, Loops):
            return make()
        if (found := self._shared.get((op, *key))) is None:
            found = self._shared[op, *key] = make()
        return found

    def integer(self, name: str, a: Register, b: Register | int, type: Type | None = None) -> Register:
        return self.emitter.compute(f"arith.{name}", a, self.emitter.index(b) if isinstance(b, int) else b)

    def less(self, a: Register | int, b: Register, *, unsigned: bool) -> Register:
        a = self.emitter.constant(a, b.type) if isinstance(a, int) else a
        return self.emitter.compute("arith.cmpi", a, b, type=i1, predicate="ult" if unsigned else "slt")

    def repeat(self, inits: Registers, test: Test[Register], step: Step[Register]) -> Registers:
        return self.emitter.repeat(inits, test, step)

    def offset(self, access: Access) -> Affine:
        if access not in self._offsets:
            self._offsets[access] = substitute(access.offset, self.place.dims, self.place.extents)
        return self._offsets[access]

    def locate(self, access: Load | Store, vector: Vector, type: Type) -> tuple[Register, Size]:
        """The address of the first lane and the distance between lanes; or an address for each lane."""
        emitter, offset = self.emitter, self.offset(access)
        if vector.lanes and not offset.linear:  # a division may be settled for these lanes, if not for the tile's
            rest, extents = dims(len(self.place.extents))[1:], (vector.lanes, *self.place.extents[1:])
            offset = substitute(offset, [Affine.dim(0) + vector.first, *rest], extents)
            vector = replace(vector, first=0)
        terms = dict(offset.terms)
        stride, row_stride = terms.pop(LANE, 0), terms.pop(ROW, 0)
        key = (
            *(vector.values[symbol] for symbol in access.symbols),
            offset,
            offset.linear or (vector.position, vector.lanes),
        )
        start = self._once(access, key, lambda: self.evaluate(Affine(0, terms), access, vector))
        if start.lanes:
            return emitter.address(vector.values[access.memory], type, self.evaluate(offset, access, vector)), 0
        base = emitter.address(vector.values[access.memory], type, start)
        return emitter.address(base, type, offset.constant + vector.row * row_stride + vector.first * stride), stride

    def _spread(self, address: Register, type: Type, stride: Size, lanes: int) -> Register:
        return self.emitter.address(address, type, self._scaled(np.arange(lanes), stride))

    def _scaled(self, steps: ArrayLike, factor: Size) -> Register:
        if is_symbolic(factor):
            return self.emitter.compute("arith.muli", self.emitter.constant(steps, index), self.emitter.index(factor))
        return self.emitter.constant(np.multiply(steps, factor), index)

    def _load(self, op: Load, vector: Vector) -> Register:
        emitter, type, lanes = self.emitter, op.result.type, vector.lanes
        if (rows := self.runs.registers.get(op)) is not None:
            if vector.row not in rows:
                rows[vector.row] = self._load_run(op, vector)
            first, *others = steps = rows[vector.row]
            return steps[self.runs.step] if others else emitter.shuffle(first, first, self.runs.step)
        if op in self.lane_factors and (group := self._neighbours(op, self.lane_factors[op])):
            run = emitter.load(self.locate(group[0], vector, type)[0], type, len(group))
            return emitter.shuffle(run, run, group.index(op))
        address, stride = self.locate(op, vector, type)
        if not stride or not lanes:
            return emitter.load(address, type, 0, vector.mask if address.lanes else None)
        if stride == 1:
            if op in self.traffic.ahead:
                self._prefetch(op, vector, self.traffic.ahead[op])
            return emitter.load(address, type, lanes, vector.mask)
        if limits(stride) == (0, 1):  # a dimension that may be broadcast
            return emitter.when(
                stride,
                lambda: [emitter.load(address, type, lanes, vector.mask)],
                lambda: [emitter.splat(emitter.load(address, type), lanes)],
            )[0]
        offset, height = self.offset(op), self.place.extents[ROW.position]
        fixed = not any(symbol.block and isinstance(symbol.block.parent, Loops) for symbol in op.symbols)
        is_dense = not is_symbolic(stride) and abs(stride) <= DENSE_STRIDE
        if min(lanes, height) >= DENSE_STRIDE + is_dense and offset.linear and offset.terms.get(ROW) == 1 and fixed:
            if vector.row == 0 and isinstance(op.parent, Loops):
                starts = [self._lane_address(address, type, i, stride, vector.mask) for i in range(lanes)]
                columns = [emitter.load(start, type, height) for start in starts]
                self._transposed[op, vector.first] = transpose(emitter, columns)
            if (op, vector.first) in self._transposed:
                return self._transposed[op, vector.first][vector.row]
        if is_dense and not vector.mask:
            if stride > 0 and (group := self._neighbours(op, stride)):  # together they read whole vectors
                dense = emitter.load(self.locate(group[0], vector, type)[0], type, stride * lanes)
                return emitter.shuffle(dense, dense, range(group.index(op), stride * lanes, stride))
            lowest = min(0, stride * (lanes - 1))
            dense = emitter.load(emitter.address(address, type, lowest), type, abs(stride) * (lanes - 1) + 1)
            return emitter.shuffle(dense, dense, [i * stride - lowest for i in range(lanes)])
        return emitter.load(self._spread(address, type, stride, lanes), type, 0, vector.mask)

    def _neighbours(self, op: Load, count: int) -> list[Load]:
        """If it is one of so many loads of consecutive elements, those in order."""
        alike = [u for u in op.memory.uses if isinstance(u, Load) and u.block is op.block and u.symbols == op.symbols]
        by_distance = {u.offset.constant - op.offset.constant: u for u in alike if u.offset.terms == op.offset.terms}
        by_distance[0], before = op, 0
        while -before - 1 in by_distance:
            before += 1
        group = [by_distance[i] for i in range(-(before % count), count - before % count) if i in by_distance]
        return group if len(group) == count else []

    def _load_run(self, op: Load, vector: Vector) -> Registers:
        """A vector for each step; or if all lanes share the elements, one with a lane for each step."""
        emitter, type = self.emitter, op.result.type
        address, stride = self.locate(op, vector, type)
        if not stride:
            return [emitter.load(address, type, self.runs.steps)]
        starts = [self._lane_address(address, type, i, stride, vector.mask) for i in range(vector.lanes)]
        if op in self.traffic.ahead and not vector.row:  # in the order of memory, so that the hardware goes on
            line = emitter.address(address, type, self.evaluate(self.place.dims[-1] * (vector.lanes - 1), op, vector))
            for distance in range(0, vector.lanes * self.runs.steps * type.dtype.itemsize, _LINE):
                emitter.prefetch(emitter.address(line, i8, self.traffic.ahead[op] + distance))
        return transpose(emitter, [emitter.load(start, type, self.runs.steps) for start in starts])

    def _lane_address(self, first: Register, type: Type, lane: int, stride: Size, mask: Mask | None) -> Register:
        """A lane outside the mask repeats the last one inside it."""
        emitter = self.emitter
        if not mask or not lane:
            return emitter.address(first, type, lane * stride)
        last = emitter.compute("arith.subi", mask.active, emitter.index(1))
        inside = emitter.compute("arith.minui", last, emitter.index(lane))
        return emitter.address(first, type, emitter.compute("arith.muli", inside, emitter.index(stride)))

    def fetch_early(self, accesses: Sequence[Load | Store], vectors: Sequence[Vector]) -> None:
        """Ask for the lines of an epilogue, which then come while the reduction runs."""
        for access in accesses:
            for vector in vectors:
                self._prefetch(access, vector, 0)

    def _prefetch(self, access: Load | Store, vector: Vector, distance: int) -> None:
        """Ask for the line that lies `distance` bytes after the vector's elements, if they are consecutive."""
        type = contents(access.memory).of
        if vector.lanes and vector.first * type.dtype.itemsize % _LINE == 0:
            address, stride = self.locate(access, vector, type)
            if stride == 1:
                soon = isinstance(access, Load) and 0 < distance <= NEAR
                self.emitter.prefetch(self.emitter.address(address, i8, distance), soon=soon)

    def _store(self, op: Store, vector: Vector) -> None:
        emitter, value = self.emitter, self.emitter.splat(vector.values[op.value], vector.lanes)
        address, stride = self.locate(op, vector, value.type)
        offset, height = self.offset(op), self.place.extents[ROW.position]
        if (
            vector.lanes
            and not vector.mask
            and 1 < height <= DENSE_STRIDE
            and stride == height
            and offset.linear
            and offset.terms.get(ROW) == 1
            and isinstance(op.parent, Loops)
        ):
            rows = self._shared.setdefault((op, vector.first), [])
            rows.append((address, value))
            if len(rows) == height:
                emitter.store(rows[0][0], interleave(emitter, [value for _, value in rows]))
            return
        if vector.lanes and not address.lanes and stride != 1:
            address = self._spread(address, value.type, stride, vector.lanes)
        streaming = self.traffic.streamed.get(op, 0) if stride == 1 and not vector.mask else 0
        streaming = streaming and streaming * self._fills_lines(op)
        if op in self.traffic.ahead and not streaming:
            self._prefetch(op, vector, self.traffic.ahead[op])

        def store(streaming: bool) -> Registers:
            emitter.store(address, value, vector.mask, streaming=streaming)
            return ()

        emitter.when(streaming, lambda: store(True), lambda: store(False))

    def _fills_lines(self, op: Store) -> Size:
        offset, size = self.offset(op), op.value.type.dtype.itemsize
        steps = [offset.constant, self.place.extents[0], *(f for atom, f in offset.terms.items() if atom != LANE)]
        return math.prod(zero(step * size % _LINE) for step in steps) if size >= 4 else 0

    def evaluate(self, expression: Affine, access: Access, vector: Vector) -> Register:
        """Sums what changes least often first, so that the partial sums can leave the loops."""
        emitter, constant = self.emitter, expression.constant + expression.terms.get(ROW, 0) * vector.row
        parts: list[tuple[float, Register, Size]] = []
        for atom, factor in expression.terms.items():
            if atom == LANE:
                steps = vector.first + np.arange(vector.lanes) if vector.lanes else vector.first
                parts.append((np.inf, self._scaled(steps, factor), 1))
            elif isinstance(atom, Variable):
                if atom.kind == "s":
                    parts.append((0, vector.values[access.symbols[atom.position]], factor))
                elif atom != ROW:
                    parts.append((atom.position, self.place.registers[atom.position - 2], factor))
            else:
                lhs, rhs = (self.evaluate(side, access, vector) for side in (atom.lhs, atom.rhs))
                natural = at_most(0, bounds(atom.lhs, self.place.extents)[0])
                parts.append((1, self.compound(atom.kind, lhs, rhs, natural=natural), factor))
        terms = [
            register if factor == 1 else emitter.compute("arith.muli", register, emitter.index(factor))
            for _, register, factor in sorted(parts, key=lambda part: (part[1].lanes, part[0]))
        ]
        total, *rest = terms + [emitter.index(constant)] * bool(constant or not terms)
        for term in rest:
            total = emitter.compute("arith.addi", total, term)
        return total
