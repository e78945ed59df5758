"""Maps, reductions and groups, and the accesses that their points make."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import (
    I64,
    Affine,
    AffineMap,
    Array,
    Attr,
    Attribute,
    Body,
    Builder,
    Kind,
    ListOf,
    MapAttr,
    NoFold,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    Pure,
    Record,
    Size,
    SizeArray,
    SizeAttr,
    String,
    Terminator,
    Type,
    Value,
    index,
)
from pyre.ir.sizes import at_most, is_symbolic, natural
from pyre_codegen.kernel.buffers import Alloc
from pyre_codegen.kernel.indexing import bounds, compounds
from pyre_codegen.kernel.memory import Buffer, BufferType, Element, Sized, contents, is_element, kernel
from pyre_std.defining import IndexValue, Lanewise

_POSITION = "kernel position"  # in a frame's context: an array or a number for each dimension
_LARGEST_TILE = 1024  # steps along a side
# The ops whose order in a reduction is free.
COMBINERS = frozenset(
    f"arith.{name}"
    for name in "addf mulf maximumf minimumf maxnumf minnumf addi muli maxsi minsi maxui minui andi ori xori".split()  # noqa: SIM905
)


class _Expression(Kind[Affine]):
    description = "an affine map with one result"

    def decode(self, attribute: Attribute) -> Affine:
        results = MapAttr.decode(attribute).results
        if len(results) != 1:
            raise self.mismatch()
        return results[0]

    def encode(self, value: Affine) -> Attribute:
        dims, symbols = (max((v.position + 1 for v in value.variables() if v.kind == k), default=0) for k in "ds")
        return AffineMap(dims, (value,), symbols)


class Access(Lanewise):
    """An op with an index expression. A subclass declares `symbols` as its last operands."""

    offset = Attr(_Expression())
    symbols: Any

    def verify(self) -> None:
        limits = {"d": len(domain(self)), "s": len(self.symbols)}
        for variable in self.offset.variables():
            if variable.position >= limits[variable.kind]:
                raise self.error(f"uses {variable}, which is not defined here")
        if any(part.kind != "*" and part.rhs.terms for part in compounds(self.offset)):
            raise self.error(f"may divide only by numbers, unlike in {self.offset}")

    def check_reach(self, memory: Value) -> None:
        """Refuse an offset that is sure to leave `memory`."""
        length, known = contents(memory).length, self.offset.linear and not self.symbols
        least, most = bounds(self.offset, domain(self)) if known else (0, 0)
        if not is_symbolic(least, most, length, *domain(self)) and (least < 0 or most >= length):
            raise self.error(f"reaches from {least} to {most} in {length} elements")

    def at(self, frame: Frame, symbols: Sequence[Array]) -> Array:
        return np.asarray(self.offset(frame.context.get(_POSITION, ()), symbols))

    def checked(self, offsets: Array, memory: Array) -> Array:
        if offsets.size and not 0 <= offsets.min() <= offsets.max() < memory.size:
            raise self.error(f"reaches from {offsets.min()} to {offsets.max()} in {memory.size} elements")
        return offsets


def build_access(build: Builder, kind: type[Access], *operands: Value, offset: Affine, symbols: Sequence[Value]) -> Op:
    """Add an access that has only those of `symbols` that `offset` uses."""
    variables = list(offset.variables())
    used = sorted({variable.position for variable in variables if variable.kind == "s"})
    if used != list(range(len(used))):
        dims = {variable.position: Affine.dim(variable.position) for variable in variables}
        offset = offset(dims, {position: Affine.symbol(i) for i, position in enumerate(used)})
    return build.op(kind, *operands, [symbols[position] for position in used], offset=offset)


def domain(op: Op) -> tuple[int, ...]:
    """The extents of the dimensions that `op` may use."""
    extents: tuple[int, ...] = ()
    parent = op.parent
    while parent:
        if isinstance(parent, Map | Reduce):
            extents = parent.extents + extents
        parent = parent.parent
    return extents


@kernel.op("index", Pure, NoFold)
class Index(Access):
    """The value of an index expression."""

    symbols = Operands(IndexValue)
    syntax = "$offset [$symbols] attr-dict : signature"

    def infer(self, *symbols: Type) -> Type:
        return index

    def execute(self, frame: Frame, *symbols: Array) -> Array:
        return self.at(frame, symbols)


@kernel.op("load")
class Load(Access):
    """One element of a tensor or a buffer."""

    memory = Operand(Sized | Buffer)
    symbols = Operands(IndexValue)
    syntax = "$memory, $offset [$symbols] attr-dict : signature"

    def verify(self) -> None:
        super().verify()
        self.check_reach(self.memory)

    def infer(self, memory: Type, *symbols: Type) -> Type:
        return memory.of if isinstance(memory, BufferType) else memory.element

    def execute(self, frame: Frame, memory: Array, *symbols: Array) -> Array:
        return memory.reshape(-1)[self.checked(self.at(frame, symbols), memory)]


@kernel.op("store")
class Store(Access):
    """Change one element of a buffer. No two points of a map store to one element, or load one that another does."""

    value = Operand()
    memory = Operand(Buffer)
    symbols = Operands(IndexValue)
    result_count = 0
    syntax = "$value, $memory, $offset [$symbols] attr-dict : signature"

    def verify(self) -> None:
        super().verify()
        if self.value.type is not contents(self.memory).of:
            raise self.error(f"stores {self.value.type} in {self.memory.type}")
        if domain(self) and not isinstance(self.parent, Map):
            raise self.error("must stand directly in its kernel.map")
        self.check_reach(self.memory)

    def execute(self, frame: Frame, value: Array, memory: Array, *symbols: Array) -> None:
        offsets, values = np.broadcast_arrays(self.checked(self.at(frame, symbols), memory), value)
        memory[offsets] = values


@kernel.op("yield", Terminator)
class Yield(Op):
    """End a region."""

    values = Operands()
    result_count = 0
    syntax = "attr-dict {{ $values : type($values) }}"


class Loops(Op):
    """An op that runs its body at each point of a domain. A symbolic extent may turn out to be 0."""

    extents = Attr(SizeArray)
    body = Body("kernel.yield")
    result_count = None

    def verify(self) -> None:
        if any(at_most(extent, 0) for extent in self.extents):
            raise self.error(f"needs positive extents, not {list(self.extents)}")

    def check_body(self, takes: Sequence[Type], yields: Sequence[Type]) -> None:
        for what, values, types in (("take", self.body.arguments, takes), ("yield", self.body.yielded, yields)):
            if [value.type for value in values] != list(types):
                raise self.error(f"needs its body to {what} ({', '.join(map(str, types))})")

    @property
    def points(self) -> Size:
        return math.prod(self.extents)

    @property
    def has_points(self) -> Size:
        """1 or 0."""
        return math.prod(natural(extent - 1) for extent in self.extents)


@dataclass(frozen=True)
class Tiling:
    """A tile takes `width` steps `along` one dimension, as vectors of `lanes`, and `height` steps `across` another.

    `panel` is how many of the steps `along` a packed operand keeps side by side.
    """

    along: int | None = None
    lanes: int = 0
    width: int = 1
    across: int | None = None
    height: int = 1
    panel: int = 0

    def sizes(self, count: int) -> tuple[int, ...]:
        """A tile's steps along each of the first dimensions."""
        return tuple({self.along: self.width, self.across: self.height}.get(dim, 1) for dim in range(count))


