"""Exponentials, and the functions made of them. Each takes an f32 or an f64."""

from __future__ import annotations

import numpy as np

from pyre_codegen.expand import coefficients
from pyre_codegen.expand.formats import format_of
from pyre_codegen.expand.pair import LN2, Pair, pieces
from pyre_codegen.expand.toolkit import (
    LookupBuilder,
    ScalingBuilder,
    Table,
    at_least,
    at_most,
    from_exponent,
    fused,
    lookup,
    mad,
    nearest_integer,
    polynomial,
    scale,
    scale_biased,
)
from pyre_std.scalar import Scalar

LOG2_E = float(1 / LN2)


def ln2_pieces(x: Scalar) -> list[float]:
    """Two pieces of log(2), of which the first times any exponent of the type of `x` is exact."""
    format = format_of(x.type)
    return pieces(LN2, format.mantissa - format.bias.bit_length())


def _reduce(x: Scalar, offset: int) -> tuple[Pair, Scalar]:
    """r and n such that `x` is `r + n log(2)`, with r as small as can be. The low bits hold `n + offset`."""
    (n, biased), (high, low) = nearest_integer(x, LOG2_E, offset), ln2_pieces(x)
    return Pair(mad(n, -high, x), n * -low), biased


def _expm1(reduced: Pair) -> Pair:
    r = reduced.rounded()
    return Pair(reduced.high, mad(r * r, polynomial(r, coefficients.EXP), reduced.low))


def _limited(x: Scalar, unit: float = float(LN2)) -> Scalar:
    """At the lower limit the factors of `scale_biased` are 0, which spares the machine a slow underflow."""
    bias = format_of(x.type).bias
    return at_least(at_most(x, (bias + 3) * unit), -2 * bias * unit)


def _has_tables(x: Scalar) -> bool:
    return isinstance(x.build, LookupBuilder) and x.type.bits == 32


def exp(x: Scalar) -> Scalar:
    format, scales = format_of(x.type), isinstance(x.build, ScalingBuilder)
    if _has_tables(x):
        n, fraction = _exp_by_table(x)
    else:
        x = at_most(x, format.bias) if scales else _limited(x)
        (n, twice_biased), (high, low) = nearest_integer(x, LOG2_E, 2 * format.bias), ln2_pieces(x)
        r = mad(n, -low, mad(n, -high, x))
        fraction = mad(mad(polynomial(r, coefficients.EXP), r, 1), r, 1)
        if not scales:
            return scale_biased(fraction, twice_biased)
    vanishes = x < -(format.bias + format.mantissa + 1) * float(LN2)
    return vanishes.select(0, fraction).apply("kernel.scale", n)  # scaling 0 is quick, where underflowing to it is not


def _exp_by_table(x: Scalar) -> tuple[Scalar, Scalar]:
    """n, a multiple of 1/16, and `exp(x) / 2^floor(n)`. A second table has what rounding took from the first.

    A huge `x` needs no limit: n is rounded down a little, so the fraction is positive, or NaN where n is infinite.
    """
    shifter, powers = 1.5 * format_of(x.type).whole / 16, np.exp2(np.arange(16) / 16)
    shifted = mad(x, LOG2_E * (1 - 2**-22), shifter)
    n, position = shifted - shifter, shifted.signed()
    power, lost = (lookup(table, position) for table in (powers, powers / powers.astype(np.float32) - 1))
    high, low = pieces(LN2, 24)
    r = mad(n, -low, mad(n, -high, x))
    return n, mad(power, mad(mad(polynomial(r, coefficients.SHORT_EXP), r, 1), r, lost), power)


def exp_of_pair(x: Pair) -> Scalar:
    high = _limited(x.high)
    r, twice_biased = _reduce(high, 2 * format_of(high.type).bias)
    r = Pair(r.high, r.low + (high == x.high).select(x.low, 0))
    return scale_biased(_expm1(r).rounded() + 1, twice_biased)


def exp2(x: Scalar) -> Scalar:
    return exp_of_pair(Pair.constant(LN2, x) * _limited(x, 1))


