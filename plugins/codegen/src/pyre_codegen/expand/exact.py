"""The float ops that have one right answer: rounding to integers, square roots, remainders and fused multiply-adds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import nan

from pyre.ir import f32, f64
from pyre_codegen.expand.formats import format_of
from pyre_codegen.expand.toolkit import (
    from_exponent,
    fused,
    is_ordinary,
    mad,
    nearest_integer,
    rarely,
    repeat,
    scale,
    split,
    two_product,
    two_sum,
)
from pyre_std.scalar import Scalar


def roundeven(x: Scalar) -> Scalar:
    whole = format_of(x.type).whole
    return (abs(x) < whole).select((abs(x) + whole - whole).copysign(x), x)


def floor(x: Scalar) -> Scalar:
    nearest = x.roundeven()
    return (nearest > x).select(nearest - 1, nearest)


def ceil(x: Scalar) -> Scalar:
    return -(-x).floor()


def trunc(x: Scalar) -> Scalar:
    return abs(x).floor().copysign(x)


def round_half_away(x: Scalar) -> Scalar:
    almost_half = 0.5 - 0.25 / format_of(x.type).whole  # a whole half would lift the float just below 0.5 to 1
    return (x + x.like(almost_half).copysign(x)).trunc()


def sqrt(x: Scalar) -> Scalar:
    """Newton's method comes within one unit, and the exact square of the integer mantissa settles the last bit."""
    format = format_of(x.type)
    m, exponent = split(x)
    m = (exponent & 1 == 1).select(m + m, m)
    inverse = mad(m, -0.1523, 1.066)  # 1 / sqrt(m) to three bits, from 1 to 4
    for _ in range({32: 2, 64: 3}[format.bits]):
        inverse *= mad(inverse * inverse, m * -0.5, 1.5)
    root = m * inverse
    for _ in range(3):
        root = mad(mad(-root, root, m), inverse * 0.5, root)
    digits, square = ((value * format.whole).convert(format.integer) for value in (root, m))
    left = (square << format.mantissa) - digits * digits  # small, so wrapping around does no harm
    digits += (left > digits).convert(format.integer) - (left <= -digits).convert(format.integer)
    result = digits.convert(x.type) * from_exponent((exponent >> 1) + (format.bias - format.mantissa), x.type)
    return (x < 0).select(nan, is_ordinary(x).select(result, x))


def remainder(x: Scalar, y: Scalar) -> Scalar:
    """Long division of the mantissas, by as many bits at a time as leave each step exact."""
    format = format_of(x.type)
    stride = format.mantissa - 3
    (dividend, x_exponent), (divisor, y_exponent) = split(abs(x)), split(abs(y))

    def step(left: Scalar, distance: Scalar) -> Sequence[Scalar]:
        shift = distance.minimum(stride)
        left *= from_exponent(shift + format.bias, x.type)
        return fused(-nearest_integer(left / divisor)[0], divisor, left), distance - shift

    left, distance = step(dividend, (x_exponent - y_exponent).maximum(0))
    steps = (2 * format.bias + format.mantissa) // stride
    (left,) = rarely(distance > 0, lambda: repeat(steps, step, left, distance)[:1], [left])
    result = scale((left < 0).select(left + divisor, left), y_exponent).copysign(x)
    return (x.is_finite() & (abs(y) > 0)).select((abs(x) < abs(y)).select(x, result), nan)


def _odd_sum(a: Scalar, b: Scalar) -> Scalar:
    """Of the floats around `a + b`, the odd one. Rounding it to fewer bits is like rounding the exact sum."""
    return _odd(*two_sum(a, b))


def _odd(nearest: Scalar, error: Scalar) -> Scalar:
    bits = nearest.signed()
    toward_zero = (bits ^ error.signed() < 0).select(bits - 1, bits)
    return (abs(error) > 0).select((toward_zero | 1).bitcast(nearest.type), nearest)


def fma(a: Scalar, b: Scalar, c: Scalar) -> Scalar:
    """For every float type."""
    if a.type.element is f64:
        return _scaled_fma(a, b, c, _scale_sum)
    return _odd_sum(a.convert(f64) * b.convert(f64), c.convert(f64)).convert(a.type)


def fma_without_f64(a: Scalar, b: Scalar, c: Scalar) -> Scalar:
    """For f32 and all narrower types."""
    if a.type.element is f32:
        return _scaled_fma(a, b, c, _scale_sum)
    x, y, z = (each.convert(f32) for each in (a, b, c))
    has_exact_products = format_of(a.type).bias < format_of(f32).bias // 4
    return (_odd_sum(x * y, z) if has_exact_products else _scaled_fma(x, y, z, _scale_to_odd)).convert(a.type)


def _scaled_fma(a: Scalar, b: Scalar, c: Scalar, scale_back: Callable[[Scalar, Scalar, Scalar], Scalar]) -> Scalar:
    """Boldo and Melquiond's method, on operands scaled to the middle of the range."""
    digits, beyond = format_of(a.type).mantissa + 1, {32: 220, 64: 1300}[a.type.bits]
    (x, a_exponent), (y, b_exponent), (z, c_exponent) = split(abs(a)), split(abs(b)), split(abs(c))
    exponent = a_exponent + b_exponent
    distance = c_exponent - exponent
    product, product_error = two_product(x.copysign(a), y.copysign(b))
    total, error = two_sum(scale(z.copysign(c), distance.clamp(-3 * digits - 1, 3 * digits + 1)), product)
    result = scale_back(*two_sum(total, _odd_sum(error, product_error)), exponent.clamp(-beyond, beyond))
    result = (c == 0).select(a * b, ((distance > 2 * digits + 4) | ~c.is_finite()).select(c, result))
    return (is_ordinary(a) & is_ordinary(b)).select(result, a * b + c)


def _scale_to_odd(high: Scalar, low: Scalar, exponent: Scalar) -> Scalar:
    """`(high + low) * 2^exponent`, ready for rounding to fewer bits."""
    result = scale(high, exponent)
    return _odd(result, high - scale(result, -exponent) + low)


def _scale_sum(high: Scalar, low: Scalar, exponent: Scalar) -> Scalar:
    """`(high + low) * 2^exponent`. If `high` falls halfway between two subnormals, `low` decides."""
    result = scale(high, exponent)
    lost = high - scale(result, -exponent)
    least = high.like(format_of(high.type).tiny / format_of(high.type).whole)
    is_tie = (lost != 0) & (2 * abs(lost) == scale(least, -exponent))
    return (is_tie & (lost * low > 0)).select((result + least.copysign(lost)).copysign(high), result)
