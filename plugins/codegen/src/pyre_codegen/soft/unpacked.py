"""An IEEE float, given as an unsigned integer of its bits, taken apart and rounded together again."""

from __future__ import annotations

from typing import NamedTuple

from pyre.ir import IntegerType, Type, f16, f32, f64, i32
from pyre_codegen.expand.formats import Format, format_of
from pyre_codegen.soft.routines import loop, routine, when
from pyre_std.scalar import Scalar

u32, u64 = IntegerType(32, "u"), IntegerType(64, "u")
FLOATS = {16: f16, 32: f32, 64: f64}


class Unpacked(NamedTuple):
    """A number that is not zero. If the second highest bit of `digits` is the leading one, `exponent` is the field's.

    `sign` is the top bit of a word like `digits`, whose lowest bit tells whether anything below it was lost.
    """

    sign: Scalar
    exponent: Scalar
    digits: Scalar


def layout(x: Scalar) -> Format:
    return format_of(FLOATS[x.type.bits])


def spare_bits(x: Scalar) -> int:
    """How many of the `digits` are rounded away."""
    return x.type.bits - 2 - layout(x).mantissa


def sign(x: Scalar) -> Scalar:
    return x & layout(x).sign


def size(x: Scalar) -> Scalar:
    return x & ~layout(x).sign


def exponent(x: Scalar) -> Scalar:
    return (size(x) >> layout(x).mantissa).convert(i32)


def infinity(x: Scalar) -> Scalar:
    return x.like(2 * layout(x).bias + 1 << layout(x).mantissa)


def quiet(x: Scalar) -> Scalar:
    """A quiet NaN, with the sign and the payload of `x`."""
    return x | infinity(x) | 1 << layout(x).mantissa - 1


def is_nan(x: Scalar) -> Scalar:
    return size(x) > infinity(x)


def is_finite(x: Scalar) -> Scalar:
    return size(x) < infinity(x)


def is_normal(x: Scalar) -> Scalar:
    return (exponent(x) - 1).unsigned() < 2 * layout(x).bias


def is_ordinary(x: Scalar) -> Scalar:
    """Whether it is finite and not zero."""
    return size(x) - 1 < infinity(x) - 1


def unpack_normal(x: Scalar) -> Unpacked:
    return Unpacked(sign(x), exponent(x), (x << spare_bits(x) + 1 | layout(x).sign) >> 1)


def unpack(x: Scalar) -> Unpacked:
    """Any ordinary number. A subnormal one gets an exponent below 1."""

    def subnormal() -> Unpacked:
        return normalized(Unpacked(sign(x), exponent(x) + 1, size(x) << spare_bits(x)))

    return Unpacked(*when(exponent(x) == 0, subnormal, lambda: unpack_normal(x)))


def normalized(x: Unpacked) -> Unpacked:
    """With the leading one in its place. It is seldom far off, and few small cores count leading zeros."""
    lead = 1 << x.digits.type.bits - 2
    return Unpacked(x.sign, *loop(lambda _, d: d < lead, lambda e, d: (e - 1, d << 1), x.exponent, x.digits))


def pack(x: Unpacked) -> Scalar:
    """The nearest float to a normalized number."""
    fits = (x.exponent - 1).unsigned() < 2 * layout(x.digits).bias
    return when(fits, lambda: _rounded(x), lambda: _pack_extreme(*x))


def _rounded(x: Unpacked) -> Scalar:
    """The leading one adds to the exponent, and so does a carry out of the digits."""
    spare, digits = spare_bits(x.digits), x.digits
    mantissa = digits + ((1 << spare - 1) - 1) + (digits >> spare & 1) >> spare
    return x.sign | ((x.exponent - 1).convert(digits.type) << layout(digits).mantissa) + mantissa


@routine
def _pack_extreme(sign: Scalar, exponent: Scalar, digits: Scalar) -> Scalar:
    return when(
        exponent > 0,
        lambda: sign | infinity(sign),
        lambda: _rounded(Unpacked(sign, exponent.like(1), shift_sticky(digits, 1 - exponent))),
    )


def shift_sticky(x: Scalar, distance: Scalar) -> Scalar:
    """`x >> distance`, with its lowest bit set if a one falls out."""
    distance = distance.unsigned().minimum(x.type.bits - 1).convert(x.type)
    kept = x >> distance
    return kept | (kept << distance != x).convert(x.type)


def moved(digits: Scalar, distance: int, type: Type) -> Scalar:
    """`digits * 2^distance` as another type."""
    if distance >= 0:
        return digits.convert(type) << distance
    return shift_sticky(digits, digits.like(-distance)).convert(type)


def pack_integer(n: Scalar, is_negative: Scalar, power: Scalar, word: Type) -> Scalar:
    """The float as wide as `word` that is nearest to `n * 2^power`, for an unsigned n other than 0."""
    zeros = n.math("ctlz") & n.type.bits - 1
    digits = moved(n << zeros, word.bits - 1 - n.type.bits, word)
    biased = power + (layout(digits).bias + n.type.bits - 1) - zeros.convert(i32)
    return pack(Unpacked(is_negative.convert(word) << word.bits - 1, biased, digits))
