"""Exponentials, and the functions made of them. Each takes an f32 or an f64."""

from __future__ import annotations

from dataclasses import dataclass

from pyre_codegen.expand import coefficients
from pyre_codegen.expand.formats import format_of
from pyre_codegen.expand.pair import LN2, Pair, pieces
from pyre_codegen.expand.toolkit import (
    Table,
    at_least,
    at_most,
    from_exponent,
    fused,
    mad,
    nearest_integer,
    polynomial,
    scale_biased,
)
from pyre_std.scalar import Scalar

LOG2_E = float(1 / LN2)


@dataclass(frozen=True, eq=False)
class Reduced:
    """An argument as `n * log(2) + r`, where r is at most log(2) / 2 in size."""

    r: Pair
    twice_biased: Scalar  # n, as `scale_biased` takes it

    @staticmethod
    def of(x: Scalar) -> Reduced:
        n, twice_biased, (high, low) = _multiple_of_ln2(x)
        return Reduced(Pair(mad(n, -high, x), n * -low), twice_biased)

    def plus(self, small: Scalar) -> Reduced:
        return Reduced(Pair(self.r.high, self.r.low + small), self.twice_biased)

    def expm1(self) -> Pair:
        """exp(r) - 1"""
        r = self.r.rounded()
        return Pair(self.r.high, mad(r * r, polynomial(r, coefficients.EXP), self.r.low))

    def scale(self, x: Scalar, more: int = 0) -> Scalar:
        """`x * 2^(n + more)`"""
        return scale_biased(x, self.twice_biased + more if more else self.twice_biased)


def _multiple_of_ln2(x: Scalar) -> tuple[Scalar, Scalar, list[float]]:
    format = format_of(x.type)
    n, twice_biased = nearest_integer(x, LOG2_E, 2 * format.bias)
    return n, twice_biased, pieces(LN2, format.mantissa - format.bias.bit_length())


def _limited(x: Scalar, unit: float = float(LN2)) -> Scalar:
    """At the lower limit the factors of `scale_biased` are 0, which spares the machine a slow underflow."""
    bias = format_of(x.type).bias
    return at_least(at_most(x, (bias + 3) * unit), -2 * bias * unit)


def exp(x: Scalar) -> Scalar:
    x = _limited(x)
    n, twice_biased, (high, low) = _multiple_of_ln2(x)
    r = mad(n, -low, mad(n, -high, x))
    return scale_biased(mad(mad(polynomial(r, coefficients.EXP), r, 1), r, 1), twice_biased)


def exp_of_pair(x: Pair) -> Scalar:
    high = _limited(x.high)
    reduced = Reduced.of(high).plus((high == x.high).select(x.low, 0))
    return reduced.scale(reduced.expm1().rounded() + 1)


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
    reduced = Reduced.of(at_least(at_most(x, (format.bias + 1.25) * float(LN2)), -format.mantissa))
    half = from_exponent(reduced.twice_biased - (format.bias + 1), x.type)
    result = 2 * mad(half, reduced.expm1().rounded(), half - 0.5)
    return (abs(x) < 0.25 / format.whole).select(x, result)


def _hyperbolic(size: Scalar, sign: int) -> Scalar:
    """`(exp(size) + sign * exp(-size)) / 2`"""
    format = format_of(size.type)
    reduced = Reduced.of(at_most(size, (format.bias + 4) * float(LN2)))
    growing = (reduced.expm1() + 1).normalized()
    n = (reduced.twice_biased & 8 * format.bias + 7) - 2 * format.bias
    ratio = from_exponent(format.bias - 2 * n.minimum(format.mantissa), size.type)
    return reduced.scale((growing + Pair.of(sign * ratio) / growing).rounded(), -1)


def sinh(x: Scalar) -> Scalar:
    return (abs(x) < format_of(x.type).whole ** -0.5).select(x, _hyperbolic(abs(x), -1).copysign(x))


def cosh(x: Scalar) -> Scalar:
    return _hyperbolic(abs(x), 1)


def tanh(x: Scalar) -> Scalar:
    size = abs(x)
    square = size * size
    near_zero = mad(polynomial(square, coefficients.TANH) * square, size, size)
    far = 1 - 2 / mad(*quick_exp2(at_most(size, 20), 2 * LOG2_E), 1)
    return (size < 0.625).select(near_zero, far).copysign(x)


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
    n, twice_biased, (high, low) = _multiple_of_ln2(minus_a * a)
    reduced = Reduced(Pair(fused(minus_a, a, n * -high), mad(n, -low, error)), twice_biased)
    tail = reduced.scale(mad(inverse, reduced.expm1().rounded(), inverse), -1)
    return (x < 0).select(2 - tail, tail)
