"""Visits each block from its last op to its first, so that an op knows all its readers when its turn comes.

A read is a placeholder for one element, at indices in terms of the reading kernel's dimensions. An op either
answers its reads by computing the element in place, which makes new reads of its operands, or becomes a kernel
of its own, which turns the reads into loads. Ops always enter a kernel at its front, so definitions precede uses.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pyre.ir import Affine, Block, Builder, Module, Op, Size, TensorType, Value, compact, op_class
from pyre.ir.sizes import largest, natural, smallest, typical
from pyre_codegen.buffers.handover import hand_over_in_cells
from pyre_codegen.builder import Draft, Point, Scope, empty, erase_unused, identity, is_reshape, lower_extract
from pyre_codegen.builder.clamping import Indexer
from pyre_codegen.fusion.generics import inline_generic, local, loop_point, output_axes, pinned_loops
from pyre_codegen.fusion.insertions import inserted_together
from pyre_codegen.fusion.layouts import Layout, minor_dims, minor_for_reader
from pyre_codegen.fusion.policy import should_inline
from pyre_codegen.kernel.indexing import delinearize, linearize
from pyre_std.dialects import arith, linalg, scf, tensor
from pyre_std.scalar import Scalar

T = TypeVar("T")
View = Callable[[Scope, Point], Value]  # gives one element of a tensor
_ROW_MAJOR = Layout()


class _Span(NamedTuple):
    start: Size
    length: Size


def fuse(module: Module) -> None:
    for function in module.functions:
        hand_over_in_cells(function)
        updated = {op.dest for op in function.walk() if isinstance(op, tensor.Insert | tensor.InsertSlice)}
        for block in function.body.blocks:
            Fuser(updated).run(block)


class Fuser:
    def __init__(self, updated: set[Value]) -> None:
        self._updated = updated
        self._reads: dict[Value, dict[tuple[Scope, Point], Value]] = {}
        self._drafts: list[Draft] = []
        self._minors: dict[Value, int] = {}

    def run(self, block: Block) -> None:
        self._minors = minor_dims(block)
        for op in reversed(list(block)):
            self._visit(op)
        for value in list(self._reads):
            self._load(value, value)
        for draft in self._drafts:
            draft.finish()
        erase_unused(list(block))

    def _visit(self, op: Op) -> None:
        # A scalar may look unused while a read that is still open has it as a symbol.
        if all(isinstance(r.type, TensorType) and r not in self._reads for r in op.results) and op.dead:
            op.erase()
        elif isinstance(op, scf.For | scf.While | scf.If):
            for block in (block for region in op.regions for block in region.blocks):
                Fuser(self._updated).run(block)
        elif isinstance(op, tensor.Extract):
            lower_extract(op)
        elif op.results and isinstance(op.results[0].type, TensorType) and not isinstance(op, tensor.Empty):
            if not op.results[0].type.count and op.pure:
                op.replace([empty(Builder.before(op), type) for type in op.result_types])
            elif is_reshape(op):
                self._reshape(op)
            elif handler := _HANDLERS.get(type(op)):
                handler(self, op)

    # Reads

    def _read(self, value: Value, scope: Scope, indices: Point) -> Value:
        if not isinstance(value.type, TensorType):
            return local(scope.front(), value)
        return self._reads.setdefault(value, {}).setdefault((scope, indices), Value(value.type.element))

    def _answer(self, value: Value, view: View) -> None:
        for (scope, indices), placeholder in self._reads.pop(value, {}).items():
            placeholder.replace_uses(view(scope, indices))

    def _load(self, value: Value, stored: Value, layout: Layout = _ROW_MAJOR) -> None:
        """Let everything that uses or reads `value` have `stored`."""
        self._answer(value, lambda scope, indices: scope.load(stored, layout.stored(indices)))
        value.replace_uses(stored)

    def _draft(self, op: Op, extents: Sequence[int], *dests: Value) -> Draft:
        self._drafts.append(Draft(Builder.before(op), extents, dests))
        return self._drafts[-1]

    def _allocate(self, op: Op, value: Value, sizes: Sequence[Size] = ()) -> tuple[Value, Layout]:
        layout = _ROW_MAJOR if value.uses else Layout(self._minors.get(value))
        return empty(Builder.before(op), value.type.with_shape(layout.stored(sizes or value.type.sizes))), layout

    def _become(self, op: Op, stored: Value, layout: Layout = _ROW_MAJOR) -> None:
        self._load(op.result, stored, layout)
        op.erase()

    def _view(self, op: Op, view: View, *, stored: bool = False) -> None:
        """Handle an op whose elements cost nothing to compute."""
        if op.result.uses or stored:
            draft = self._draft(op, op.result.type.sizes, empty(Builder.before(op), op.result.type))
            point = identity(draft.op.extents)
            draft.store(view(draft.scope, point), point)
            self._load(op.result, draft.op.result)
        self._answer(op.result, view)
        op.erase()

    # Ops that can be computed where they are read

    def _generic(self, op: linalg.Generic) -> None:
        sites: dict[tuple[Scope, Point], list[tuple[Value, Value]]] = {}
        for result in op.results:
            for (scope, indices), placeholder in self._reads.get(result, {}).items():
                sites.setdefault((scope, loop_point(op, result, indices)), []).append((result, placeholder))
        if any(result.uses for result in op.results):
            self._store_generic(op, {})
        elif not should_inline(op, sites, pins := pinned_loops(op, [point for _, point in sites])):
            self._store_generic(op, pins)
        else:
            for (scope, point), reads in sites.items():
                scalars = inline_generic(op, scope, point, self._read)
                for result, placeholder in reads:
                    placeholder.replace_uses(scalars[result.index])
                    self._reads.pop(result, None)
        op.erase()

    def _store_generic(self, op: linalg.Generic, pins: Mapping[int, Affine]) -> None:
        """Of the loops in `pins`, only one step is read, and so only that is computed."""

        def unpinned(result: Value, items: Sequence[T], only: T) -> list[T]:
            return [only if axis in pins else item for axis, item in zip(output_axes(op, result), items)]

        def load(result: Value, stored: Value, layout: Layout) -> None:
            self._answer(result, lambda scope, at: scope.load(stored, layout.stored(unpinned(result, at, Affine()))))
            result.replace_uses(stored)

        needed = [result for result in op.results if result.uses or result in self._reads]
        if len(reads := self._reads.get(needed[0], {})) == 1 and (dim := minor_for_reader(op, *next(iter(reads)))):
            self._minors.setdefault(needed[0], dim)
        dests, layouts = zip(*(self._allocate(op, result, unpinned(result, result.type.sizes, 1)) for result in needed))
        draft = self._draft(op, dests[0].type.sizes, *dests)
        point = loop_point(op, needed[0], layouts[0].logical(identity(draft.op.extents)))
        scalars = inline_generic(op, draft.scope, tuple(pins.get(*each) for each in enumerate(point)), self._read)
        for i, result in enumerate(needed):
            indices = [Affine() if axis is None else point[axis] for axis in output_axes(op, result)]
            draft.store(scalars[result.index], layouts[i].stored(indices), i)
            load(result, draft.op.results[i], layouts[i])

    def _constant(self, op: arith.Constant) -> None:
        """Of a broadcast constant, only the distinct elements are stored."""
        distinct = compact(op.value.array)
        if distinct.shape != op.value.array.shape:
            small = arith.constant(Builder.before(op), distinct, op.result.type.with_shape(distinct.shape))
            self._view(op, lambda scope, at: scope.load(small, tuple(i * (n > 1) for i, n in zip(at, distinct.shape))))

    def _fill(self, op: linalg.Fill) -> None:
        def view(scope: Scope, indices: Point) -> Value:
            build = scope.front()
            return Scalar(build, local(build, op.operands[0])).convert(op.result.type).value

        self._view(op, view)

    def _bitcast(self, op: Op) -> None:
        def view(scope: Scope, indices: Point) -> Value:
            return Scalar(scope.front(), self._read(op.operands[0], scope, indices)).bitcast(op.result.type).value

        self._view(op, view)

    def _reshape(self, op: Op) -> None:
        """If more than kernels use it, it stays, and shares its source's memory."""
        source = op.operands[0]

        def view(scope: Scope, indices: Point) -> Value:
            offset = linearize(indices, op.result.type.sizes, scope.extents)
            return self._read(source, scope, tuple(delinearize(offset, source.type.sizes, scope.extents)))

        self._answer(op.result, view)
        if op.dead:
            op.erase()

    def _extract_slice(self, op: tensor.ExtractSlice) -> None:
        def view(scope: Scope, indices: Point) -> Value:
            return self._read(op.source, scope, _in_whole(op, op.source, op.result, scope.draft, indices))

        # A read that waited for its consumer could come after an update, which then could not be in place.
        small = typical(op.result.type.count) * 4 <= typical(op.source.type.count)
        waits = any(op.source not in scope.draft.op.dests for scope, _ in self._reads.get(op.result, ()))
        self._view(op, view, stored=small and waits and op.source in self._updated)

    # Ops that write pieces into one tensor

    def _write(self, op: Op, dest: Value, layout: Layout, box: Sequence[_Span], view: View) -> Value:
        """Fill a box of `dest`. `view` gets indices from the box's corner."""
        if not all(span.length for span in box):
            return dest
        draft = self._draft(op, layout.stored([span.length for span in box]), dest)
        point = layout.logical(identity(draft.op.extents))
        draft.store(view(draft.scope, point), layout.stored([i + span.start for i, span in zip(point, box)]))
        return draft.op.result

    def _copy(self, op: Op, source: Value, dest: Value, layout: Layout, shifts: Sequence[int]) -> Value:
        """Write as much of `source` as fits, with its first element at `shifts`."""
        box = _overlap(shifts, source.type.sizes, op.result.type.sizes)

        def view(scope: Scope, at: Point) -> Value:
            return self._read(source, scope, tuple(i + span.start - shift for i, span, shift in zip(at, box, shifts)))

        return self._write(op, dest, layout, box, view)

    def _concat(self, op: tensor.Concat) -> None:
        (joined, layout), start = self._allocate(op, op.result), 0
        for piece in op.inputs:
            joined = self._copy(
                op, piece, joined, layout, [start * (axis == op.dim) for axis in range(piece.type.rank)]
            )
            start += piece.type.sizes[op.dim]
        self._become(op, joined, layout)

    def _pad(self, op: tensor.Pad) -> None:
        """The source's producer writes the inside, and small kernels write the borders."""
        (value,) = Builder.before(op).inline(op.body, op.body.arguments)  # in the core form, it uses none of them
        (padded, layout), sizes = self._allocate(op, op.result), op.result.type.sizes
        box = [_Span(0, size) for size in sizes]
        for axis, inside in enumerate(_overlap(op.static_low, op.source.type.sizes, sizes)):
            for border in (_Span(0, inside.start), _Span(sum(inside), sizes[axis] - sum(inside))):
                slab = [*box[:axis], border, *box[axis + 1 :]]
                padded = self._write(op, padded, layout, slab, lambda scope, at: local(scope.front(), value))
            box[axis] = inside
        self._become(op, self._copy(op, op.source, padded, layout, op.static_low), layout)

    def _insert_slice(self, op: tensor.InsertSlice) -> None:
        if not op.source.type.count:
            self._become(op, op.dest)
            return
        chains, point = inserted_together(op, self._reads), identity(op.source.type.sizes)
        draft = self._draft(op, op.source.type.sizes, *(chain[0].dest for chain in chains))
        for i, chain in enumerate(chains):
            for each in chain:
                place = _in_whole(each, each.dest, each.source, draft, point)
                draft.store(self._read(each.source, draft.scope, point), place, i)
        for chain, result in zip(chains, draft.op.results):
            self._load(chain[-1].result, result)
        op.erase()

    def _insert(self, op: tensor.Insert) -> None:
        symbols: list[Value] = []
        offset = Indexer(Builder.before(op), (), symbols).offset(op.indices, op.dest.type.sizes)
        filled = math.prod(natural(size - 1) for size in op.dest.type.sizes)
        draft = self._draft(op, () if filled == 1 else [filled], op.dest)
        draft.symbols = symbols
        draft.store_at(op.scalar, offset)
        self._become(op, draft.op.result)

    def _from_elements(self, op: tensor.FromElements) -> None:
        draft = self._draft(op, (), empty(Builder.before(op), op.result.type))
        for i, scalar in enumerate(op.elements):
            draft.store_at(scalar, Affine(i))
        self._become(op, draft.op.result)


