"""Which numbers of the dynamic ops get symbols, where they come from data.

Offsets and edges stay data, and the symbol is for the size that they give.
"""

from __future__ import annotations

from typing import Any

from pyre.ir import Builder, Size, index
from pyre.ir.sizes import largest
from pyre_stablehlo.ops import dynamic
from pyre_stablehlo.ops.bounds import bounds
from pyre_stablehlo.ops.custom_call import CustomCall
from pyre_stablehlo.ops.slicing import padded_size
from pyre_std.dialects.size import known_sizes
from pyre_std.refining import Binder, Unknown, add_data_rules, scalar, set_operand
from pyre_std.scalar import Scalar


def sliced_size(start: Scalar, limit: Scalar, step: Scalar) -> Scalar:
    return (start < limit).select((limit - start - 1) / step + 1, 0)


def window_count(op: dynamic.DynamicConv, position: int, edges: Scalar) -> Scalar:
    """How often the kernel fits along a spatial dimension, with so much padding in all."""
    window, numbers = op.window, op.numbers
    size = op.lhs.type.sizes[numbers.input_spatial_dimensions[position]]
    span = padded_size(op.rhs.type.sizes[numbers.kernel[2 + position]], 0, 0, window.dilations[position] - 1)
    padded = edges + padded_size(size, 0, 0, window.base_dilations[position] - 1)
    return ((padded > 0) & (padded >= span)).select((padded - span) / window.strides[position] + 1, 0)


def _shape(op: dynamic.Shaping, binder: Binder) -> None:
    binder.name_operand(op, op.data, bounds(op.declared))


def _dimension(op: dynamic.SetDimensionSize, binder: Binder) -> None:
    binder.name_operand(op, 1, [op.operand.type.sizes[op.dimension]])


def _slice_sizes(op: dynamic.DynamicGather, binder: Binder) -> None:
    binder.name_operand(op, 2, op.operand.type.sizes)


def _bounds(op: dynamic.RealDynamicSlice, binder: Binder) -> None:
    if op.declared.sized:
        return
    build, wholes = Builder.before(op), op.operand.type.sizes
    starts, limits, steps = (binder.entries(op, value) for value in op.operands[1:])
    if not any(isinstance(entry, Unknown) for entry in (*starts, *steps)):
        set_operand(op, 1, starts)  # type: ignore[arg-type]
        set_operand(op, 3, steps)  # type: ignore[arg-type]
        binder.name_operand(op, 2, wholes)
        return
    shape = list(op.declared.shape)
    for axis, box in enumerate(zip(starts, limits, steps)):
        if shape[axis] is None:
            length = box[1] if box[::2] == (0, 1) else sliced_size(*(scalar(build, entry) for entry in box))
            shape[axis] = binder.size(op, length, wholes[axis])
    op.result.type = op.declared.with_shape(shape)


def _edges(op: dynamic.DynamicPad, binder: Binder) -> None:
    if op.declared.sized:
        return
    build, shape = Builder.before(op), list(op.declared.shape)
    lows, highs, gaps = (binder.entries(op, value) for value in op.operands[2:])
    is_plain = all(known_sizes(value) is not None for value in op.operands[2::2])
    ends: list[Size] = []
    for axis, (low, high, gap, size) in enumerate(zip(lows, highs, gaps, op.operand.type.sizes)):
        if not (isinstance(low, Unknown) or isinstance(high, Unknown) or isinstance(gap, Unknown)):
            whole = padded_size(size, low, high, gap)
        else:
            inside = scalar(build, gap) * largest(size - 1, 0) + Scalar.constant(build, size, index)
            whole = binder.size(op, scalar(build, low) + inside + scalar(build, high))
        shape[axis] = whole if shape[axis] is None else shape[axis]
        if not isinstance(low, Unknown) and not isinstance(gap, Unknown):
            ends.append(whole - padded_size(size, low, 0, gap))
    if is_plain:
        set_operand(op, 3, ends)
    else:
        op.result.type = op.declared.with_shape(shape)


def _padding(op: dynamic.DynamicConv, binder: Binder) -> None:
    build, shape, edges = Builder.before(op), list(op.declared.shape), binder.entries(op, op.padding)
    for position, axis in enumerate(op.numbers.output[2:]):
        if shape[axis] is None:
            both = scalar(build, edges[2 * position]) + scalar(build, edges[2 * position + 1])
            shape[axis] = binder.size(op, window_count(op, position, both))
    op.result.type = op.declared.with_shape(shape)


def _sizes_of_call(op: CustomCall, binder: Binder) -> None:
    if op.target == "stablehlo.dynamic_top_k":
        binder.name_operand(op, 1, op.inputs[0].type.sizes[-1:])
    for position in [1] if op.target == "stablehlo.dynamic_rng_bit_generator" else op.shape_operands:
        binder.name_operand(op, position)


_RULES: dict[str, Any] = {
    CustomCall.name: _sizes_of_call,
    **{kind.name: _shape for kind in (dynamic.DynamicIota, dynamic.DynamicReshape, dynamic.DynamicBroadcastInDim)},
    dynamic.SetDimensionSize.name: _dimension,
    dynamic.DynamicGather.name: _slice_sizes,
    dynamic.RealDynamicSlice.name: _bounds,
    dynamic.DynamicPad.name: _edges,
    dynamic.DynamicConv.name: _padding,
}
add_data_rules(_RULES, {"stablehlo.convert"})
