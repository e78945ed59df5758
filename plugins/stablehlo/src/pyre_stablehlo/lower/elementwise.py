"""Lowers the elementwise ops, and those that come close: iota and bitcast_convert."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce

from pyre.ir import Builder, IntegerType, Op, Type, Value, i32
from pyre_stablehlo.lower.counters import counter_type
from pyre_stablehlo.lower.scalars import compute
from pyre_stablehlo.ops.conversions import BitcastConvert
from pyre_stablehlo.ops.shapes import Iota
from pyre_std import structured
from pyre_std.numerics import part_type
from pyre_std.scalar import Scalar


def lower_regrouping_bitcast(op: BitcastConvert, build: Builder) -> Value | None:
    source, result = op.operand, op.result.type
    if source.type.bits == result.bits:
        return None
    if not result.is_complex:
        return _regrouped(build, source, result)
    paired = part_type(source.type).with_shape((*source.type.sizes, 2))
    dims = structured.loops(paired.rank)

    def part(position: list[Scalar], z: Scalar) -> Scalar:
        return (position[-1] == 0).select(z.real, z.imag)

    (parts,) = structured.generic(build, paired.sizes, [(source, dims[:-1])], [(paired, dims)], part, indexed=True)
    parts = _regrouped(build, parts, part_type(result).with_shape((*result.sizes, 2)))
    return _joined(build, parts, result, Scalar.with_imag)


def _regrouped(build: Builder, source: Value, result: Type) -> Value:
    """The bits of `source` as real elements of another width."""
    before, after = source.type.bits, result.bits

    def join(*pieces: Scalar) -> Scalar:
        wide = [piece.bitcast(IntegerType(before)).unsigned().convert(IntegerType(after)) for piece in pieces]
        return reduce(operator.or_, (piece << i * before for i, piece in enumerate(wide))).bitcast(result)

    def piece(position: list[Scalar], x: Scalar) -> Scalar:
        bits = x.bitcast(IntegerType(before))
        low = (bits >> (position[-1] * after).convert(bits.type)) & (1 << after) - 1
        return low.convert(IntegerType(after)).bitcast(result)

    if before < after:
        return _joined(build, structured.reshape(build, source, (*result.sizes, after // before)), result, join)
    split = result.with_shape((*source.type.sizes, before // after))
    dims = structured.loops(split.rank)
    (pieces,) = structured.generic(build, split.sizes, [(source, dims[:-1])], [(split, dims)], piece, indexed=True)
    return structured.reshape(build, pieces, result.sizes)


def _joined(build: Builder, pieces: Value, result: Type, join: Callable[..., Scalar]) -> Value:
    """The tensor that `join` makes of the elements along the last dimension of `pieces`."""
    dims = structured.loops(result.rank)
    reads: list[tuple[Value, structured.Position]] = [(pieces, (*dims, i)) for i in range(pieces.type.sizes[-1])]
    return structured.generic(build, result.sizes, reads, [(result, dims)], join)[0]


def lower_elementwise(op: Op, build: Builder) -> Value:
    return structured.elementwise(build, op.operands, op.result.type, partial(compute, op))


def lower_iota(op: Iota, build: Builder) -> Value:
    type = op.result.type
    counter = i32 if type.is_integer and type.bits <= 32 else counter_type(type.sizes[op.dimension])
    return structured.generate(build, type, lambda _, position: position[op.dimension].convert(counter).convert(type))
