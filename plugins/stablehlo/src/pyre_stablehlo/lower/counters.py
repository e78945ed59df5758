"""Integers that stand for positions: recognising them, their types, and clamping them."""

from __future__ import annotations

import numpy as np

from pyre.ir import IntegerType, Size, Type, Value, compact, i32, i64, index
from pyre.ir.sizes import at_most, is_symbolic
from pyre_stablehlo.ops.shapes import BroadcastInDim, Iota
from pyre_std.scalar import Scalar


def counts_along(value: Value, axis: int) -> bool:
    """Whether its elements are their positions along this dimension: an iota, or what folding has made of one."""
    length, type = value.type.sizes[axis], value.type.element
    if not type.is_integer or (type.bits < 32 and not at_most(length, 1 << type.bits - 1)):
        return False
    if (broadcast := value.producer(BroadcastInDim)) and axis in broadcast.dimensions:
        inner = list(broadcast.dimensions).index(axis)
        return broadcast.operand.type.shape[inner] == length and counts_along(broadcast.operand, inner)
    if iota := value.producer(Iota):
        return iota.dimension == axis
    if value.constant is None or is_symbolic(length):
        return False
    return bool(np.all(np.moveaxis(compact(value.constant), axis, -1) == np.arange(length)))


def clamped_index(x: Scalar, low: int, high: int) -> Scalar:
    """An integer of any type as an index from `low`, which is not positive, to `high`."""
    if is_symbolic(low, high):
        x = x.convert(IntegerType(64, "u") if x.type.is_unsigned else index)
    elif max(-low, high) >> x.type.bits - 1:
        x = x.convert(i64 if max(-low, high) >> 31 else i32)
    return (x.minimum(high) if x.type.is_unsigned else x.clamp(low, high)).convert(index)


def counter_type(count: Size) -> Type:
    """An integer type for the numbers below `count`. Vectors of i32 are the fastest."""
    return i32 if at_most(count, (1 << 31) - 1) else i64
