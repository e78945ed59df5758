"""Lowers reduce, reduce_window and select_and_scatter."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyre.ir import Affine, Builder, Type, Value, f32, i32, i64
from pyre_stablehlo.lower.nests import lowering, nest
from pyre_stablehlo.lower.scalars import call, compute, element
from pyre_stablehlo.ops.reductions import Reduce, ReduceWindow, Reduction, SelectAndScatter
from pyre_stablehlo.ops.regions import combiner
from pyre_stablehlo.ops.windows import Window
from pyre_std import structured
from pyre_std.numerics import native
from pyre_std.scalar import Scalar
from pyre_std.structured import Position

_NEUTRAL = {"stablehlo.add": 0, "stablehlo.multiply": 1, "stablehlo.xor": 0}  # the other combiners are idempotent
_LONG_SCAN = 32  # up to this length, vector code over the whole window is faster than one pass of scalar code


def _starts(op: Reduction, build: Builder) -> list[Scalar]:
    """The first value of each accumulator."""
    return [element(build, init).convert(f32 if op.widens else type) for init, type in zip(op.inits, op.result_types)]


def _combine(op: Reduction, totals: Sequence[Scalar], elements: Sequence[Scalar]) -> list[Scalar]:
    if simple := combiner(op.body):
        return [compute(simple, totals[0], elements[0].convert(totals[0].type))]
    return call(op.body, [*totals, *elements])


def _reduce(
    op: Reduction, build: Builder, extents: Sequence[int], reads: list[tuple[Value, Position]], kept: Position
) -> list[Value]:
    shape, count = op.results[0].type.sizes, len(reads)
    outputs = [(structured.fill(build, start, start.type.with_shape(shape)), kept) for start in _starts(op, build)]
    totals = nest(build, extents, reads, outputs, lambda *xs: _combine(op, xs[count:], xs[:count]), op.body)
    return [structured.convert(build, total, type.element) for total, type in zip(totals, op.result_types)]


@lowering(Reduce)
def lower_reduce(op: Reduce, build: Builder) -> list[Value]:
    extents = op.inputs[0].type.sizes
    dims = structured.loops(len(extents))
    kept = [dim for axis, dim in enumerate(dims) if axis not in op.dimensions]
    return _reduce(op, build, extents, [(input, dims) for input in op.inputs], kept)


def _sliding(window: Window, places: Sequence[int], sizes: Sequence[int]) -> tuple[list[int], Position]:
    """The loops over a window's places and then within it, and the position in the padded tensor that they reach."""
    extents, position = list(places), []
    for place, size, stride, dilation in zip(structured.loops(len(places)), sizes, window.strides, window.dilations):
        position.append(place * stride + (Affine.dim(len(extents)) * dilation if size > 1 else 0))
        extents += [size] * (size > 1)
    return extents, position


@lowering(ReduceWindow)
def lower_running_total(op: ReduceWindow, build: Builder) -> Value | None:
    """A window that reaches back to one end of a dimension, as for a cumulative sum, needs only one pass."""
    input, window, simple, init = op.inputs[0], op.window, combiner(op.body), op.inits[0].constant
    shape, length = input.type.sizes, max(op.sizes, default=1)
    if not simple or length <= _LONG_SCAN or length != math.prod(op.sizes) or shape != op.results[0].type.sizes:
        return None
    axis, edges = op.sizes.index(length), [edge for pair in window.padding for edge in pair if edge]
    plain = set(window.strides + window.dilations + window.base_dilations) == {1}
    if not plain or length != shape[axis] or edges != [length - 1]:
        return None
    if simple.name in _NEUTRAL and (init is None or native(init) != _NEUTRAL[simple.name]):
        return None
    type: Type = op.results[0].type

    def scan(build: Builder, others: list[Scalar], result: Value) -> list[Value]:
        def step(build: Builder, i: Scalar, total: Scalar, result: Value) -> tuple[Scalar, Value]:
            at = [*others[:axis], i if window.padding[axis][0] else length - 1 - i, *others[axis:]]
            (total,) = _combine(op, [total], [structured.extract(build, input, at)])
            return total, structured.insert(build, total.convert(type), result, at)

        return structured.for_loop(build, 0, length, [*_starts(op, build), result], step)[1:]

    return structured.for_each(build, shape[:axis] + shape[axis + 1 :], [structured.empty(build, type)], scan)[0]


@lowering(ReduceWindow)
def lower_reduce_window(op: ReduceWindow, build: Builder) -> list[Value]:
    places = op.results[0].type.sizes
    extents, position = _sliding(op.window, places, op.sizes)
    reads = [
        (structured.pad(build, input, init, *op.window.pads), position) for input, init in zip(op.inputs, op.inits)
    ]
    return _reduce(op, build, extents, reads, structured.loops(len(places)))


@lowering(SelectAndScatter)
def lower_select_and_scatter(op: SelectAndScatter, build: Builder) -> Value:
    type = op.result.type
    result = structured.fill(build, element(build, op.init).convert(type), type.with_shape([type.count]))

    def scatter(build: Builder, at: list[Scalar], result: Value) -> list[Value]:
        place = structured.extract(build, chosen, at)
        old = structured.extract(build, result, [place])
        (new,) = call(op.scatter, [old, structured.extract(build, op.source, at)])
        return [structured.insert(build, (place < 0).select(old, new), result, [place])]

    if op.source.type.count:
        chosen = _chosen(op, build)
        (result,) = structured.for_each(build, op.source.type.sizes, [result], scatter)
    return structured.reshape(build, result, type.sizes)


def _chosen(op: SelectAndScatter, build: Builder) -> Value:
    """For each window, the row-major number of the element that it selects, or -1 if it holds only padding."""
    operand, places = op.operand, op.source.type.sizes
    counter = i32 if operand.type.count < 1 << 31 else i64
    numbers = structured.generate(build, counter.with_shape([operand.type.count]), lambda _, at: at[0].convert(counter))
    numbers = structured.reshape(build, numbers, operand.type.sizes)
    extents, position = _sliding(op.window, places, op.sizes)
    reads, outputs = [], []
    for value, nothing in ((operand, 0), (numbers, -1)):
        reads.append((structured.pad(build, value, nothing, *op.window.pads), position))
        outputs.append((structured.fill(build, nothing, value.type.with_shape(places)), structured.loops(len(places))))

    def select(x: Scalar, number: Scalar, best: Scalar, chosen: Scalar) -> list[Scalar]:
        keep = (number < 0) | (call(op.select, [best, x])[0] & (chosen >= 0))
        return [keep.select(best, x), keep.select(chosen, number)]

    return nest(build, extents, reads, outputs, select, op.select)[1]
