"""Logarithms, powers and the inverse hyperbolic functions. Each takes an f32 or an f64."""

from __future__ import annotations

from fractions import Fraction
from math import inf, nan, sqrt

from pyre_codegen.expand import coefficients
from pyre_codegen.expand.exponential import exp, exp_of_pair, ln2_pieces, quick_exp2
from pyre_codegen.expand.formats import format_of
from pyre_codegen.expand.pair import LN2, LN10, Pair
from pyre_codegen.expand.toolkit import at_least, at_most, mad, polynomial, rarely, split, split_normal, to_float
from pyre_std.scalar import Scalar

_LOW = sqrt(0.5)  # mantissas from here to twice this lie evenly around 1


def _log_plus(m: Scalar, exponent: Scalar, small: Scalar | None = None) -> Scalar:
    """`log(m * 2^exponent) + small`"""
    f, e, (high, low) = m - 1, to_float(exponent, m.type), ln2_pieces(m)
    rest = mad(f * f, polynomial(f, coefficients.LOG), e * low if small is None else mad(e, low, small))
    return mad(e, high, f + rest)


def in_domain(x: Scalar, logarithm: Scalar) -> Scalar:
    """`logarithm` if `x` is positive and finite, and else the special value."""
    return (x > 0).select((x < inf).select(logarithm, x), (x == 0).select(x.like(-inf), nan))


def log(x: Scalar) -> Scalar:
    return in_domain(x, _log_plus(*split(x, _LOW)))


def log1p(x: Scalar) -> Scalar:
    total = 1 + x
    lost = (x - (total - 1)) / total
    return in_domain(total, _log_plus(*split_normal(total, _LOW), lost).copysign(x))


def long_log(x: Scalar) -> Pair:
    """The logarithm of a positive, finite `x` with ten more bits, from log(m) = 2 atanh((m - 1) / (m + 1))."""
    m, exponent = split(x, _LOW)
    s = Pair.of(m - 1) / Pair.sum(m, 1)
    square = s * s
    cube = square * s
    series = s + cube * Fraction(1, 3)
    rest = mad(cube.high * square.high, polynomial(square.high, coefficients.ATANH), series.low)
    e, (high, low) = to_float(exponent, x.type), ln2_pieces(x)
    return (Pair(2 * series.high, mad(e, low, 2 * rest)) + e * high).normalized()


def log2(x: Scalar) -> Scalar:
    return in_domain(x, (long_log(x) * (1 / LN2)).rounded())


def log10(x: Scalar) -> Scalar:
    return in_domain(x, (long_log(x) * (1 / LN10)).rounded())


def _log_of_pair(x: Pair, more: Scalar | float = 0) -> Scalar:
    """`log(x) + more`"""
    x = x.normalized()
    return (long_log(x.high) + x.low / x.high + more).rounded()


def _area(size: Scalar, square_plus_or_minus_one: Pair) -> Scalar:
    """`log(size + sqrt(size² ± 1))`, which is `log(2 size)` long before the square overflows."""
    is_huge = size > format_of(size.type).whole
    argument = Pair.select(is_huge, Pair.of(size), square_plus_or_minus_one.sqrt() + size)
    return (size < inf).select(_log_of_pair(argument, is_huge.select(size.like(float(LN2)), 0)), size)


def _is_small(x: Scalar) -> Scalar:
    """Whether x³ is too small to count beside x."""
    return abs(x) < 0.5 / sqrt(format_of(x.type).whole)


def asinh(x: Scalar) -> Scalar:
    return _is_small(x).select(x, _area(abs(x), Pair.product(x, x) + 1).copysign(x))


def acosh(x: Scalar) -> Scalar:
    return (x < 1).select(nan, _area(x, Pair.sum(x, -1) * Pair.sum(x, 1)))


def atanh(x: Scalar) -> Scalar:
    size = abs(x)
    inside = 0.5 * _log_of_pair(Pair.sum(size, 1) / Pair.sum(-size, 1))
    result = (size < 1).select(inside, (size == 1).select(x.like(inf), nan))
    return _is_small(x).select(x, result.copysign(x))


def cbrt(x: Scalar) -> Scalar:
    """One step of Newton's method repairs what the logarithm loses."""
    size = abs(x)
    root = exp(_log_plus(*split(size, _LOW)) * (1 / 3))
    root = mad(size / (root * root) - root, 1 / 3, root)
    return ((size > 0) & (size < inf)).select(root.copysign(x), x)


def power(x: Scalar, y: Scalar) -> Scalar:
    huge = format_of(x.type).whole ** 2  # any base but 1 overflows or vanishes with this exponent
    return _with_special_powers(x, y, exp_of_pair(long_log(abs(x)) * at_least(at_most(y, huge), -huge)))


def integer_power(size: Scalar, n: Scalar) -> Scalar:
    """For a `size` without a sign, and an integer that may have more bits than its type holds."""
    exponent = Pair.of_integer(n, size.type)
    return _with_special_powers(size, exponent.high, exp_of_pair(long_log(size) * exponent))


def power_for_f16(x: Scalar, y: Scalar) -> Scalar:
    """For f32 values that came from f16, and whose power goes back there."""
    m, exponent = split_normal(abs(x), _LOW)
    f = m - 1
    product = y * mad(f, polynomial(f, coefficients.ROUGH_LOG2), to_float(exponent, x.type))
    fraction, whole = quick_exp2(at_least(at_most(product, 32), -32), table=coefficients.ROUGH_EXP2)
    return _with_special_powers(x, y, fraction * whole)


def _with_special_powers(x: Scalar, y: Scalar, magnitude: Scalar) -> Scalar:
    """C's pow, given `|x|^y` for a finite y and a finite x other than 0."""

    def special() -> list[Scalar]:
        size = abs(x)
        limit = ((size > 1) == (y > 0)).select(x.like(inf), 0)
        result = ((size == 0) | (size == inf) | y.is_inf()).select(limit, magnitude)
        result = (size == 1).select(1, result)
        is_integer, half = y.roundeven() == y, y * 0.5
        result = (is_integer & (half.roundeven() != half)).select(result.copysign(x), result)
        is_undefined = x.compare("uno", y) | ((x < 0) & (size < inf) & ~is_integer)
        return [((x == 1) | (y == 0)).select(1, is_undefined.select(nan, result))]

    return rarely(x.compare("ule", 0) | (x + abs(y)).compare("uge", inf), special, [magnitude])[0]
