"""Scatters without atomics: sort the updates by their places, and let the first for each place combine them all."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce

from pyre.ir import Builder, Region, Type, Value, i32
from pyre.ir.sizes import at_most
from pyre_stablehlo.lower.counters import clamped_index
from pyre_stablehlo.lower.reductions import selected
from pyre_stablehlo.lower.scalars import call, compute, element
from pyre_stablehlo.lower.wide import are_countable, regroups
from pyre_stablehlo.lower.wide.merging import merge_at_once
from pyre_stablehlo.ops.indexing import Layout, Scatter
from pyre_stablehlo.ops.reductions import SelectAndScatter
from pyre_stablehlo.ops.regions import accumulator, is_float_sum, is_pointwise, separate_ops
from pyre_std import structured
from pyre_std.scalar import Scalar

_FEW = 8  # slices, which are applied one after the other in less time than sorting them takes
_FAN = 32  # updates that are combined into one at each level of a tree
_LONGEST_CHAIN = 1 << 14  # of the updates for one place, where they must be combined in order

Scalars = Sequence[Scalar]
Combine = Callable[[Scalars, Scalars], Scalars]


def lower_scatter(op: Scatter, build: Builder) -> list[Value] | None:
    """A row of updates has one place. It is a slice, or where slices may overlap, a part of one that cannot."""
    if not are_countable(op.inputs[0], op.updates[0]):
        return None
    layout, shape, extent = Layout.of(op.numbers), op.inputs[0].type.sizes, op.updates[0].type.sizes
    window = dict(zip(layout.window, layout.kept(len(shape))))
    batch = [axis for axis in range(len(extent)) if axis not in window]
    outer = batch + [axis for axis in window if window[axis] in layout.indexed]
    inner = [axis for axis in window if axis not in outer]
    count, strides = math.prod(extent[axis] for axis in outer), [math.prod(shape[i + 1 :]) for i in range(len(shape))]
    slices = math.prod(extent[axis] for axis in batch)
    is_unique = op.unique_indices and count == slices
    if slices <= _FEW or not _can_scatter(op.body, count, is_unique=is_unique):
        return None
    box = layout.offsets(extent, len(shape))

    def place(inside: Builder, at: list[Scalar]) -> Scalar:
        zero = Scalar.constant(inside, 0, i32)
        given = {axis: i.convert(i32) for axis, i in zip(outer, at)}
        position = [given.get(axis, zero) for axis in range(len(extent))]
        corner, tests = layout.offsets(position, len(shape)), [zero == 0]
        for component, axis in enumerate(layout.indexed):
            where = layout.index_position(position, zero + component, op.indices.type.rank)
            start = clamped_index(structured.extract(inside, op.indices, where), -shape[axis], shape[axis]).convert(i32)
            corner[axis] = start + corner.get(axis, zero)
            first, reach = (start, box.get(axis, 1)) if op.drops_slices else (corner[axis], 1)
            tests.append(first.compare("ult", shape[axis] - reach + 1))
        return reduce(operator.and_, tests).select(sum((i * strides[axis] for axis, i in corner.items()), zero), -1)

    places = structured.generate(build, i32.with_shape(extent[axis] for axis in outer), place)
    rows = [count, op.updates[0].type.count // count]
    updates = [structured.reshape(build, structured.transpose(build, x, outer + inner), rows) for x in op.updates]
    inputs = [structured.convert(build, x, type.element) for x, type in zip(op.inputs, op.result_types)]
    steps = [(extent[axis], strides[window[axis]]) for axis in inner]
    return _scatter_rows(build, op.body, inputs, places, updates, steps, is_unique=False)  # a false promise would race


def lower_select_and_scatter(op: SelectAndScatter, build: Builder) -> list[Value] | None:
    type, is_unique = op.result.type, all(map(at_most, op.sizes, op.window.strides))
    if not are_countable(op.operand, op.source) or not _can_scatter(
        op.scatter, op.source.type.count, is_unique=is_unique
    ):
        return None
    start = structured.fill(build, element(build, op.init).convert(type), type)
    updates = structured.reshape(build, op.source, [op.source.type.count, 1])
    return _scatter_rows(build, op.scatter, [start], selected(op, build), [updates], is_unique=is_unique)


def _can_scatter(body: Region, count: int, *, is_unique: bool) -> bool:
    return is_pointwise(body) and (is_unique or count <= _LONGEST_CHAIN or _replaces(body) or _has_tree(body))


def _replaces(body: Region) -> bool:
    return list(body.yielded) == body.arguments[len(body.yielded) :]


def _has_tree(body: Region) -> bool:
    """Whether updates can be combined with each other first."""
    ops = separate_ops(body)
    takes = [op.name == "stablehlo.subtract" and op.operands[0] is total for op, total in zip(ops, body.arguments)]
    return regroups(body) or (bool(ops) and all(takes))


def _scatter_rows(
    build: Builder,
    body: Region,
    inputs: Sequence[Value],
    places: Value,
    updates: Sequence[Value],
    steps: Sequence[tuple[int, int]] = (),
    *,
    is_unique: bool,
) -> list[Value]:
    """Combine each row of the matrices `updates` into `inputs`, at the row-major number in `places`, unless that is -1.

    `steps` has the size and the stride in `inputs` of each dimension that a row was flattened from.
    """
    (count, width), shape = updates[0].type.sizes, inputs[0].type.sizes
    flat = [structured.reshape(build, x, [x.type.count]) for x in inputs]
    places, order = structured.reshape(build, places, [1, count]), None
    if not is_unique:  # of updates that replace each other, only the last counts, so it goes first
        numbers = structured.generate(build, places.type, lambda _, at: at[1].convert(i32))
        pairs = [structured.flip(build, x, [1] * _replaces(body)) for x in (places, numbers)]
        places, order = merge_at_once(build, pairs, count, lambda a, b: a[0] < b[0])
    rows, ops = _Rows(places, order, updates), separate_ops(body)
    results = [x.type.element for x in inputs]
    types = [accumulator(op) if is_float_sum(op) else type for op, type in zip(ops, results)] or results

    def join(totals: Scalars, terms: Scalars) -> Scalars:
        pairs = zip(ops, totals, terms)
        return [a + b if op.name == "stablehlo.subtract" else compute(op, a, b) for op, a, b in pairs]

    def apply(totals: Scalars, terms: Scalars) -> Scalars:
        if not ops:
            return call(body, [*totals, *terms])
        known = dict(zip(body.arguments, [*totals, *terms]))
        return [compute(op, *(known[operand] for operand in op.operands)) for op in ops]

    def target(row: Scalar, column: Scalar) -> Scalar:
        place = rows.place(row)
        for size, stride in reversed(steps):
            place, column = place + column.apply("arith.remui", size) * stride, column.apply("arith.divui", size)
        return place

    def combined(row: Scalar, column: Scalar) -> Scalars:
        olds = [structured.extract(row.build, x, [target(row, column)]).convert(type) for x, type in zip(flat, types)]
        totals = apply(olds, rows.read(types, row, column))
        if not is_unique and not _replaces(body):
            totals = rows.fold(apply, totals, row, column, rows.is_first(row))
        return [total.convert(type) for total, type in zip(totals, results)]

    def write(inside: Builder, i: Scalar, *state: Value) -> list[Value]:
        row, column = (i.convert(i32).apply(name, width) for name in ("arith.divui", "arith.remui"))
        at, writes = target(row, column), rows.place(row) >= 0 if is_unique else rows.is_first(row)
        elements = [structured.extract(inside, x, [row, column]) for x in news]

        def insert(then: Builder) -> list[Value]:
            return [structured.insert(then, element, x, [at]) for element, x in zip(elements, state)]

        return structured.if_else(inside, writes, insert, lambda _: state)

    while not is_unique and _has_tree(body) and rows.spacing * _FAN < count:
        rows = rows.joined(build, join, types)
    news = _matrices(build, [count, width], results, combined)
    written = structured.for_loop(build, 0, count * width, flat, write, independent=True)
    return [structured.reshape(build, x, shape) for x in written]


def _matrices(
    build: Builder, shape: Sequence[int], types: Sequence[Type], body: Callable[[Scalar, Scalar], Scalars]
) -> list[Value]:
    outputs = [(type.with_shape(shape), structured.loops(2)) for type in types]
    return structured.generic(build, shape, [], outputs, lambda at: body(*(i.convert(i32) for i in at)), indexed=True)


class _Rows:
    """Rows of updates by their places. Each holds itself and those after it with that place, `spacing` at most."""

    def __init__(self, places: Value, order: Value | None, tensors: Sequence[Value], spacing: int = 1) -> None:
        self._places, self._order, self._tensors, self.spacing = places, order, tensors, spacing

    def place(self, row: Scalar) -> Scalar:
        return structured.extract(row.build, self._places, [0, row])

    def is_first(self, row: Scalar) -> Scalar:
        return ((place := self.place(row)) >= 0) & ((row == 0) | (self.place(row - 1) != place))

    def read(self, types: Sequence[Type], row: Scalar, column: Scalar) -> list[Scalar]:
        row = structured.extract(row.build, self._order, [0, row]) if self._order else row
        return [structured.extract(row.build, x, [row, column]).convert(t) for x, t in zip(self._tensors, types)]

    def fold(
        self, combine: Combine, totals: Scalars, row: Scalar, column: Scalar, wanted: Scalar, most: int | None = None
    ) -> Scalars:
        """Go on with the rows after `row` that have its place, within `most` of it."""
        count, place, types = self._places.type.sizes[1], self.place(row), [total.type for total in totals]
        stop = wanted.select((row + (most or count)).minimum(count), 0)

        def step(_: Builder, i: Scalar, *totals: Scalar) -> Scalars:
            return [i + self.spacing, *combine(totals, self.read(types, i, column))]

        start = [row + self.spacing, *totals]
        return structured.while_loop(row.build, start, lambda _, i, *__: (i < stop) & (self.place(i) == place), step)[
            1:
        ]

    def joined(self, build: Builder, join: Combine, types: Sequence[Type]) -> _Rows:
        def totals(row: Scalar, column: Scalar) -> Scalars:
            return self.fold(join, self.read(types, row, column), row, column, self.place(row) >= 0, spacing)

        spacing = self.spacing * _FAN
        return _Rows(self._places, None, _matrices(build, self._tensors[0].type.sizes, types, totals), spacing)
