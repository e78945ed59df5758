"""What the lowerings of all families are written with."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pyre.ir import Affine, Builder, IntegerType, Patterns, Region, Size, Type, Value, compact, i1, i32, i64, index
from pyre.ir.sizes import at_most, is_symbolic, largest, natural
from pyre_stablehlo.ops.regions import is_pointwise
from pyre_stablehlo.ops.shapes import BroadcastInDim, Iota
from pyre_stablehlo.ops.slicing import padded_size
from pyre_std import structured
from pyre_std.scalar import Scalar
from pyre_std.structured import Position

early = Patterns()  # for ops that look at their neighbours, before those are lowered
lowering = Patterns()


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


def unless_empty(
    build: Builder, count: Size, work: Callable[[Builder], list[Value]], otherwise: Callable[[Builder], list[Value]]
) -> list[Value]:
    """What `work` gives, or `otherwise` if `count` is 0."""
    if is_symbolic(some := natural(count - 1)):
        return structured.if_else(build, Scalar.constant(build, some, i1), work, otherwise)
    return (work if some else otherwise)(build)


def padded(
    build: Builder,
    x: Value,
    value: Scalar | Value | int,
    low: Sequence[Size],
    high: Sequence[Size],
    interior: Sequence[Size],
) -> Value:
    """What a window moves over. Unlike `pad`'s, its edges may crop more than there is."""
    sizes = map(padded_size, x.type.sizes, low, high, interior)
    return structured.pad(build, x, value, low, [edge + largest(-size, 0) for edge, size in zip(high, sizes)], interior)


def nest(
    build: Builder,
    extents: Sequence[int],
    inputs: Sequence[tuple[Value, Position]],
    outputs: Sequence[tuple[Value, Position]],
    body: Callable[..., Sequence[Scalar]],
    region: Region | None = None,
) -> list[Value]:
    """`structured.generic`, for a body that runs `region`. One that needs tensors for that gets plain loops."""
    inits = [value for value, _ in outputs]
    if 0 in extents:
        return inits
    if region is None or is_pointwise(region):
        return structured.generic(build, extents, inputs, outputs, body)

    def step(build: Builder, at: list[Scalar], *results: Value) -> list[Value]:
        operands = [*(value for value, _ in inputs), *results]
        places = [[Affine.of(expression)(at) for expression in position] for _, position in (*inputs, *outputs)]
        elements = body(*(structured.extract(build, *read) for read in zip(operands, places)))
        return [structured.insert(build, *write) for write in zip(elements, results, places[len(inputs) :])]

    return structured.for_each(build, extents, inits, step)
