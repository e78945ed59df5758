"""Lowers reduce, reduce_window and select_and_scatter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from pyre.ir import Affine, Builder, Value
from pyre.ir.sizes import ceiling
from pyre_stablehlo.lower.counters import counter_type
from pyre_stablehlo.lower.loop_nests import nest, padded, unless_empty
from pyre_stablehlo.lower.scalars import call, compute, element
from pyre_stablehlo.lower.scans import lower_scan
from pyre_stablehlo.lower.sums import Totals
from pyre_stablehlo.ops.reductions import Reduce, ReduceWindow, Reduction, SelectAndScatter
from pyre_stablehlo.ops.regions import accumulator, combiners
from pyre_stablehlo.ops.windows import Window
from pyre_std import structured
from pyre_std.scalar import Scalar
from pyre_std.structured import Position


def _starts(op: Reduction, build: Builder) -> list[Scalar]:
    """The first value of each accumulator."""
    types = [accumulator(each) for each in combiners(op.body)] or op.result_types
    return [element(build, init).convert(type) for init, type in zip(op.inits, types)]


def _combine(op: Reduction, totals: Sequence[Scalar], elements: Sequence[Scalar]) -> list[Scalar]:
    if ops := combiners(op.body):
        return [compute(each, total, x.convert(total.type)) for each, total, x in zip(ops, totals, elements)]
    return call(op.body, [*totals, *elements])


def _reduce(
    op: Reduction, build: Builder, extents: Sequence[int], reads: list[tuple[Value, Position]], kept: Position
) -> list[Value]:
    shape, count = op.results[0].type.sizes, len(reads)
    outputs = [(structured.fill(build, start, start.type.with_shape(shape)), kept) for start in _starts(op, build)]
    totals = nest(build, extents, reads, outputs, lambda *xs: _combine(op, xs[count:], xs[:count]), op.body)
    return [structured.convert(build, total, type.element) for total, type in zip(totals, op.result_types)]


def lower_reduce(op: Reduce, build: Builder) -> list[Value]:
    extents = op.inputs[0].type.sizes
    dims = structured.loops(len(extents))
    kept = [dim for axis, dim in enumerate(dims) if axis not in op.dimensions]
    return _reduce(op, build, extents, [(input, dims) for input in op.inputs], kept)


def _sliding(window: Window, places: Sequence[int], sizes: Sequence[int]) -> tuple[list[int], Position]:
    """The loops over a window's places and then within it, and the position in the padded tensor that they reach."""
    extents, position = list(places), []
    for place, size, stride, dilation in zip(structured.loops(len(places)), sizes, window.strides, window.dilations):
        position.append(place * stride + (Affine.dim(len(extents)) * dilation if size != 1 else 0))
        extents += [size] * (size != 1)
    return extents, position


def lower_reduce_window(op: ReduceWindow, build: Builder, *, is_wide: bool) -> list[Value]:
    if scan := op.scan(op.inputs[0].type.sizes):
        return lower_scan(op, scan, build, is_wide=is_wide)
    places = op.results[0].type.sizes
    extents, position = _sliding(op.window, places, op.sizes)
    reads = [(padded(build, input, init, *op.window.pads), position) for input, init in zip(op.inputs, op.inits)]
    return _reduce(op, build, extents, reads, structured.loops(len(places)))


def lower_select_and_scatter(op: SelectAndScatter, build: Builder) -> Value:
    type = op.result.type
    start = structured.fill(build, element(build, op.init).convert(type), type.with_shape([type.count]))
    overlap = math.prod(map(ceiling, op.sizes, op.window.strides))
    totals = Totals(op.scatter, overlap)

    def scatter(chosen: Value, build: Builder, at: list[Scalar], *state: Value) -> list[Value]:
        place = structured.extract(build, chosen, at)
        olds = [structured.extract(build, each, [place]) for each in state]
        news = totals.step(olds, [structured.extract(build, op.source, at)])
        return [structured.insert(build, (place < 0).select(*pair), x, [place]) for *pair, x in zip(olds, news, state)]

    def scatter_all(build: Builder) -> list[Value]:
        each, state = partial(scatter, selected(op, build)), totals.start(build, [start])
        return totals.finish(build, structured.for_each(build, op.source.type.sizes, state, each))

    (result,) = unless_empty(build, op.source.type.count and type.count, scatter_all, lambda _: [start])
    return structured.reshape(build, result, type.sizes)


def selected(op: SelectAndScatter, build: Builder) -> Value:
    """For each window, the row-major number of the element that it selects, or -1 if it holds only padding."""
    operand, places = op.operand, op.source.type.sizes
    counter = counter_type(operand.type.count)
    numbers = structured.generate(build, counter.with_shape([operand.type.count]), lambda _, at: at[0].convert(counter))
    numbers = structured.reshape(build, numbers, operand.type.sizes)
    extents, position = _sliding(op.window, places, op.sizes)
    reads, outputs = [], []
    for value, nothing in ((operand, 0), (numbers, -1)):
        reads.append((padded(build, value, nothing, *op.window.pads), position))
        outputs.append((structured.fill(build, nothing, value.type.with_shape(places)), structured.loops(len(places))))

    def select(x: Scalar, number: Scalar, best: Scalar, chosen: Scalar) -> list[Scalar]:
        keep = (number < 0) | (call(op.select, [best, x])[0] & (chosen >= 0))
        return [keep.select(best, x), keep.select(chosen, number)]

    return nest(build, extents, reads, outputs, select, op.select)[1]
