"""Lowers gather to a nest that reads at computed indices, and scatter to loops that update in place."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from pyre.ir import Builder, Value, i1, i32, index
from pyre.ir.sizes import at_most, is_symbolic, largest, smallest, typical
from pyre_stablehlo.lower.counters import clamped_index
from pyre_stablehlo.lower.loop_nests import unless_empty
from pyre_stablehlo.lower.sums import SHORT_SUM, Totals
from pyre_stablehlo.ops.indexing import Gather, Layout, Scatter
from pyre_stablehlo.ops.regions import is_pointwise
from pyre_std import structured
from pyre_std.scalar import Scalar

_WIDE_SLICE = 4  # elements, from which on a scatter combines whole slices with vector code
_SMALL_SLICE = 8  # elements, up to which adding in f64 costs less than counting the slices


def lower_gather(op: Gather, build: Builder) -> list[Value]:
    """A slice may lack elements along a dimension that the result does not have."""
    count = math.prod(op.sizes[axis] for axis in op.numbers.collapsed_slice_dims)
    return unless_empty(build, count, lambda b: [_gather(op, b)], lambda b: [structured.fill(b, 0, op.result.type)])


def _gather(op: Gather, build: Builder) -> Value:
    layout, operand, type = Layout.of(op.numbers), op.operand, op.result.type
    dims: Sequence[Any] = structured.loops(type.rank)
    shape = operand.type.sizes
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


def lower_scatter(op: Scatter, build: Builder, *, has_fast_f64: bool) -> list[Value]:
    def unchanged(build: Builder) -> list[Value]:
        return [structured.convert(build, input, type.element) for input, type in zip(op.inputs, op.result_types)]

    count = op.updates[0].type.count and op.inputs[0].type.count
    return unless_empty(build, count, partial(_scatter, op, has_fast_f64), unchanged)


def _scatter(op: Scatter, has_fast_f64: bool, build: Builder) -> list[Value]:
    slices = _Slices(op)
    if not slices.totals.compensated:
        return slices.apply(build)
    is_needed = slices.overlap or slices.seem_crowded
    is_cheap = typical(math.prod(slices.box)) <= _SMALL_SLICE or is_needed
    if has_fast_f64 and is_cheap and typical(op.inputs[0].type.count) <= typical(op.updates[0].type.count):
        return _Slices(op, doubles=True).apply(build)
    if is_needed:
        return slices.apply(build)
    # Counting takes a step for each slice, where compensating takes several for each element.
    return structured.if_else(build, slices.are_crowded(build), slices.apply, _Slices(op, SHORT_SUM).apply)


class _Slices:
    """Writes the code that combines one slice of a scatter's updates into the results.

    An element that falls outside writes back what its clamped position held, which needs no branch.
    """

    def __init__(self, op: Scatter, terms: int | None = None, *, doubles: bool = False) -> None:
        """`terms` is the most slices that reach one element, if that is known."""
        self.op, self.layout, self.shape = op, Layout.of(op.numbers), op.inputs[0].type.sizes
        extent, window = op.updates[0].type.sizes, self.layout.window
        self.counts = [1 if axis in window else size for axis, size in enumerate(extent)]
        self.sizes = [size if axis in window else 1 for axis, size in enumerate(extent)]  # of a slice, in the updates
        self.box = [self.layout.offsets(self.sizes, len(self.shape)).get(axis, 1) for axis in range(len(self.shape))]
        self.overlap = not all(at_most(self.box[axis], 1) for axis in self.layout.indexed)  # of unequal slices
        self.are_narrow = typical(math.prod(self.box)) < _WIDE_SLICE
        self.drops_slices = op.drops_slices
        batches = math.prod(self.shape[axis] for axis in self.layout.operand_batching)
        terms = terms or (1 if op.unique_indices and not self.overlap else math.prod(self.counts) // batches)
        self.totals = Totals(op.body, terms, doubles=doubles)

    def apply(self, build: Builder) -> list[Value]:
        state = self.totals.start(build, self.op.inputs)
        if math.prod(self.counts) == 1:  # as for x.at[1:-1].set(y); a constant start then leaves only a slice op
            state = self._update(build, [Scalar.constant(build, 0, index)] * len(self.counts), *state)
        else:
            state = structured.for_each(build, self.counts, state, self._update)
        return self.totals.finish(build, state)

    @property
    def seem_crowded(self) -> bool:
        """Whether they are so many that only an even spread could leave each corner few enough."""
        corners = math.prod(self.shape[axis] for axis in self.layout.indexed + self.layout.operand_batching)
        return at_most(corners * SHORT_SUM, 2 * math.prod(self.counts))

    def are_crowded(self, build: Builder) -> Scalar:
        """Whether some corner may have more slices than a plain sum can take. Corners may share a counter."""
        axes = sorted(self.layout.indexed + self.layout.operand_batching)
        needed = smallest(math.prod(self.shape[axis] for axis in axes), math.prod(self.counts))
        size = largest(needed, 1) if is_symbolic(needed) else 1 << (needed - 1).bit_length()

        def count(build: Builder, position: list[Scalar], counters: Value) -> list[Value]:
            corner, slot = self._corner(build, position), Scalar.constant(build, 0, index)
            for axis in axes:
                slot = slot * self.shape[axis] + corner[axis]
            at = [slot.apply("arith.remui", size) if is_symbolic(size) else slot & size - 1]
            return [structured.insert(build, structured.extract(build, counters, at) + 1, counters, at)]

        (counters,) = structured.for_each(
            build, self.counts, [structured.fill(build, 0, i32.with_shape([size]))], count
        )
        (most,) = structured.reduce(build, [counters], [0], [0], Scalar.maximum)
        return structured.extract(build, most) > SHORT_SUM

    def _update(self, build: Builder, position: list[Scalar], *results: Value) -> list[Value]:
        """`position` is that of the slice's first element in the updates."""
        corner = self._corner(build, position)

        def by_element(build: Builder) -> list[Value]:
            return structured.for_each(build, self.sizes, results, partial(self._update_element, position, corner))

        if self.are_narrow or not is_pointwise(self.op.body):
            return by_element(build)
        fits = self._fits(build, corner, self.box)
        whole = partial(self._update_whole, position, self._inside(corner, self.box), results)
        if math.prod(self.counts) != 1 and (self.drops_slices or not self.overlap):
            return whole(build, fits)  # no slice applies in part
        return structured.if_else(build, fits, whole, (lambda _: results) if self.drops_slices else by_element)

    def _corner(self, build: Builder, position: Sequence[Any]) -> list[Scalar]:
        """Where in the results the slice begins, though only as far outside of them as matters."""
        layout, indices, zero = self.layout, self.op.indices, Scalar.constant(build, 0, index)
        corner = layout.offsets(position, len(self.shape))
        for component, axis in enumerate(layout.indexed):
            start = structured.extract(build, indices, layout.index_position(position, component, indices.type.rank))
            corner[axis] = (
                clamped_index(start, -self.shape[axis], self.shape[axis]) if self.overlap else start.convert(index)
            )
        return [corner.get(axis, zero) for axis in range(len(self.shape))]

    def _fits(self, build: Builder, corner: Sequence[Scalar], box: Sequence[int]) -> Scalar:
        tests = [
            Scalar(build, corner[axis].value).compare("ult", largest(self.shape[axis] - box[axis] + 1, 0))
            for axis in self.layout.indexed
        ]
        return reduce(operator.and_, tests) if tests else Scalar.constant(build, True, i1)

    def _inside(self, corner: Sequence[Scalar], box: Sequence[int]) -> list[Scalar]:
        """A corner that fits stays, and any other moves to one that does."""
        return [
            start.apply("arith.minui", largest(size - length, 0)) if axis in self.layout.indexed else start
            for axis, (start, size, length) in enumerate(zip(corner, self.shape, box))
        ]

    def _update_element(
        self, position: list[Scalar], corner: list[Scalar], build: Builder, within: list[Scalar], *results: Value
    ) -> list[Value]:
        at, source = list(corner), list(position)
        for axis, window in zip(self.layout.kept(len(at)), self.layout.window):
            at[axis], source[window] = Scalar(build, within[window].value) + corner[axis], within[window]
        inside = self._fits(build, corner, self.box) if self.drops_slices else self._fits(build, at, [1] * len(at))
        at = self._inside([inside.like(each) for each in at], [1] * len(at))
        olds = [structured.extract(build, result, at) for result in results]
        news = self.totals.step(olds, [structured.extract(build, update, source) for update in self.op.updates])
        return [structured.insert(build, inside.select(*pair), into, at) for *pair, into in zip(news, olds, results)]

    def _update_whole(
        self,
        position: list[Scalar],
        corner: list[Scalar],
        results: Sequence[Value],
        build: Builder,
        fits: Scalar | None = None,
    ) -> list[Value]:
        """With `fits`, the slice may be one to drop."""
        body, count, dims = self.op.body, len(self.op.updates), structured.loops(len(self.box))

        def combine(*elements: Scalar) -> list[Scalar]:
            olds = elements[count:]
            news = self.totals.step(olds, elements[:count])
            return news if fits is None else [old.like(fits).select(new, old) for new, old in zip(news, olds)]

        slices = [structured.extract_slice(build, update, position, self.sizes) for update in self.op.updates]
        slices = [structured.reshape(build, piece, self.box) for piece in slices]
        if fits is None and list(body.yielded) == body.arguments[count:]:
            slices = [structured.convert(build, piece, result.type.element) for piece, result in zip(slices, results)]
        else:
            olds = [(structured.extract_slice(build, result, corner, self.box), dims) for result in results]
            slices = structured.generic(build, self.box, [(piece, dims) for piece in slices], olds, combine)
        return [structured.insert_slice(build, piece, result, corner) for piece, result in zip(slices, results)]
