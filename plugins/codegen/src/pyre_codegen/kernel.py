"""The kernel dialect: loops over flat, row-major memory.

An index expression may use the dimensions of the `kernel.map` around it, then those of the `kernel.reduce`
around it, and the op's `symbols`, which are never negative. Offsets always stay inside their memory.
"""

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
    AnyTensor,
    Array,
    Attr,
    Attribute,
    Body,
    Builder,
    ConstantAttr,
    Constraint,
    Dialect,
    Elementwise,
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
    Symbol,
    Terminator,
    Type,
    TypeAttr,
    Value,
    f32,
    f64,
    i32,
    index,
    tensor,
)
from pyre.ir.sizes import agree, at_most, is_symbolic, natural
from pyre.text import AttributeParser
from pyre_codegen.indexing import bounds, compounds
from pyre_std.dialects.support import IndexValue
from pyre_std.lanes import Lanewise

kernel = Dialect("kernel")
_POSITION = "kernel position"  # in a frame's context: an array or a number for each dimension
_LARGEST_TILE = 1024  # steps along a side
# The ops whose order in a reduction is free.
COMBINERS = frozenset(
    f"arith.{name}"
    for name in "addf mulf maximumf minimumf maxnumf minnumf addi muli maxsi minsi maxui minui andi ori xori".split()  # noqa: SIM905
)


class BufferType(Type):
    """Memory for `length` elements, which stores change."""

    length: Size
    of: Type

    def __str__(self) -> str:
        return f"!kernel.buffer<{self.length} x {self.of}>"

    @staticmethod
    def holding(type: Type) -> BufferType:
        return BufferType(type.count, type.element)

    @staticmethod
    def parse(parser: AttributeParser) -> BufferType:
        parser.expect("<")
        length = parser.size()
        parser.expect("x")
        element = parser.type()
        parser.expect(">")
        if at_most(length, -1) or not _is_element(element):
            raise parser.error(f"a buffer cannot hold {length} elements of type {element}")
        return BufferType(length, element)


def _is_element(type: Type) -> bool:
    return type.element is type and (type.is_integer or type.is_float or type.is_complex)


kernel.types["buffer"] = BufferType.parse
Buffer = Constraint("a buffer", lambda type: isinstance(type, BufferType))
Element = Constraint("a number", _is_element)
Sized = Constraint("a tensor of known sizes", lambda t: AnyTensor.accepts(t) and t.sized and _is_element(t.element))


def contents(memory: Value) -> BufferType:
    """The length and the element type of a tensor or a buffer."""
    return memory.type if isinstance(memory.type, BufferType) else BufferType.holding(memory.type)


def size_in_bytes(memory: Value) -> Size:
    held = contents(memory)
    return held.length * held.of.dtype.itemsize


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


@kernel.op("dot", Pure, Elementwise)
class Dot(Op):
    """`total` plus the products of the numbers in two words, lowest with lowest. `factors` has their two types."""

    lhs = Operand(Constraint("i32", lambda type: type is i32))
    rhs = Operand(lhs.constraint)
    total = Operand(Constraint("i32 or f32", lambda type: type in (i32, f32)))
    factors = Attr(ListOf(TypeAttr))
    syntax = "$factors $lhs, $rhs, $total attr-dict : short-signature"

    def verify(self) -> None:
        alike = all(_is_element(t) and t.is_float == self.total.type.is_float for t in self.factors)
        if not alike or [type.bits for type in self.factors] not in ([8, 8], [16, 16]):
            raise self.error(f"needs two factors of 8 or of 16 bits that can add to {self.total.type}")

    def infer(self, lhs: Type, rhs: Type, total: Type) -> Type:
        return total

    def evaluate(self, lhs: Array, rhs: Array, total: Array) -> Array:
        a, b = (np.ascontiguousarray(x[..., None]).view(type.dtype) for x, type in zip((lhs, rhs), self.factors))
        return total + (a.astype(total.dtype) * b.astype(total.dtype)).sum(-1, total.dtype)

    @property
    def depth(self) -> int:
        return 32 // self.factors[0].bits


@kernel.op("dot_pairs", Pure, Elementwise)
class DotPairs(Dot):
    """As `kernel.dot` on bytes, but `total` is two i16, and each takes two of the products. They must fit."""

    def evaluate(self, lhs: Array, rhs: Array, total: Array) -> Array:
        a, b = (np.ascontiguousarray(x[..., None]).view(type.dtype) for x, type in zip((lhs, rhs), self.factors))
        products = a.astype(np.int16) * b
        halves = np.ascontiguousarray(total[..., None]).view(np.int16) + products[..., ::2] + products[..., 1::2]
        return np.ascontiguousarray(halves).view(np.int32)[..., 0]


