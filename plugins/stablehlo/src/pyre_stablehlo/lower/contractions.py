"""Lowers dot_general and convolution to nests that multiply and add."""

from __future__ import annotations

from pyre.ir import Builder, Value
from pyre_stablehlo.lower.loop_nests import nest
from pyre_stablehlo.ops.convolution import Convolution
from pyre_stablehlo.ops.dot import DotGeneral
from pyre_std import algorithms, structured
from pyre_std.scalar import Scalar
from pyre_std.structured import Position


def lower_dot_general(op: DotGeneral, build: Builder) -> Value:
    numbers, shape, wide = op.numbers, op.result.type.sizes, op.accumulator
    summed = [op.lhs.type.sizes[axis] for axis in numbers.contracting[0]]
    dims = structured.loops(len(shape) + len(summed))
    batch, start = dims[: len(numbers.batching[0])], len(numbers.batching[0])
    reads: list[tuple[Value, Position]] = []
    for side, operand in enumerate(op.operands):
        free = numbers.free(side, operand.type.rank)
        axes = numbers.batching[side] + free + numbers.contracting[side]
        loop_of = dict(zip(axes, batch + dims[start : start + len(free)] + dims[len(shape) :]))
        reads.append((operand, [loop_of[axis] for axis in range(operand.type.rank)]))
        start += len(free)

    def body(a: Scalar, b: Scalar, total: Scalar) -> list[Scalar]:
        return [total + a.convert(wide) * b.convert(wide)]

    zeros = structured.fill(build, 0, wide.with_shape(shape))
    (totals,) = nest(build, [*shape, *summed], reads, [(zeros, dims[: len(shape)])], body)
    return structured.convert(build, totals, op.product)


def lower_convolution(op: Convolution, build: Builder) -> Value:
    if 0 in op.rhs.type.sizes:
        return structured.fill(build, 0, op.result.type)
    numbers, window, wide = op.numbers, op.window, op.accumulator
    places = [op.result.type.sizes[axis] for axis in numbers.output[2:]]
    steps = window.strides, window.dilations, window.base_dilations
    sums = algorithms.Convolution(
        op.lhs,
        op.rhs,
        (numbers.input, numbers.kernel, numbers.output),
        list(map(algorithms.Axis, places, *window.pads[:2], *steps, op.reversal or [False] * len(places))),
        wide,
        lambda a, b: a.convert(wide) * b.convert(wide),
        feature_groups=op.feature_groups,
        batch_groups=op.batch_groups,
        holes_count=True,
    )
    return structured.convert(build, sums.lower(build), op.product)
