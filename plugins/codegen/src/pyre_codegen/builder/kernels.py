"""Kernels while they are being built: back to front, from their stores to their loads."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pyre.ir import Affine, Block, Builder, Op, Region, Type, Value, index
from pyre.ir.sizes import is_symbolic, natural, typical
from pyre.ir.symbolic import symbols_in
from pyre_codegen.builder.clamping import Indexer
from pyre_codegen.builder.domains import simplify_domain
from pyre_codegen.kernel import BufferType, Index, Load, Map, Store, Yield, build_access
from pyre_codegen.kernel.indexing import linearize
from pyre_std.dialects import arith, scf, tensor
from pyre_std.dialects.size import Bind, Require
from pyre_std.scalar import Scalar

Point = tuple[Affine, ...]


def identity(extents: Sequence[int], first: int = 0) -> Point:
    return tuple(Affine() if extent == 1 else Affine.dim(first + i) for i, extent in enumerate(extents))


class Scope:
    """The body of a kernel, or of its reduction."""

    def __init__(self, draft: Draft, block: Block, extents: tuple[int, ...]) -> None:
        self.draft, self.block, self.extents = draft, block, extents
        self.points = typical(math.prod(extents))

    def front(self) -> Builder:
        """A builder for ops that come before all those so far."""
        return Builder(self.block, self.block.first, self.draft.op.loc)

    def index(self, build: Builder, expression: Affine) -> Value:
        return build_access(build, Index, offset=expression, symbols=self.draft.symbols).result

    def load(self, source: Value, indices: Point) -> Value:
        offset = linearize(indices, source.type.sizes, self.extents)
        return element(self.front(), source, offset, self.draft.symbols)


class Draft:
    """A `kernel.map` that writes into `dests`. `size` counts the ops that it has taken in."""

    def __init__(self, build: Builder, extents: Sequence[int], dests: Sequence[Value]) -> None:
        block = Block(BufferType.holding(dest.type) for dest in dests)
        Builder(block, None, build.loc).op(Yield, ())
        self.op = build.op(Map, dests, extents=extents, body=Region(block))
        self.scope = Scope(self, block, tuple(extents))
        self.symbols: list[Value] = []
        self.reduces = False
        self.size = 0

    def store(self, value: Value, indices: Sequence[Affine], dest: int = 0) -> None:
        self.store_at(value, linearize(indices, self.op.dests[dest].type.sizes, self.scope.extents), dest)

    def store_at(self, value: Value, offset: Affine, dest: int = 0) -> None:
        build, buffer = Builder.before(self.scope.block.terminator), self.scope.block.arguments[dest]
        build_access(build, Store, value, buffer, offset=offset, symbols=self.symbols)

    def finish(self) -> None:
        erase_unused(self.op.walk()[1:])
        simplify_domain(self.op)
        _sink_loads(self.op.body.block)


def _sink_loads(block: Block) -> None:
    """Each load goes before its first use, so that equal kernels match wherever the program made their operands."""
    waiting: dict[Value, Op] = {}
    for op in list(block):
        for value in (*op.operands, *op.captures()):
            if load := waiting.pop(value, None):
                block.insert(load, op)
        if isinstance(op, Load):
            waiting[op.result] = op
        elif any(isinstance(each, Store) for each in op.walk()):  # it may overwrite what a load reads
            return


def erase_unused(ops: Sequence[Op]) -> None:
    for op in reversed(ops):
        if op.block and (op.dead or (isinstance(op, Load) and not op.result.uses)):
            op.erase()


def element(build: Builder, source: Value, offset: Affine, symbols: Sequence[Value]) -> Value:
    """A load, or a constant where all elements are alike."""
    type = source.type.element
    if source.producer(tensor.Empty) or not source.type.count:
        return zero(build, type)
    if (constant := source.producer(arith.Constant)) and (splat := constant.value.splat) is not None:
        return arith.constant(build, splat, type)
    return build_access(build, Load, source, offset=offset, symbols=symbols).result


def zero(build: Builder, type: Type) -> Value:
    return arith.constant(build, np.zeros((), type.dtype), type)


def lower_extract(op: tensor.Extract, extents: Sequence[int] = ()) -> None:
    build, symbols = Builder.before(op), list[Value]()
    sizes = op.source.type.sizes
    offset = Indexer(build, extents, symbols).offset(op.indices, sizes) if 0 not in sizes else Affine()
    filled = math.prod(natural(size - 1) for size in sizes if size not in extents)
    if not is_symbolic(filled):
        op.replace([element(build, op.source, offset, symbols)])
        return
    then = build.region((), lambda inner: element(inner, op.source, offset, symbols), scf.Yield)
    otherwise = build.region((), lambda inner: zero(inner, op.result.type), scf.Yield)
    test = Scalar.constant(build, filled, index) != 0
    op.replace(build.op(scf.If, test.value, then=then, otherwise=otherwise, types=op.result_types).results)


def empty(build: Builder, type: Type) -> Value:
    return build(tensor.Empty, (), type=type)


def after_definition(source: Value, user: Op) -> Builder:
    """Where to prepare `source` for `user`: while it is in the cache, outside loops, and not amid a chain."""
    assert source.block
    names, last = {symbol.name for symbol in symbols_in(user.walk())}, user
    block = source.block
    for op in reversed([user, *_around(user)]):
        if op.parent and op.parent.block is block and isinstance(op.parent, scf.If) and op.block:
            block = op.block  # the other branch has no need of it
    while not (barrier := _settling(names, last, source)) and last.block is not block and last.parent:
        last = last.parent
    assert last.block
    if not barrier and last.block is source.block and isinstance(source.owner, Op):
        barrier = source.owner
    anchor = barrier.next if barrier else last.block.first
    while isinstance(anchor, Require):
        anchor = anchor.next
    return Builder(last.block, anchor, user.loc)


def _settling(names: set[str], op: Op, source: Value) -> Op | None:
    """The last op between `source` and `op`, in the block of `op`, that binds or checks one of these symbols."""
    while names and op.previous and (op := op.previous) is not source.owner:
        if isinstance(op, Bind) and op.symbol in names:
            return op
        if isinstance(op, Require) and any(symbol.name in names for symbol in symbols_in([op])):
            return op
    return None


def _around(op: Op) -> Iterator[Op]:
    while op.parent:
        yield (op := op.parent)


def is_reshape(op: Op) -> bool:
    """Whether its result is its first operand's memory under another shape."""
    return isinstance(op, tensor.CollapseShape | tensor.ExpandShape | tensor.Reshape | tensor.Cast)