@kernel.op("scale", Pure, Elementwise)
class Scale(Op):
    """`value` times two to the power of the floor of `exponent`, rounded once. With an infinite one, a NaN is as 1."""

    value = Operand(Constraint("f32 or f64", lambda type: type.element in (f32, f64)))
    exponent = Operand(value.constraint)
    syntax = "$value, $exponent attr-dict : type($value, $exponent)"

    def infer(self, value: Type, exponent: Type) -> Type:
        return value

    def evaluate(self, value: Array, exponent: Array) -> Array:
        value = np.where(np.isnan(value) & np.isinf(exponent), np.ones_like(value), value)
        return np.ldexp(value, np.floor(np.nan_to_num(exponent).clip(-4096, 4096)).astype(np.int32))


@kernel.op("lookup", Pure, Elementwise)
class Lookup(Op):
    """The f32 out of 16 that the low four bits of `position` choose. Such a table fits one register."""

    position = Operand(Constraint("i32", lambda type: type.element is i32))
    table = Attr(ConstantAttr)
    syntax = "$position attr-dict : type($position)"

    def verify(self) -> None:
        if self.table.type is not tensor([16], f32):
            raise self.error(f"needs a table of type tensor<16xf32>, not {self.table.type}")

    def infer(self, position: Type) -> Type:
        return position.with_element(f32)

    def evaluate(self, position: Array) -> Array:
        return self.table.array[position & 15]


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
            if isinstance(op, Map | Group | Alloc) or not all(map(_is_element, op.result_types)):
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


@kernel.op("alloc")
class Alloc(Op):
    """A new buffer with any contents. `place` is its offset in the arena, in bytes; or it has a `cell`."""

    place = OptionalAttr(SizeAttr)
    cell = OptionalAttr(I64)
    syntax = "attr-dict : type($result)"

    def verify(self) -> None:
        if not isinstance(self.result.type, BufferType):
            raise self.error(f"makes a buffer, not {self.result.type}")

    def evaluate(self) -> Array:
        held = contents(self.result)
        return np.zeros(held.length, held.of.dtype)


class CellType(Type):
    def __str__(self) -> str:
        return "!kernel.cell"


kernel.types["cell"] = lambda parser: CellType()
IsCell = Constraint("a cell", lambda type: type is CellType())


@kernel.op("cell")
class Cell(Op):
    """A place for a tensor or a buffer of any size. Ops with one number as their `cell` take turns in its memory."""

    cell = OptionalAttr(I64)
    syntax = "attr-dict"

    def infer(self) -> Type:
        return CellType()

    def evaluate(self) -> list[Array]:
        return []


@kernel.op("put")
class Put(Op):
    """Move a tensor or a buffer into a cell. Nothing uses that buffer afterwards."""

    memory = Operand(Sized | Buffer)
    dest = Operand(IsCell)
    result_count = 0
    syntax = "$memory, $dest attr-dict : type($memory)"

    def evaluate(self, memory: Array, dest: Any) -> None:
        dest[:] = [memory.flatten()]


@kernel.op("take")
class Take(Op):
    """Move what was last put into a cell out of it."""

    source = Operand(IsCell)
    cell = OptionalAttr(I64)
    syntax = "$source attr-dict : type($result)"

    def verify(self) -> None:
        if not (Sized | Buffer).accepts(self.result.type):
            raise self.error(f"gives a buffer or a tensor of known sizes, not {self.result.type}")

    def evaluate(self, source: Any) -> Array:
        type, length = self.result.type, contents(self.result).length
        if not source or source[0].size != length:
            raise self.error(f"needs a cell that holds {length} elements")
        held: Array = source.pop()
        return held if isinstance(type, BufferType) else held.reshape(type.sizes)


@kernel.op("reuse")
class Reuse(Op):
    """The memory of an argument that the caller has given up, as a buffer. Nothing else uses that argument."""

    source = Operand(Sized)
    syntax = "$source attr-dict : signature"

    def infer(self, source: Type) -> Type:
        return BufferType.holding(source)

    def evaluate(self, source: Array) -> Array:
        return source.flatten()


@kernel.op("call")
class Call(Op):
    """Run a function without a body on its inputs' memories, and then a buffer for each of its results."""

    memories = Operands(Sized | Buffer)
    callee = Attr(Symbol)
    result_count = 0
    syntax = "$callee($memories) attr-dict : signature"


@kernel.op("leave")
class Leave(Op):
    """Unless `status` is 0, the function may return it at once as its last result. The others then mean nothing."""

    status = Operand(Constraint("i32", lambda type: type is i32))
    result_count = 0
    syntax = "$status attr-dict : type($status)"

    def evaluate(self, status: Array) -> None:
        pass


@kernel.op("output")
class Output(Op):
    """A buffer that nothing changes any more, as a tensor for a function to return."""

    buffer = Operand(Buffer)
    syntax = "$buffer attr-dict : signature"

    def verify(self) -> None:
        held, type = contents(self.buffer), self.result.type
        if not Sized.accepts(type) or held.of is not type.element or not agree(held.length, type.count):
            raise self.error(f"cannot give {self.buffer.type} as {self.result.type}")

    def evaluate(self, buffer: Array) -> Array:
        return buffer.reshape(self.result.type.sizes)