def _overlap(shifts: Sequence[Size], sizes: Sequence[Size], limits: Sequence[Size]) -> list[_Span]:
    """The part of a tensor with the sizes `limits` that one with `sizes` covers, if it starts at `shifts`."""
    spans = []
    for shift, size, limit in zip(shifts, sizes, limits):
        start, stop = (smallest(largest(edge, 0), limit) for edge in (shift, shift + size))
        spans.append(_Span(start, stop - start))
    return spans


def _in_whole(op: tensor.Slicing, whole: Value, part: Value, draft: Draft, indices: Point) -> Point:
    """Where an element of a slice lies in the tensor that it is cut from."""
    steps = dict(zip(op.kept_axes(part.type.shape), indices))
    indexer, placed = Indexer(Builder.before(draft.op), (), draft.symbols), []
    for axis, (offset, size, stride, limit) in enumerate(zip(op.offsets, op.sizes, op.strides, whole.type.sizes)):
        if isinstance(size, Value) or isinstance(stride, Value):
            raise op.error("cannot be compiled with sizes or strides that depend on data")
        start = (
            indexer.clamped(offset, *tensor.offset_range(size, stride, limit)) if isinstance(offset, Value) else offset
        )
        placed.append(steps.get(axis, Affine()) * stride + start)
    return tuple(placed)


_HANDLERS: dict[type[Op], Callable[[Fuser, Any], None]] = {
    arith.Constant: Fuser._constant,
    linalg.Generic: Fuser._generic,
    linalg.Fill: Fuser._fill,
    tensor.Bitcast: Fuser._bitcast,
    op_class("builtin.unrealized_conversion_cast"): Fuser._bitcast,
    tensor.ExtractSlice: Fuser._extract_slice,
    tensor.Concat: Fuser._concat,
    tensor.Pad: Fuser._pad,
    tensor.InsertSlice: Fuser._insert_slice,
    tensor.Insert: Fuser._insert,
    tensor.FromElements: Fuser._from_elements,
}
