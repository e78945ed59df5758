"""Lowers dot_general and convolution, each to a fill and one nest that multiplies and adds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from pyre.ir import Affine, Builder, Value
from pyre_stablehlo.lower.nests import converted, lowering, nest
from pyre_stablehlo.ops.convolution import Convolution
from pyre_stablehlo.ops.dot import Contraction, DotGeneral
from pyre_std import structured
from pyre_std.scalar import Scalar
from pyre_std.structured import Position

T = TypeVar("T")


def _sum_of_products(
    op: Contraction, build: Builder, shape: Sequence[int], summed: Sequence[int], reads: list[tuple[Value, Position]]
) -> Value:
    """A tensor of `shape`. The loops are its dimensions, followed by those that are summed over."""
    wide = op.accumulator

    def body(a: Scalar, b: Scalar, total: Scalar) -> list[Scalar]:
        return [total + a.convert(wide) * b.convert(wide)]

    zeros = structured.fill(build, 0, wide.with_shape(shape))
    (totals,) = nest(build, [*shape, *summed], reads, [(zeros, structured.loops(len(shape)))], body)
    return converted(build, totals, op.product)


def _arranged(axes: Sequence[int], items: Sequence[T]) -> list[T]:
    """The list that has each item at its axis."""
    return [items[axes.index(axis)] for axis in range(len(axes))]


@lowering(DotGeneral)
def lower_dot_general(op: DotGeneral, build: Builder) -> Value:
    numbers, shape = op.numbers, op.result.type.sizes
    summed = [op.lhs.type.sizes[axis] for axis in numbers.contracting[0]]
    dims = structured.loops(len(shape) + len(summed))
    batch, start = dims[: len(numbers.batching[0])], len(numbers.batching[0])
    reads: list[tuple[Value, Position]] = []
    for side, operand in enumerate(op.operands):
        free = numbers.free(side, operand.type.rank)
        axes = numbers.batching[side] + free + numbers.contracting[side]
        reads.append((operand, _arranged(axes, batch + dims[start : start + len(free)] + dims[len(shape) :])))
        start += len(free)
    return _sum_of_products(op, build, shape, summed, reads)


@lowering(Convolution)
def lower_convolution(op: Convolution, build: Builder) -> Value:
    """Groups get a dimension of their own, so that every index stays linear in the loops."""
    numbers, window, groups = op.numbers, op.window, op.feature_groups * op.batch_groups
    inputs, _, *sizes = (op.rhs.type.sizes[axis] for axis in numbers.kernel)
    padding = [_arranged(numbers.input, (0, 0, *amounts)) for amounts in window.pads]
    shape = _split(op.result.type.sizes, numbers.output_feature_dimension, groups)
    if 0 in op.rhs.type.sizes:
        return structured.fill(build, 0, op.result.type)
    lhs, rhs = structured.pad(build, op.lhs, 0, *padding), op.rhs

    dims = list(structured.loops(len(shape) + len(sizes) + 1))
    group = dims.pop(numbers.output_feature_dimension) if groups > 1 else None
    batch, output, *places = (dims[axis] for axis in numbers.output)
    *taps, input = dims[len(numbers.output) :]
    spatial = [
        at * stride + tap * step for at, stride, tap, step in zip(places, window.strides, taps, window.dilations)
    ]
    for axis, flipped in enumerate(op.reversal or ()):
        taps[axis] = sizes[axis] - 1 - taps[axis] if flipped else taps[axis]

    def read(value: Value, position: list[Affine], grouped: int) -> tuple[Value, Position]:
        if group is not None:
            position.insert(grouped, group)
        return structured.reshape(build, value, _split(value.type.sizes, grouped, groups)), position

    reads = [
        read(lhs, _arranged(numbers.input, [batch, input, *spatial]), numbers.input[op.feature_groups > 1]),
        read(rhs, _arranged(numbers.kernel, [input, output, *taps]), numbers.kernel_output_feature_dimension),
    ]
    return structured.reshape(build, _sum_of_products(op, build, shape, [*sizes, inputs], reads), op.result.type.sizes)


def _split(shape: Sequence[int], axis: int, groups: int) -> Sequence[int]:
    return shape if groups == 1 else (*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])
