"""Functions of an f32 in fixed point, each within 0.8 ULP, in a tenth of the instructions that soft float takes.

Qn means n bits after the point. Each polynomial interpolates at the Chebyshev points of its interval, and has its
lowest degree first.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import i32, i64
from pyre_codegen.expand.integer import multiply_extended
from pyre_codegen.soft.routines import routine, when
from pyre_codegen.soft.unpacked import (
    Unpacked,
    exponent,
    infinity,
    is_nan,
    normalized,
    pack,
    pack_integer,
    quiet,
    sign,
    size,
    u32,
    u64,
    unpack,
    unpack_normal,
)
from pyre_std.scalar import Scalar

_ONE = 0x3F800000
_LOG2_E = 3098164009  # Q31
_LN2 = 12486629536330718  # Q54
_SQRT2 = 1518500250  # Q30
# (2^f - 1) / f from 0 to 1, in Q32
_EXP2 = (2977044473, 1031764902, 238389752, 41301092, 5750554, 627479, 89043)
# log(1 + f) / f from sqrt(1/2) - 1 to sqrt(2) - 1, in Q30
_LOG = (
    1073741825,
    -536870906,
    357913612,
    -268436126,
    214775591,
    -178955778,
    152603315,
    -133367554,
    128267892,
    -124775757,
    70569817,
)
# tanh(x) / x of x² from 0 to 1/16, in Q30
_TANH = (1073741824, -357913928, 143163866, -57870902, 22054361)


def _polynomial(x: Scalar, coefficients: Sequence[int]) -> Scalar:
    """`x` is in Q32, so the result is in the format of the coefficients."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_extended(total, x)[1] + coefficient
    return total


def _exp(sign: Scalar, power: Scalar, digits: Scalar) -> tuple[Scalar, Scalar]:
    """The power of two and the digits of the result, in Q30, for an operand's power from -26 to 6."""
    product = digits.convert(u64) * _LOG2_E >> (29 - power & 63).convert(u64)
    product = when(sign == 0, lambda: product, lambda: -product)
    fraction = product.convert(u32)
    return (product >> 32).convert(i32), multiply_extended(_polynomial(fraction, _EXP2), fraction)[1] >> 2 | 1 << 30


@routine
def exp(x: Scalar) -> Scalar:
    power = exponent(x) - 127

    def within() -> Scalar:
        n, digits = _exp(sign(x), power, unpack_normal(x).digits)
        return pack(Unpacked(x.like(0), n + 127, digits))

    def beyond() -> Scalar:
        return (power < 0).select(_ONE, is_nan(x).select(quiet(x), (sign(x) == 0).select(infinity(x), 0)))

    return when((power + 26).unsigned() <= 26 + 6, within, beyond)


@routine
def log(x: Scalar) -> Scalar:
    def ordinary() -> Scalar:
        _, biased, digits = unpack(x)
        n, m = when(digits < _SQRT2, lambda: (biased - 127, digits >> 6), lambda: (biased - 126, digits >> 7))
        f = m.signed() - (1 << 24)  # exactly, in Q24
        total = n.convert(i64) * _LN2 + f.convert(i64) * _polynomial(f << 8, _LOG).convert(i64)
        return pack_integer(abs(total).unsigned(), total < 0, n.like(-54), u32)

    def special() -> Scalar:
        limit = (size(x) == 0).select(infinity(x) | 1 << 31, (x == infinity(x)).select(x, quiet(x)))
        return (x == _ONE).select(0, limit)

    return when((x - 1 < infinity(x) - 1) & (x != _ONE), ordinary, special)


@routine
def tanh(x: Scalar) -> Scalar:
    power, parts = exponent(x) - 127, unpack_normal(x)

    def small() -> Scalar:
        fixed = parts.digits >> (-2 - power & 31).unsigned()
        ratio = _polynomial(multiply_extended(fixed, fixed)[1].signed(), _TANH).unsigned()
        return pack(normalized(parts._replace(digits=multiply_extended(parts.digits << 1, ratio << 1)[1])))

    def large() -> Scalar:
        """(1 - e) / (1 + e), where e is exp(-2 |x|)."""
        n, digits = _exp(x.like(1 << 31), power + 1, parts.digits)
        e = digits << 1 >> (-n).unsigned()
        return pack(normalized(Unpacked(parts.sign, n.like(127), _ratio((1 << 31) - e, (1 << 31) + e))))

    def beyond() -> Scalar:
        return (power < 0).select(x, is_nan(x).select(quiet(x), parts.sign | _ONE))

    return when((power + 13).unsigned() <= 13 + 3, lambda: when(power < -2, small, large), beyond)


def _ratio(a: Scalar, b: Scalar) -> Scalar:
    """`a / b` in Q30, where `b` has its top bit set. What is left over corrects a guess of 15 bits."""
    inverse = (b.like(-1) / (b >> 16)).convert(i64)
    guess = (a.convert(i64) * inverse >> 18).convert(u32)
    left = (a.convert(i64) << 30) - guess.convert(i64) * b.convert(i64)
    return guess + ((left >> 17).convert(i32).convert(i64) * inverse >> 31).convert(u32)
