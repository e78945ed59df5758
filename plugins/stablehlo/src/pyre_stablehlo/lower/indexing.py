"""Lowers gather to a nest that reads at computed indices, and scatter to loops that update in place."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from pyre.ir import Builder, Value, i1, index
from pyre_stablehlo.lower.nests import clamped_index, lowering
from pyre_stablehlo.lower.scalars import call
from pyre_stablehlo.ops.indexing import Gather, Layout, Scatter
from pyre_stablehlo.ops.regions import is_pointwise
from pyre_std import structured
from pyre_std.scalar import Scalar

_WIDE_SLICE = 16  # elements, from which on a scatter combines whole slices with vector code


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
    inputs = [structured.convert(build, input, type.element) for input, type in zip(op.inputs, op.result_types)]
    if op.updates[0].type.count == 0:
        return inputs
    slices = _Slices(op)
    if math.prod(slices.counts) == 1:  # as for x.at[1:-1].set(y); a constant start then leaves only a slice op
        return slices.update(build, [Scalar.constant(build, 0, index)] * len(slices.counts), *inputs)
    return structured.for_each(build, slices.counts, inputs, slices.update)


class _Slices:
    """Writes the code that combines one slice of a scatter's updates into the results.

    An element that falls outside writes back what its clamped position held, which needs no branch.
    """

    def __init__(self, op: Scatter) -> None:
        self.op, self.layout, self.shape = op, Layout.of(op.numbers), op.inputs[0].type.sizes
        extent, window = op.updates[0].type.sizes, self.layout.window
        self.counts = [1 if axis in window else size for axis, size in enumerate(extent)]
        self.sizes = [size if axis in window else 1 for axis, size in enumerate(extent)]  # of a slice, in the updates
        self.box = [self.layout.offsets(self.sizes, len(self.shape)).get(axis, 1) for axis in range(len(self.shape))]

    def update(self, build: Builder, position: list[Scalar], *results: Value) -> list[Value]:
        """`position` is that of the slice's first element in the updates."""
        corner = self._corner(build, position)

        def by_element(build: Builder) -> list[Value]:
            return structured.for_each(build, self.sizes, results, partial(self._update_element, position, corner))

        if math.prod(self.box) < _WIDE_SLICE or not is_pointwise(self.op.body):
            return by_element(build)
        fits = self._fits(build, corner, self.box)
        whole = partial(self._update_whole, position, corner, results)
        if math.prod(self.counts) > 1 and all(self.box[axis] == 1 for axis in self.layout.indexed):
            return whole(build, fits)  # no slice is partly inside
        return structured.if_else(build, fits, whole, by_element)

    def _corner(self, build: Builder, position: Sequence[Any]) -> list[Scalar]:
        """Where in the results the slice begins, though only as far outside of them as matters."""
        layout, indices, zero = self.layout, self.op.indices, Scalar.constant(build, 0, index)
        corner = layout.offsets(position, len(self.shape))
        for component, axis in enumerate(layout.indexed):
            start = structured.extract(build, indices, layout.index_position(position, component, indices.type.rank))
            corner[axis] = clamped_index(start, -self.shape[axis], self.shape[axis])
        return [corner.get(axis, zero) for axis in range(len(self.shape))]

    def _fits(self, build: Builder, corner: Sequence[Scalar], box: Sequence[int]) -> Scalar:
        fits = Scalar.constant(build, True, i1)
        for axis in self.layout.indexed:
            start = fits.like(corner[axis])
            fits &= (start >= 0) & (start <= self.shape[axis] - box[axis])
        return fits

    def _update_element(
        self, position: list[Scalar], corner: list[Scalar], build: Builder, within: list[Scalar], *results: Value
    ) -> list[Value]:
        at, source = list(corner), list(position)
        for axis, window in zip(self.layout.kept(len(at)), self.layout.window):
            at[axis], source[window] = Scalar(build, within[window].value) + corner[axis], within[window]
        inside = self._fits(build, at, [1] * len(at))
        olds = [structured.extract(build, result, at) for result in results]
        news = call(self.op.body, [*olds, *(structured.extract(build, update, source) for update in self.op.updates)])
        return [structured.insert(build, inside.select(*pair), into, at) for *pair, into in zip(news, olds, results)]

    def _update_whole(
        self,
        position: list[Scalar],
        corner: list[Scalar],
        results: Sequence[Value],
        build: Builder,
        fits: Scalar | None = None,
    ) -> list[Value]:
        """With `fits`, the slice may be all outside."""
        body, count, dims = self.op.body, len(results), structured.loops(len(self.box))

        def combine(*elements: Scalar) -> list[Scalar]:
            olds = elements[count:]
            news = call(body, [*olds, *elements[:count]])
            return news if fits is None else [old.like(fits).select(new, old) for new, old in zip(news, olds)]

        slices = [structured.extract_slice(build, update, position, self.sizes) for update in self.op.updates]
        slices = [structured.reshape(build, piece, self.box) for piece in slices]
        if fits is None and list(body.yielded) == body.arguments[count:]:
            slices = [structured.convert(build, piece, result.type.element) for piece, result in zip(slices, results)]
        else:
            olds = [(structured.extract_slice(build, result, corner, self.box), dims) for result in results]
            slices = structured.generic(build, self.box, [(piece, dims) for piece in slices], olds, combine)
        return [structured.insert_slice(build, piece, result, corner) for piece, result in zip(slices, results)]
