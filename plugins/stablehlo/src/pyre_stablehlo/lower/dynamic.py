"""Lowers the dynamic ops whose sizes are known only at run time, where their results' types still have sizes.

The call fails if the sizes turn out to give another shape.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from pyre.ir import Builder, Op, Type, Value, i1, index
from pyre.ir.sizes import largest
from pyre_stablehlo.lower.scalars import element
from pyre_stablehlo.ops.convolution import Convolution
from pyre_stablehlo.ops.data_sizes import sliced_size, window_count
from pyre_stablehlo.ops.dynamic import DynamicConv, DynamicPad, RealDynamicSlice
from pyre_stablehlo.ops.slicing import check_fits, padded_size
from pyre_std import structured
from pyre_std.scalar import Scalar

_FAR = 1 << 30  # an offset beyond any that can matter, and to which another may be added


def _entries(build: Builder, numbers: Value, *column: int) -> list[Scalar]:
    return [structured.extract(build, numbers, [row, *column]).convert(index) for row in range(numbers.type.sizes[0])]


def _near(offsets: Sequence[Scalar]) -> list[Scalar]:
    return [offset.clamp(-_FAR, _FAR) for offset in offsets]


def _require(op: Op, conditions: Sequence[Scalar], what: str) -> None:
    if conditions:
        structured.require(reduce(operator.and_, conditions), f"{op.name} needs {what} {op.result.type}")


def lower_real_dynamic_slice(op: RealDynamicSlice, build: Builder) -> Value:
    (starts, limits, steps), sizes = (_entries(build, x) for x in op.operands[1:]), op.result.type.sizes
    fits = [
        (start >= 0) & (start <= limit) & (limit <= whole) & (step > 0) & (sliced_size(start, limit, step) == size)
        for start, limit, step, whole, size in zip(starts, limits, steps, op.operand.type.sizes, sizes)
    ]
    _require(op, fits, f"bounds inside {op.operand.type} that give")
    strides = op.strides.constant
    if strides is not None and (strides == 1).all():
        check_fits(op, sizes, op.operand.type)
        return structured.extract_slice(build, op.operand, starts, sizes)

    def read(build: Builder, position: list[Scalar]) -> Scalar:
        return structured.extract(
            build, op.operand, [at * step + start for at, step, start in zip(position, steps, starts)]
        )

    return structured.generate(build, op.result.type, read)


def _pad(
    build: Builder, source: Value, value: Scalar, low: Sequence[Scalar | int], steps: Sequence[Scalar | int], type: Type
) -> Value:
    """A tensor of `type` that has the elements of `source` `steps` apart from `low` on, and `value` elsewhere."""
    if source.type.count == 0:
        return structured.fill(build, value, type)

    def read(build: Builder, position: list[Scalar]) -> Scalar:
        inside, at = Scalar.constant(build, True, i1), []
        for place, edge, step, size in zip(position, low, steps, source.type.sizes):
            shifted = place - edge
            at.append(shifted / step)
            inside &= (shifted >= 0) & (shifted % step == 0) & (at[-1] < size)
        return inside.select(structured.extract(build, source, at), value)

    return structured.generate(build, type, read)


def lower_dynamic_pad(op: DynamicPad, build: Builder) -> Value:
    lows, highs, gaps = (_entries(build, x) for x in op.operands[2:])
    fits = [
        (gap >= 0) & (low + gap * largest(size - 1, 0) + size + high == padded)
        for low, high, gap, size, padded in zip(lows, highs, gaps, op.operand.type.sizes, op.result.type.sizes)
    ]
    _require(op, fits, "padding that gives")
    steps = [gap + 1 for gap in _near(gaps)]
    return _pad(build, op.operand, element(build, op.value), _near(lows), steps, op.result.type)


def lower_dynamic_conv(op: DynamicConv, build: Builder) -> Value:
    """The result's shape tells how much of the padded input the windows cover."""
    numbers, window = op.numbers, op.window
    shape, steps = list(op.lhs.type.sizes), [1] * op.lhs.type.rank
    low: list[Scalar | int] = [0] * len(shape)
    befores, afters, fits = _entries(build, op.padding, 0), _entries(build, op.padding, 1), []
    for i, (axis, edge) in enumerate(zip(numbers.input_spatial_dimensions, _near(befores))):
        places, size = op.result.type.sizes[numbers.output[2 + i]], op.rhs.type.sizes[numbers.kernel[2 + i]]
        span = padded_size(size, 0, 0, window.dilations[i] - 1)
        fits.append(window_count(op, i, befores[i] + afters[i]) == places)
        shape[axis] = largest((places - 1) * window.strides[i] + largest(span, 1), 0)
        low[axis], steps[axis] = edge, window.base_dilations[i]
    _require(op, fits, "padding that gives")
    lhs = _pad(build, op.lhs, Scalar.constant(build, 0, op.lhs.type.element), low, steps, op.lhs.type.with_shape(shape))
    return build(Convolution, lhs, op.rhs, **op.attributes(Convolution) | {"lhs_dilation": None}, type=op.result.type)