@kernel.op("map")
class Map(Loops):
    """Run the body at all points, in any order.

    The body gets a buffer with a copy of each of `dests`, and the results are what those buffers hold at the end.
    `tiling` is its schedule: a tile takes `width` steps `along` one dimension, as vectors of `lanes`, and `height`
    steps `across` another. With a `panel`, an operand is packed in strips of so many steps, and the width is settled.
    """

    dests = Operands(Sized)
    tiling = OptionalAttr(
        Record("kernel.tiling", Tiling, along=I64, lanes=I64, width=I64, across=I64, height=I64, panel=I64)
    )
    syntax = "$extents ($dests) attr-dict : signature $body"

    def verify(self) -> None:
        super().verify()
        self.check_body([BufferType.holding(type) for type in self.operand_types], [])
        for op in self.walk()[1:]:
            if isinstance(op, Map | Group | Alloc) or not all(map(is_element, op.result_types)):
                raise op.error("cannot stand in a kernel.map, which computes on numbers")
        if self.tiling:
            self._check_tiling(self.tiling)

    def _check_tiling(self, tiling: Tiling) -> None:
        along, across, reduction = tiling.along, tiling.across, self.reduction
        dims = [None, *range(len(self.extents))]
        sideways = [len(self.all_extents) - 1] if reduction and reduction.combiners and tiling.lanes else []
        if along not in dims + sideways or across not in dims or (across is not None and across == along):
            raise self.error(f"cannot be tiled along dimension {along} and across {across}")
        for dim, size in ((along, tiling.width), (across, tiling.height)):
            most = 1 if dim is None else _LARGEST_TILE
            if not 0 < size <= most:
                raise self.error(f"needs a side of its tile to be from 1 to {most}, not {size}")
        if not (0 <= tiling.lanes <= tiling.width >= tiling.panel >= 0) or tiling.width % (tiling.lanes or 1):
            raise self.error(f"needs a tile of whole vectors and panels, not {tiling.width} steps")

    def infer(self, *dests: Type) -> Sequence[Type]:
        return dests

    def execute(self, frame: Frame, *dests: Array) -> list[Array]:
        buffers = [dest.flatten() for dest in dests]
        frame.context[_POSITION] = np.indices(self.extents, sparse=True)
        if self.points:
            frame.run(self.body, buffers)
        frame.context[_POSITION] = ()
        return [buffer.reshape(dest.shape) for buffer, dest in zip(buffers, dests)]

    @property
    def reduction(self) -> Reduce | None:
        return next((op for op in self.body.block if isinstance(op, Reduce)), None)

    @property
    def accesses(self) -> list[Access]:
        return [op for op in self.walk() if isinstance(op, Access)]

    @property
    def all_extents(self) -> tuple[int, ...]:
        """Its own extents, and then its reduction's."""
        reduction = self.reduction
        return self.extents + (reduction.extents if reduction else ())


