"""Emits scalar ops, loads, stores and their control flow, for each vector of a tile."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from pyre.ir import Affine, Block, CallLike, Op, Size, Type, Value, Variable, i1, i8, index
from pyre.ir.sizes import at_most, ceiling, is_symbolic, largest, limits, typical, zero
from pyre_codegen.analysis import DENSE_STRIDE
from pyre_codegen.control import Control, Step, Test
from pyre_codegen.indexing import bounds, dims, substitute
from pyre_codegen.kernel import Access, Dot, DotPairs, Index, Load, Lookup, Loops, Map, Store, contents, domain
from pyre_codegen.schedule.emitter import Emitter, Mask, Register, Registers
from pyre_codegen.schedule.traffic import NEAR, Traffic
from pyre_std.defining import ScalarOp
from pyre_std.dialects import arith, scf
from pyre_std.dialects.size import Bind, SizeValue, known_size

T = TypeVar("T")
LANE, ROW = Variable("d", 0), Variable("d", 1)
_LINE = 64  # bytes that one prefetch brings
_SEGMENT = 16  # bytes of a vector within which one instruction interleaves two
_CYCLES_PER_TURN = 16
_BRIEF_TURNS = 1 << 21


@dataclass(frozen=True)
class Place:
    """Where the loops stand: each dimension of the kernel as an expression of variables, whose `extents` are known.

    The first two variables count a tile's lanes and rows; the others are in `registers`.
    """

    dims: tuple[Affine, ...] = ()
    extents: tuple[Size, ...] = (1, 1)
    registers: tuple[Register, ...] = ()

    def counting(self, dim: int, register: Register, count: Size, step: int = 1) -> Place:
        """With `register`, which is below `count`, telling how many times `step` to go along `dim`."""
        moved = self.moved(dim, Affine.dim(len(self.extents)) * step)
        return Place(moved.dims, (*self.extents, count), (*self.registers, register))

    def moved(self, dim: int, distance: Affine | Size) -> Place:
        return replace(self, dims=(*self.dims[:dim], self.dims[dim] + distance, *self.dims[dim + 1 :]))

    def spanning(self, dim: int, variable: Variable, extent: int) -> Place:
        """With the tile's lanes or rows going along `dim`."""
        extents = list(self.extents)
        extents[variable.position] = extent
        return replace(self.moved(dim, Affine(0, {variable: 1})), extents=tuple(extents))


@dataclass
class Vector:
    """The part of a tile's `row` that has `lanes` lanes from `first` on, and its values so far."""

    values: dict[Value, Register] = field(default_factory=dict)
    row: int = 0
    first: int = 0
    lanes: int = 0
    mask: Mask | None = None

    @property
    def position(self) -> tuple[tuple[Variable, int], ...]:
        return (ROW, self.row), (LANE, self.first)


class Runs(NamedTuple):
    """At the first of `steps` steps, these loads take what each row needs in all of them, as consecutive elements."""

    registers: dict[Load, dict[int, Registers]]
    steps: int = 0
    step: int = 0


def _trips(loop: scf.For) -> Size | None:
    """How many turns it takes, if sizes alone tell that."""
    start, stop, step = map(known_size, loop.operands[:3])
    if start is None or stop is None or step is None or loop.unsigned or is_symbolic(step):
        return None
    is_plain = step > 0 and all(abs(typical(bound)) < 1 << 30 for bound in (start, stop))
    return largest(ceiling(stop - start, step), 0) if is_plain else None


def _brief_turns(loop: Op) -> int | None:
    """Those of a plain loop that ends as soon as a kernel does, and so need not poll."""
    trips = _trips(loop) if isinstance(loop, scf.For) else None
    most = _BRIEF_TURNS // max(typical(math.prod(domain(loop))), 1) if trips is not None else 0
    if trips is None or typical(trips) > most or any(op.regions and _repeats(op) for op in loop.walk()[1:]):
        return None
    return typical(trips)


def _repeats(op: Op) -> bool:
    return not isinstance(op, scf.If) and not (isinstance(op, Map) and not op.all_extents)


