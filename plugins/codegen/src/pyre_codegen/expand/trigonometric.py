"""Sine, cosine, tangent and their inverses. Each takes an f32 or an f64."""

from __future__ import annotations

from itertools import pairwise
from math import inf

from pyre_codegen.expand import coefficients
from pyre_codegen.expand.formats import format_of
from pyre_codegen.expand.integer import multiply_extended
from pyre_codegen.expand.pair import PI, Pair, pieces
from pyre_codegen.expand.toolkit import mad, nearest_integer, polynomial, rarely
from pyre_std.scalar import Scalar


def _reduce(size: Scalar) -> tuple[Scalar, Pair]:
    """An integer n, of which two bits count, and r of at most π/4 in size, such that `size` is `n π/2 + r`."""
    reach = {32: 10, 64: 20}[size.type.bits]  # the bits of n that leave its products with the pieces exact
    first, second, third, last = pieces(PI / 2, *[format_of(size.type).mantissa + 1 - reach] * 3)
    n, quadrant = nearest_integer(size, float(2 / PI))
    r = Pair.sum(mad(n, -first, size), n * -second) + n * -third
    usual = [quadrant, r.high, mad(n, -last, r.low)]
    quadrant, high, low = rarely((size > 2.0**reach) & (size < inf), lambda: _reduce_huge(size), usual)
    return quadrant, Pair(high, low).normalized()


def _reduce_huge(size: Scalar) -> list[Scalar]:
    """Payne and Hanek's method: multiply the mantissa by only those bits of 2/π that decide the result."""
    format, bits = format_of(size.type), size.unsigned()
    width, half = format.bits, format.bits // 2
    mantissa = bits & (1 << format.mantissa) - 1 | 1 << format.mantissa
    top, middle, bottom = _window((bits >> format.mantissa) + (width - 2 - format.bias - format.mantissa))
    (low, high), (_, carried) = multiply_extended(mantissa, middle), multiply_extended(mantissa, bottom)
    low += carried
    high += mantissa * top + (low < carried).convert(bits.type)
    quadrant = high + (1 << width - 3) >> width - 2
    high, low = high << 2 | low >> width - 2, low << 2  # a signed fraction of a quadrant
    chunks = [high.signed() >> half, high & (1 << half) - 1, low >> half, low & (1 << half) - 1]
    a, b, c, d = (chunk.signed().convert(size.type) * 2.0 ** (-half * i) for i, chunk in enumerate(chunks, 1))
    r = (Pair.sum(a, b) + c + d).normalized() * (PI / 2)
    return [quadrant.signed(), r.high, r.low]


def _window(start: Scalar) -> list[Scalar]:
    """Three words of the bits of 2/π, from bit `start` on. One word of zeros comes before the point."""
    width = start.type.bits
    digits, last = "0" * (width // 4) + coefficients.TWO_OVER_PI, {32: 4, 64: 16}[width]
    words = [start.like(int(digits[i * width // 4 :][: width // 4], 16)) for i in range(last + 4)]
    step = last
    while step:  # move by whole words, one bit of their count at a time
        moves = start & step * width != 0
        words = [moves.select(far, near) for near, far in zip(words, words[step:])] + words[len(words) - step :]
        words, step = words[: step + 3], step // 2
    offset = start & width - 1
    return [word << offset | following >> 1 >> width - 1 - offset for word, following in pairwise(words)]


def _sine_and_cosine(r: Pair) -> tuple[Pair, Pair]:
    x, square = r.high, r.high * r.high
    sine = mad(x * square, polynomial(square, coefficients.SIN), mad(square * -0.5, r.low, r.low))
    cosine = mad(square, mad(square, polynomial(square, coefficients.COS), -0.5), -x * r.low)
    return Pair(x, sine), Pair(x.like(1), cosine)


def _sine(quadrant: Scalar, r: Pair) -> Scalar:
    sine, cosine = _sine_and_cosine(r)
    value = (quadrant & 1 == 0).select(sine.rounded(), cosine.rounded())
    return (quadrant & 2 == 0).select(value, -value)


def _odd(x: Scalar, of_size: Scalar) -> Scalar:
    return (of_size.signed() ^ x.signed() & format_of(x.type).sign).bitcast(x.type)


def sin(x: Scalar) -> Scalar:
    return _odd(x, _sine(*_reduce(abs(x))))


def cos(x: Scalar) -> Scalar:
    quadrant, r = _reduce(abs(x))
    return _sine(quadrant + 1, r)


def tan(x: Scalar) -> Scalar:
    quadrant, r = _reduce(abs(x))
    sine, cosine = (pair.normalized() for pair in _sine_and_cosine(r))
    is_even = quadrant & 1 == 0
    return _odd(x, (Pair.select(is_even, sine, -cosine) / Pair.select(is_even, cosine, sine)).rounded())


def _angle(slope: Pair, is_steep: Scalar, is_left: Scalar) -> Scalar:
    """The angle from 0 to π whose tangent has the size `slope`, or `1 / slope` if it is steep. `slope` is at most 1."""
    t, square = slope.high, slope.high * slope.high
    flat = Pair(t, mad(t * square, polynomial(square, coefficients.ATAN), slope.low / (1 + square)))
    right = Pair.constant(PI / 2, t)
    axis = right.scaled(is_steep.select(1, is_left.select(t.like(2), 0)))
    return (axis + Pair.select(is_steep ^ is_left, -flat, flat)).rounded()


def atan2(y: Scalar, x: Scalar) -> Scalar:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    slope = is_steep.select(run, rise) / is_steep.select(rise, run)
    slope = (rise == run).select((run == 0).select(run, 1), slope)  # for two zeros or two infinities
    return _angle(Pair.of(slope), is_steep, x.sign_bit()).copysign(y)


def atan(x: Scalar) -> Scalar:
    return atan2(x, x.like(1))


def _slope_on_circle(side: Scalar) -> tuple[Pair, Scalar]:
    """The lesser over the greater of `side` and `sqrt(1 - side²)`, and whether `side` is the greater."""
    this, other = Pair.of(side), (Pair.sum(side, 1) * Pair.sum(-side, 1)).sqrt()
    is_greater = side > other.high
    return Pair.select(is_greater, other, this) / Pair.select(is_greater, this, other), is_greater


def asin(x: Scalar) -> Scalar:
    slope, is_steep = _slope_on_circle(abs(x))
    return _angle(slope, is_steep, x > inf).copysign(x)


def acos(x: Scalar) -> Scalar:
    slope, is_flat = _slope_on_circle(abs(x))
    return _angle(slope, ~is_flat, x < 0)
