"""Lowers the dynamic ops whose sizes are known only at run time, where their results still have static shapes."""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Builder, Type, Value, i1
from pyre_stablehlo.lower.nests import clamped_index, lowering
from pyre_stablehlo.lower.scalars import element
from pyre_stablehlo.ops.convolution import Convolution
from pyre_stablehlo.ops.dynamic import DynamicConv, DynamicPad, RealDynamicSlice
from pyre_stablehlo.ops.slicing import check_fits, padded_size
from pyre_std import structured
from pyre_std.scalar import Scalar

_FAR = 1 << 30  # an offset beyond any that can matter, and to which another may be added


def _entries(build: Builder, numbers: Value, *column: int) -> list[Scalar]:
    rows = range(numbers.type.sizes[0])
    return [clamped_index(structured.extract(build, numbers, [row, *column]), -_FAR, _FAR) for row in rows]


@lowering(RealDynamicSlice)
def lower_real_dynamic_slice(op: RealDynamicSlice, build: Builder) -> Value:
    starts, sizes = _entries(build, op.start_indices), op.result.type.sizes
    strides = op.strides.constant
    if strides is not None and (strides == 1).all():
        check_fits(op, sizes, op.operand.type)
        return structured.extract_slice(build, op.operand, starts, sizes)
    steps = _entries(build, op.strides)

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


@lowering(DynamicPad)
def lower_dynamic_pad(op: DynamicPad, build: Builder) -> Value:
    low, steps = _entries(build, op.edge_padding_low), [gap + 1 for gap in _entries(build, op.interior_padding)]
    return _pad(build, op.operand, element(build, op.value), low, steps, op.result.type)


@lowering(DynamicConv)
def lower_dynamic_conv(op: DynamicConv, build: Builder) -> Value:
    """The result's shape tells how much of the padded input the windows cover."""
    numbers, window = op.numbers, op.window
    shape, steps = list(op.lhs.type.sizes), [1] * op.lhs.type.rank
    low: list[Scalar | int] = [0] * len(shape)
    for i, (axis, edge) in enumerate(zip(numbers.input_spatial_dimensions, _entries(build, op.padding, 0))):
        places, size = op.result.type.sizes[numbers.output[2 + i]], op.rhs.type.sizes[numbers.kernel[2 + i]]
        shape[axis] = (places - 1) * window.strides[i] + max(padded_size(size, 0, 0, window.dilations[i] - 1), 1)
        low[axis], steps[axis] = edge, window.base_dilations[i]
    lhs = _pad(build, op.lhs, Scalar.constant(build, 0, op.lhs.type.element), low, steps, op.lhs.type.with_shape(shape))
    return build(Convolution, lhs, op.rhs, **op.attributes(Convolution) | {"lhs_dilation": None}, type=op.result.type)
