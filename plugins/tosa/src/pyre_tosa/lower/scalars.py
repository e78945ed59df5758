"""Pieces of loop bodies that several lowerings share."""

from __future__ import annotations

from pyre.ir import Builder, Type, Value, f32, i32, i64
from pyre_std import numerics, structured
from pyre_std.scalar import Scalar
from pyre_tosa.ops.arithmetic import limits
from pyre_tosa.ops.building import holds_only


def accumulator(element: Type) -> Type:
    """What sums of this type are kept in: narrow floats round only once, at the end."""
    if element.is_float:
        return f32 if element.bits < 32 else element
    return i64 if element.bits > 32 else i32


def parameter(build: Builder, value: Value, type: Type, *, unsigned: bool = False) -> Scalar:
    """The number in a tensor of one element, as a `type`."""
    if (array := value.constant) is not None:
        first = array.reshape(-1)[:1].reshape(())
        return Scalar.constant(build, numerics.unsigned(first) if unsigned else first, type)
    number = structured.extract(build, value, [0] * value.type.rank)
    return (number.unsigned() if unsigned else number).convert(type)


def centred(x: Scalar, zero_point: Value, type: Type, *, unsigned: bool = False) -> Scalar:
    """`x - zero_point`, computed as a `type`."""
    x = (x.unsigned() if unsigned else x).convert(type)
    return x if holds_only(zero_point, 0) else x - parameter(x.build, zero_point, type, unsigned=unsigned)


def quantized(x: Scalar, zero_point: Value, element: Type, *, unsigned: bool = False) -> Scalar:
    """`x + zero_point`, as an `element`. An integer saturates."""
    if not holds_only(zero_point, 0):
        x += parameter(x.build, zero_point, x.type, unsigned=unsigned)
    if element.is_integer and element.bits < x.type.bits:
        x = x.clamp(*limits(element, unsigned=unsigned))
    elif element.is_unsigned:
        x = x.maximum(0)
    return x.convert(element)


def apply_scale(value: Scalar, multiplier: Scalar, shift: Scalar, double_round: Scalar | bool = False) -> Scalar:
    """`value * multiplier / 2**shift` as an i32. `double_round` may hold for some elements only."""
    value, shift = value.convert(i64), shift.convert(i64)
    half = 1 << shift - 1
    if double_round is not False:
        twice = (value < 0).select(half - (1 << 30), half + (1 << 30))
        half = twice if double_round is True else double_round.select(twice, half)
    return (value * multiplier.convert(i64) + half >> shift).convert(i32)


def extreme(which: str, nan_mode: str, a: Scalar, b: Scalar) -> Scalar:
    """The "maximum" or the "minimum"."""
    if a.type.is_float and nan_mode == "IGNORE":
        return a.apply(f"arith.{which[:3]}numf", b)
    return a.maximum(b) if which == "maximum" else a.minimum(b)