@kernel.op("reduce")
class Reduce(Loops):
    """Carry values through the body, point by point in row-major order. A map holds at most one.

    Where the order is free, `combiners` names for each value the op that joins two partial results.
    """

    inits = Operands(Element)
    combiners = OptionalAttr(ListOf(String))
    syntax = "$extents ($inits) attr-dict : signature $body"

    def verify(self) -> None:
        super().verify()
        self.check_body(self.operand_types, self.operand_types)
        if not isinstance(self.parent, Map) or self.parent.reduction is not self:
            raise self.error("must be the only one of its kind in a kernel.map")
        if self.combiners is not None and not (
            len(self.combiners) == len(self.inits) and COMBINERS.issuperset(self.combiners)
        ):
            raise self.error(f"needs a combiner such as arith.addf for each value, not {list(self.combiners)}")

    def infer(self, *inits: Type) -> Sequence[Type]:
        return inits

    def execute(self, frame: Frame, *inits: Array) -> list[Array]:
        outer, carried = frame.context[_POSITION], list(inits)
        for point in np.ndindex(self.extents):
            frame.context[_POSITION] = (*outer, *point)
            carried = frame.run(self.body, carried)
        frame.context[_POSITION] = outer
        return carried


def neutral(combiner: str, type: Type) -> float:
    """The value that the op leaves any other unchanged with."""
    top = 1 << type.bits - 1
    values = {"addf": -0.0, "mulf": 1, "maximumf": -np.inf, "minimumf": np.inf, "maxnumf": np.nan, "minnumf": np.nan}
    values |= {"muli": 1, "maxsi": -top, "minsi": top - 1, "minui": -1, "andi": -1}
    return values.get(combiner.removeprefix("arith."), 0)


def needed(ops: Sequence[Op], values: Iterable[Value], roots: Container[Op] = ()) -> list[Op]:
    """`roots`, and those of `ops` that `values` depend on."""
    wanted, found = set(values), []
    for op in reversed(ops):
        if op in roots or not wanted.isdisjoint(op.results):
            wanted.update(op.operands, op.captures() if op.regions else ())
            found.append(op)
    return found[::-1]


@kernel.op("group")
class Group(Op):
    """Run the body for each index below `count`, in any order. What the body allocates is private to that run.

    Where a run takes a varying number of rows, `rows` is how many all of them take together.
    """

    count = Attr(SizeAttr)
    rows = OptionalAttr(SizeAttr)
    cell = OptionalAttr(I64)
    body = Body("kernel.yield")
    result_count = 0
    syntax = "$count $body attr-dict"

    def verify(self) -> None:
        if [value.type for value in self.body.arguments] != [index]:
            raise self.error("needs its body to take one index")
        if at_most(self.count, 0) or self.body.yielded:
            raise self.error(f"needs a positive count, not {self.count}, and a body that yields nothing")

    def execute(self, frame: Frame) -> None:
        for i in range(self.count):
            frame.run(self.body, [np.asarray(i)])