class Body(Control[Register]):
    """Emits ops at one place. A value stays a scalar until it meets one that differs between lanes."""

    offset_bits = 64

    def __init__(self, emitter: Emitter, place: Place, traffic: Traffic | None = None) -> None:
        self.emitter, self.place, self.traffic = emitter, place, traffic or Traffic()
        self.runs = Runs({})
        self.lane_factors: dict[Load, int] = {}  # that are loaded with their neighbours, if they have so many
        self._offsets: dict[Access, Affine] = {}
        self._shared: dict[tuple[object, ...], Any] = {}  # what the vectors of a tile have in common
        self._transposed: dict[tuple[Load, int], list[Register]] = {}

    def run(self, ops: Iterable[Op], vectors: Sequence[Vector]) -> None:
        """Op by op, so that the vectors' chains of dependent instructions overlap."""
        for op in ops:
            for vector in vectors:
                vector.values.update(zip(op.results, self.emit(op, vector), strict=True))

    def block(self, block: Block, arguments: Registers, vector: Vector) -> Registers:
        loop = block.parent
        if isinstance(loop, scf.For | scf.While) and block is loop.regions[-1].block and _brief_turns(loop) is None:
            self.emitter.poll(self.turn_cycles(loop))  # it may run for ever, so each turn gives Ctrl-C a chance
        *ops, terminator = block
        vector.values.update(zip(block.arguments, arguments, strict=True))
        self.run(ops, [vector])
        return [vector.values[value] for value in terminator.operands]

    def turn_cycles(self, loop: Op) -> int:
        """A guess at how long one turn of a loop takes."""
        return _CYCLES_PER_TURN * (1 + sum(_brief_turns(op) or 0 for op in loop.walk()))

    def emit(self, op: Op, vector: Vector) -> Registers:
        emitter, operands = self.emitter, [vector.values[value] for value in op.operands]
        match op:
            case ScalarOp() if len(op.results) == 1:
                pass
            case Load() if op.result in vector.values and isinstance(op.parent, Map):
                return [vector.values[op.result]]
            case Load():
                offset = self.offset(op)
                row, first = (at if not offset.linear or v in offset.terms else 0 for v, at in vector.position)
                return [
                    self._once(op, (row, first, vector.lanes, vector.mask, *operands), lambda: self._load(op, vector))
                ]
            case Store():
                self._store(op, vector)
                return []
            case Index():
                return [self.evaluate(self.offset(op), op, vector)]
            case arith.Constant():
                return [self._once(op, (), lambda: emitter.constant(op.value.array, op.result.type))]
            case SizeValue():
                return [emitter.index(op.values[0])]
            case Bind():
                emitter.bind(op.symbol, operands[0])
                return []
            case Lookup():
                table = self._once(op, (), lambda: emitter.constant(op.table.array, op.result.type))
                return [emitter.lookup(table, operands[0])]
            case DotPairs():
                return [emitter.dot_pairs(op.factors, *operands)]
            case Dot():
                return [emitter.dot(op.factors, *operands)]
            case CallLike():
                return emitter.call(op.callee, operands, op.result_types)
            case scf.If():
                return self._if(op, operands[0], vector)
            case scf.For():
                return self._for(op, operands, vector)
            case scf.While():
                return self.loop(op, operands, lambda block, values: self.block(block, values, vector))
        if len(op.results) != 1 or op.regions:
            raise op.error("cannot be compiled for this target")
        return [emitter.compute(op.name, *operands, type=op.result.type, predicate=op.attrs.get("predicate", ""))]

    def _once(self, op: Op, key: tuple[object, ...], make: Callable[[], T]) -> T:
        """`make()`, for an op straight in a kernel only the first time. That halves the time that emitting takes."""
        if not isinstance(op.parent, Loops):
            return make()
        if (found := self._shared.get((op, *key))) is None:
            found = self._shared[op, *key] = make()
        return found

    # Control flow

    def widened(self, values: Registers, vector: Vector) -> Registers:
        return [self.emitter.splat(value, vector.lanes) for value in values]

    def _if(self, op: scf.If, condition: Register, vector: Vector) -> Registers:
        emitter = self.emitter

        def side(position: int) -> Registers:
            blocks = op.regions[position].blocks
            return self.widened(self.block(blocks[0], (), vector), vector) if blocks else ()

        if not condition.lanes:
            return emitter.branch(condition, lambda: side(0), lambda: side(1))
        others = side(1)  # where lanes disagree, all run both sides
        return emitter.branch(
            emitter.any(condition),
            lambda: [emitter.compute("arith.select", condition, a, b) for a, b in zip(side(0), others)],
            lambda: others,
        )

    def _for(self, op: scf.For, operands: Registers, vector: Vector) -> Registers:
        emitter, (start, stop, step, *inits) = self.emitter, operands

        def turn(i: Register, carried: Registers) -> Registers:
            return self.widened(self.block(op.body.block, [i, *carried], vector), vector)

        if start.type is index and (trips := _trips(op)) is not None:

            def counted(i: Register, carried: dict[int, Registers]) -> dict[int, Registers]:
                return {
                    0: turn(emitter.compute("arith.addi", start, emitter.compute("arith.muli", i, step)), carried[0])
                }

            return emitter.carry(trips, {0: self.widened(inits, vector)}, counted)[0]

        inits = [start, stop, step, *self.widened(inits, vector)]
        return self.loop(op, inits, lambda _, values: turn(values[0], values[1:]))

    def integer(self, name: str, a: Register, b: Register | int, type: Type | None = None) -> Register:
        return self.emitter.compute(f"arith.{name}", a, self.emitter.index(b) if isinstance(b, int) else b)

    def less(self, a: Register | int, b: Register, *, unsigned: bool) -> Register:
        a = self.emitter.constant(a, b.type) if isinstance(a, int) else a
        return self.emitter.compute("arith.cmpi", a, b, type=i1, predicate="ult" if unsigned else "slt")

    def repeat(self, inits: Registers, test: Test[Register], step: Step[Register]) -> Registers:
        return self.emitter.repeat(inits, test, step)

    # Memory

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
                self._transposed[op, vector.first] = self._transpose(columns)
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
        return self._transpose([emitter.load(start, type, self.runs.steps) for start in starts])

    def _lane_address(self, first: Register, type: Type, lane: int, stride: Size, mask: Mask | None) -> Register:
        """A lane outside the mask repeats the last one inside it."""
        emitter = self.emitter
        if not mask or not lane:
            return emitter.address(first, type, lane * stride)
        last = emitter.compute("arith.subi", mask.active, emitter.index(1))
        inside = emitter.compute("arith.minui", last, emitter.index(lane))
        return emitter.address(first, type, emitter.compute("arith.muli", inside, emitter.index(stride)))

    def _transpose(self, columns: list[Register]) -> list[Register]:
        """Fill up to a square, swap its large off-diagonal blocks, and interleave the rows of the smallest ones."""
        shuffle, height = self.emitter.shuffle, columns[0].lanes
        count = 1 << (max(len(columns), height) - 1).bit_length()
        block = min(count, max(_SEGMENT // columns[0].type.dtype.itemsize, 1))
        rows = [shuffle(x, x, [i if i < height else -1 for i in range(count)]) for x in columns]
        rows += rows[-1:] * (count - len(rows))
        for size in (1 << power for power in reversed(range(block.bit_length() - 1, count.bit_length() - 1))):
            upper = [count + k - size if k & size else k for k in range(count)]
            lower = [count + k if k & size else k + size for k in range(count)]
            rows = [shuffle(rows[i & ~size], rows[i | size], lower if i & size else upper) for i in range(count)]
        half, sources = block // 2, [i - i % block + i % block // 2 for i in range(count)]
        picks = [[source + side + k % 2 * count for k, source in enumerate(sources)] for side in (0, half)]
        for _ in range(block.bit_length() - 1):
            rows = [shuffle(rows[source], rows[source + half], picks[i % 2]) for i, source in enumerate(sources)]
        return [shuffle(row, row, range(len(columns))) for row in rows[:height]]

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
                emitter.store(rows[0][0], self._interleave([value for _, value in rows]))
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

    def _interleave(self, rows: list[Register]) -> Register:
        lanes, picks = rows[0].lanes, range(2 * rows[0].lanes)
        a, b, c, d = [*rows, *rows][:4]
        first, second = self.emitter.shuffle(a, b, picks), self.emitter.shuffle(c, d, picks)
        return self.emitter.shuffle(first, second, [row * lanes + i for i in range(lanes) for row in range(len(rows))])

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