def quick_exp2(x: Scalar, factor: float = 1, table: Table = coefficients.EXP2) -> tuple[Scalar, Scalar]:
    """Two factors of the normal number `2^(x * factor)`. With the default table, they are off by 3 ULP at most."""
    n, biased = nearest_integer(x, factor, format_of(x.type).bias)
    r = x - n if factor == 1 else mad(x, factor, -n)
    return mad(polynomial(r, table), r, 1), from_exponent(biased, x.type)


def expm1(x: Scalar) -> Scalar:
    """`2^n (exp(r) - 1) + (2^n - 1)`, with halves inside, since 2^n alone may overflow."""
    format = format_of(x.type)
    r, biased = _reduce(at_least(at_most(x, (format.bias + 1.25) * float(LN2)), -format.mantissa), format.bias - 1)
    half = from_exponent(biased, x.type)
    result = 2 * mad(half, _expm1(r).rounded(), half - 0.5)
    return (abs(x) < 0.25 / format.whole).select(x, result)


def _hyperbolic(size: Scalar, sign: int) -> Scalar:
    """`(exp(size) + sign * exp(-size)) / 2`"""
    format = format_of(size.type)
    r, shifted = _reduce(at_most(size, (format.bias + 4) * float(LN2)), 0)
    growing, n = (_expm1(r) + 1).normalized(), shifted & 0xFFFF
    ratio = from_exponent(format.bias - 2 * n.minimum(format.mantissa), size.type)
    return scale((growing + Pair.of(sign * ratio) / growing).rounded(), n - 1)


def sinh(x: Scalar) -> Scalar:
    return (abs(x) < format_of(x.type).whole ** -0.5).select(x, _hyperbolic(abs(x), -1).copysign(x))


def cosh(x: Scalar) -> Scalar:
    return _hyperbolic(abs(x), 1)


def tanh(x: Scalar) -> Scalar:
    size = abs(x)
    if _has_tables(x):
        return _tanh_in_pieces(size).copysign(x)
    square = size * size
    near_zero = mad(polynomial(square, coefficients.TANH) * square, size, size)
    far = 1 - 2 / mad(*quick_exp2(at_most(size, 20), 2 * LOG2_E), 1)
    return (size < 0.75).select(near_zero, far).copysign(x)


def _tanh_in_pieces(size: Scalar) -> Scalar:
    """Two bits of the exponent of `1 + size` and two of its mantissa choose a polynomial. Past the last, it is 1."""
    size, rows = at_most(size, 10), np.zeros((16, len(coefficients.TANH_PIECES[0])))
    rows[:, 1] = 1
    rows[: len(coefficients.TANH_PIECES)] = coefficients.TANH_PIECES
    position = (size + 1).signed() >> 21
    columns = np.roll(rows, -4, 0).T  # the exponent of 1 ends in two ones
    distance, total = size - lookup(columns[0], position), lookup(columns[-1], position)
    for column in columns[-2:0:-1]:
        total = mad(total, distance, lookup(column, position))
    return total


def erf(x: Scalar) -> Scalar:
    size = abs(x)
    near_zero = mad(polynomial(size * size, coefficients.ERF), size, size)
    fraction, power = quick_exp2(polynomial(at_most(size, {32: 4, 64: 6}[x.type.bits]) - 1, coefficients.ERF_TAIL))
    return (size < 1).select(near_zero, mad(-fraction, power, 1)).copysign(x)


def erfc(x: Scalar) -> Scalar:
    """`exp(-a²) / 2d`, where d is `1/2 + a + bend`. The error of rounding 1/d is found exactly, and joins -a²."""
    a = at_most(abs(x), {32: 10.2, 64: 27.5}[x.type.bits])
    minus_a = -a
    bend = a * polynomial((a - 3) / (a + 3), coefficients.ERFC)
    inverse = 1 / (a + 0.5 + bend)
    error = mad(-inverse, bend, mad(inverse, -0.5, fused(inverse, minus_a, 1)))
    lift, (high, low) = 96, ln2_pieces(x)  # 2^(n + lift) is a normal number
    n, biased = nearest_integer(minus_a * a, LOG2_E, format_of(x.type).bias + lift)
    growth = _expm1(Pair(fused(minus_a, a, n * -high), mad(n, -low, error))).rounded()
    tail = mad(inverse, growth, inverse) * from_exponent(biased, x.type) * 2.0 ** (-lift - 1)
    return (x < 0).select(2 - tail, tail)
