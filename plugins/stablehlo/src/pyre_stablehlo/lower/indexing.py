"""Lowers gather to a nest that reads at computed indices, and scatter to loops that update in place."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pyre.ir import Builder, Value, i1
from pyre_stablehlo.lower.nests import clamped_index, converted, lowering
from pyre_stablehlo.lower.scalars import call
from pyre_stablehlo.ops.indexing import Gather, Layout, Scatter
from pyre_stablehlo.ops.regions import is_pointwise
from pyre_std import structured
from pyre_std.scalar import Scalar

_WIDE_SLICE = 32  # elements, from which on a scatter combines whole slices with vector code


@lowering(Gather)
def lower_gather(op: Gather, build: Builder) -> Value:
    layout, operand, type = Layout.of(op.numbers), op.operand, op.result.type
    dims: Sequence[Any] = structured.loops(type.rank)
    shape = operand.type.sizes
    if 0 in op.sizes:
        return structured.fill(build, 0, type)
    if not layout.indexed:
        offsets = layout.offsets(dims, len(shape))
        return structured.view(build, operand, type.sizes, [offsets.get(axis, 0) for axis in range(len(shape))])

    def read(position: list[Scalar], *starts: Scalar) -> Scalar:
        at = layout.offsets(position, len(shape))
        for axis, start in zip(layout.indexed, starts):
            first = clamped_index(start, 0, shape[axis] - op.sizes[axis])
            at[axis] = first + at[axis] if axis in at else first
        return structured.extract(starts[0].build, operand, [at.get(axis, 0) for axis in range(len(shape))])

    reads = [(op.indices, layout.index_position(dims, i, op.indices.type.rank)) for i in range(len(layout.indexed))]
    return structured.generic(build, type.sizes, reads, [(type, dims)], read, indexed=True)[0]


@lowering(Scatter)
def lower_scatter(op: Scatter, build: Builder) -> list[Value]:
    """An update that falls outside writes back what its clamped position held, which needs no branch."""
    layout, extent = Layout.of(op.numbers), op.updates[0].type.sizes
    inputs = [converted(build, input, type.element) for input, type in zip(op.inputs, op.result_types)]
    if 0 in extent:
        return inputs
    rank = inputs[0].type.rank
    box = [1] * rank
    for axis, position in zip(layout.kept(rank), layout.window):
        box[axis] = extent[position]

    def update_element(build: Builder, position: list[Scalar], *results: Value) -> list[Value]:
        at, inside = _target(op, build, layout, position)
        olds = [structured.extract(build, result, at) for result in results]
        news = call(op.body, [*olds, *(structured.extract(build, update, position) for update in op.updates)])
        return [
            structured.insert(build, inside.select(*pair), result, at) for *pair, result in zip(news, olds, results)
        ]

    def update_slice(build: Builder, position: list[Scalar], *results: Value) -> list[Value]:
        at, inside = _target(op, build, layout, position)
        sizes, dims = [size if axis in layout.window else 1 for axis, size in enumerate(extent)], structured.loops(rank)
        slices = [structured.extract_slice(build, update, position, sizes) for update in op.updates]
        reads = [(structured.reshape(build, update, box), dims) for update in slices]
        outputs = [(structured.extract_slice(build, result, at, box), dims) for result in results]

        def combine(*elements: Scalar) -> list[Scalar]:
            updates, olds = elements[: len(reads)], elements[len(reads) :]
            return [old.like(inside).select(new, old) for new, old in zip(call(op.body, [*olds, *updates]), olds)]

        news = structured.generic(build, box, reads, outputs, combine)
        return [structured.insert_slice(build, new, result, at) for new, result in zip(news, results)]

    all_or_nothing = all(box[axis] == 1 for axis in layout.indexed)
    if all_or_nothing and math.prod(box) >= _WIDE_SLICE and is_pointwise(op.body):
        batches = [1 if axis in layout.window else size for axis, size in enumerate(extent)]
        return structured.for_each(build, batches, inputs, update_slice)
    return structured.for_each(build, extent, inputs, update_element)


def _target(op: Scatter, build: Builder, layout: Layout, position: list[Any]) -> tuple[list[Scalar | int], Scalar]:
    """Where in the inputs the update at `position` goes, and whether that is inside them."""
    shape, inside = op.inputs[0].type.sizes, Scalar.constant(build, True, i1)
    at = {axis: inside.like(offset) for axis, offset in layout.offsets(position, len(shape)).items()}
    for component, axis in enumerate(layout.indexed):
        start = structured.extract(build, op.indices, layout.index_position(position, component, op.indices.type.rank))
        first = clamped_index(start, -shape[axis], shape[axis])  # as far outside as matters
        at[axis] = first + at[axis] if axis in at else first
        inside &= (at[axis] >= 0) & (at[axis] < shape[axis])
    return [at.get(axis, 0) for axis in range(len(shape))], inside
