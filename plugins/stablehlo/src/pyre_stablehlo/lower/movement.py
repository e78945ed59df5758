"""Lowers constants, and the ops that only move elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyre.ir import Builder, Value
from pyre.ir.sizes import largest, smallest
from pyre_stablehlo.lower.counters import clamped_index
from pyre_stablehlo.lower.scalars import element
from pyre_stablehlo.ops.shapes import (
    BroadcastInDim,
    Concatenate,
    ConstantOp,
    GetDimensionSize,
    Reshape,
    Reverse,
    Transpose,
)
from pyre_stablehlo.ops.slicing import DynamicSlice, DynamicUpdateSlice, Pad, Slice
from pyre_std import structured
from pyre_std.dialects import arith
from pyre_std.dialects.size import known_sizes
from pyre_std.scalar import Scalar


def lower_constant(op: ConstantOp, build: Builder) -> Value:
    return build(arith.Constant, value=op.value)


def lower_get_dimension_size(op: GetDimensionSize, build: Builder) -> Value:
    return structured.constant(build, op.operand.type.sizes[op.dimension], op.result.type)


def lower_broadcast_in_dim(op: BroadcastInDim, build: Builder) -> Value:
    return structured.broadcast(build, op.operand, op.result.type.sizes, op.dimensions)


def lower_reshape(op: Reshape, build: Builder) -> Value:
    return structured.reshape(build, op.operand, op.result.type.sizes)


def lower_transpose(op: Transpose, build: Builder) -> Value:
    return structured.transpose(build, op.operand, op.permutation)


def lower_reverse(op: Reverse, build: Builder) -> Value:
    return structured.flip(build, op.operand, op.dimensions)


def lower_concatenate(op: Concatenate, build: Builder) -> Value:
    return structured.concat(build, op.inputs, op.dimension)


def lower_pad(op: Pad, build: Builder) -> Value:
    return structured.pad(build, op.operand, op.value, op.low, op.high, op.interior)


def lower_slice(op: Slice, build: Builder) -> Value:
    return structured.extract_slice(build, op.operand, op.start, op.result.type.sizes, op.strides)


def lower_dynamic_slice(op: DynamicSlice, build: Builder) -> Value:
    return structured.extract_slice(build, op.operand, _corner(build, op.starts, op.sizes, op.operand), op.sizes)


def lower_dynamic_update_slice(op: DynamicUpdateSlice, build: Builder) -> Value:
    corner = _corner(build, op.starts, op.update.type.sizes, op.operand)
    return structured.insert_slice(build, op.update, op.operand, corner)


def _corner(build: Builder, starts: Sequence[Value], sizes: Sequence[int], operand: Value) -> list[Scalar | int]:
    """The nearest corner at which a box of these sizes fits, with plain numbers wherever they are known."""
    corner: list[Scalar | int] = []
    for start, size, room in zip(starts, sizes, operand.type.sizes):
        known = np.zeros((), int) if size == room else known_sizes(start)
        last = room - size
        corner.append(
            clamped_index(element(build, start), 0, last) if known is None else smallest(largest(known.item(), 0), last)
        )
    return corner
