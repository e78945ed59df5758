"""The complex functions whose plain formulas lose too much in f32, for machines without f64.

Pairs of floats stand in for the precision of f64, and scaling by powers of two for its range. Pairs know neither
infinities nor the signs of zeros, so there the plain formulas decide.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce

from pyre_codegen.expand.complex_functions import Parts, divide, exp, multiply, sqrt, with_special_powers
from pyre_codegen.expand.logarithm import in_domain, long_log
from pyre_codegen.expand.pair import LN2, PI, Pair
from pyre_codegen.expand.toolkit import is_ordinary, mad, polynomial, scale, split, to_float
from pyre_std.scalar import Scalar

_ATAN_TAIL = {32: [(-1) ** i / (2 * i + 5) for i in range(6)]}  # Taylor's series, from the fifth power on


def _exponent(*parts: Scalar) -> Scalar:
    """That of the greatest finite part. Scaling it away leaves room for squares."""
    great = reduce(Scalar.maximum, (part.is_finite().select(abs(part), 0) for part in parts))
    return split(great)[1]


def _dot(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Pair:
    """`a * b + c * d`"""
    return _tidy(Pair.product(a, b) + Pair.product(c, d))


def _tidy(x: Pair) -> Pair:
    """`x.normalized()`, also after a cancellation that has left `low` the greater."""
    return Pair.sum(x.high, x.low)


def _unless_special(long: Scalar, plain: Scalar) -> Scalar:
    return (long.is_finite() & ((long != 0) | (plain != 0))).select(long, plain)


def _shrunk(x: Scalar, exponent: Scalar) -> Scalar:
    """`x / 2^exponent`, for the plain formulas. It does not vanish, since its product with infinity must not be NaN."""
    return (x == 0).select(x, abs(scale(x, -exponent)).maximum(2.0**-100).copysign(x))


def _divide(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    """The dividend is scaled no more than it must be, so that a far smaller part survives."""
    top, bottom = _exponent(a, b), _exponent(c, d)
    top -= top.clamp(-60, 120)
    real, imag = divide(_shrunk(a, top), _shrunk(b, top), _shrunk(c, bottom), _shrunk(d, bottom))
    a, b, c, d = scale(a, -top), scale(b, -top), scale(c, -bottom), scale(d, -bottom)
    square = _dot(c, c, d, d)

    def part(product: Pair, plain: Scalar) -> Scalar:
        return scale(_unless_special((product / square).rounded(), plain), top - bottom)

    return part(_dot(a, c, b, d), real), part(_dot(b, c, -a, d), imag)


def _log_size(x: Pair, y: Scalar) -> Pair:
    """Its high part is right for zeros, infinities and NaN too."""
    exponent = _exponent(x.high, y)
    exponent = (abs(exponent) > 30).select(exponent, 0)  # near 1, its logarithm would cancel
    a, b = Pair(scale(x.high, -exponent), scale(x.low, -exponent)), scale(y, -exponent)
    square = (a * a + Pair.product(b, b)).normalized()
    half = (long_log(square.high) + square.low / square.high).scaled(0.5)
    found = _tidy(half + Pair.constant(LN2, y) * to_float(exponent, y.type))
    size = (x.high.is_inf() | y.is_inf()).select(math.inf, abs(a.high) + abs(b))
    return Pair(in_domain(size, found.high), found.low)


def _log(x: Scalar, y: Scalar) -> Parts:
    return _log_size(Pair.of(x), y).high, y.atan2(x)


def _log1p(x: Scalar, y: Scalar) -> Parts:
    return _log_size(Pair.sum(x, 1), y).high, y.atan2(x + 1)


def _turns(x: Scalar, y: Scalar) -> Pair:
    """The angle of a finite number, in whole turns. It is measured from the nearest of the slopes 0, 1/2 and 1."""
    exponent, is_steep = _exponent(x, y), abs(y) > abs(x)
    rise, run = (scale(part, -exponent) for part in (abs(x).minimum(abs(y)), abs(x).maximum(abs(y))))
    is_high, is_low = rise > 0.72 * run, rise < 0.236 * run
    slope = is_high.select(1, is_low.select(0, x.like(0.5)))
    t = Pair.sum(rise, -slope * run) / Pair.sum(run, slope * rise)
    square = t * t
    cube = square * t
    series = t - cube * Fraction(1, 3)
    rest = Pair(series.high, mad(cube.high * square.high, polynomial(square.high, _ATAN_TAIL), series.low))
    middle = Pair.constant(Fraction(math.atan(0.5)) / (2 * PI), x)
    flat = rest.normalized() * (1 / (2 * PI)) + Pair.select(slope == 0.5, middle, Pair.of(slope / 8))
    is_left = x.sign_bit()
    turns = Pair.select(is_steep ^ is_left, -flat, flat) + is_steep.select(0.25, is_left.select(x.like(0.5), 0))
    return _tidy(turns).scaled(y.like(1).copysign(y))


def _power(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    """exp makes the error of its argument a relative one, so the argument is a pair. `c` may be an integer."""
    factor, d = (Pair.of(c), d) if c.type.is_float else (Pair.of_integer(c, a.type), a.like(0))
    size, turns = _log_size(Pair.of(a), b), _turns(a, b)
    x = _tidy(size * factor - turns * (2 * PI) * d)
    y = turns * factor + size * (1 / (2 * PI)) * d
    for _ in range(2):  # whole turns go, from both parts
        y = Pair.sum(y.high - y.high.roundeven(), y.low)
    y = (y * (2 * PI)).normalized()
    plain_x, plain_y = multiply(factor.high, d, size.high, b.atan2(a))
    is_long = x.high.is_finite() & y.high.is_finite()
    angle = is_long.select((y.high == 0).select(y.high.copysign(plain_y), y.high), plain_y)
    real, imag = exp(is_long.select(x.high, plain_x), angle)
    more_real, more_imag = multiply(real, imag, x.low, y.low)
    real, imag = (is_ordinary(more).select(part + more, part) for part, more in ((real, more_real), (imag, more_imag)))
    return with_special_powers(a, b, factor.high, d, real, imag)


def _atan2(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    """For y = a + ib and x = c + id, it is log(u / v) / 2i, where u = x + iy and v = x - iy.

    The defining formula, which cancels for a small result, gives the branch and the special values.
    """
    reals, imaginaries, exponent = (_exponent(*parts) - 50 for parts in ((a, c), (b, d), (a, b, c, d)))
    side = _dot(_shrunk(c, reals), _shrunk(d, imaginaries), _shrunk(a, reals), _shrunk(b, imaginaries)).high
    a, b, c, d = (_shrunk(part, exponent) for part in (a, b, c, d))
    u, v = (c - b, d + a), (c + b, d - a)
    (x_real, x_imag), (y_real, y_imag) = multiply(c, d, c, d), multiply(a, b, a, b)
    square_real = _unless_special(_tidy(_dot(a, a, -b, b) + _dot(c, c, -d, d)).high, x_real + y_real)
    square_imag = _unless_special(2 * _dot(c, d, a, b).high, x_imag + y_imag)
    square_imag = is_ordinary(side).select(square_imag.copysign(side), square_imag)  # of the cut, even if it vanished
    rough_size, rough = _log(*divide(*u, *sqrt(square_real, square_imag)))
    cosine, sine = _tidy(_dot(c, c, d, d) - _dot(a, a, b, b)).high, 2 * _dot(a, c, b, d).high
    half = 0.5 * sine.atan2(cosine)
    way = a.like(1).copysign((half == 0).select(rough, -half))
    real = (abs(rough - half) < 1).select(half, (Pair.constant(PI, a).scaled(way) + half).rounded())
    excess = 4 * _dot(b, c, -a, d).high  # of |v|² over |u|²
    x, y = ((excess > 0).select(p, q) for p, q in zip(u, v))
    ratio = abs(excess) / _dot(x, x, y, y).high
    imag = 0.25 * ratio.log1p().copysign(excess)
    is_fine = rough_size.is_finite()
    return is_fine.select(_unless_special(real, rough), rough), _unless_special(imag, -rough_size)


IN_PAIRS: dict[str, Callable[..., Parts | Scalar]] = {
    "complex.div": _divide,
    "complex.log": _log,
    "complex.log1p": _log1p,
    "complex.pow": _power,
    "complex.powi": _power,
    "complex.atan2": _atan2,
}
