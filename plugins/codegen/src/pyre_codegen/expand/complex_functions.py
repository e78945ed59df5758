"""The formulas of the complex ops, on the parts of their operands. Each takes f32 or f64."""

from __future__ import annotations

import math
from collections.abc import Callable
from math import inf, nan
from typing import Any

from pyre_codegen.expand.pair import Pair
from pyre_std.scalar import Scalar

Parts = tuple[Scalar, Scalar]


def _times(a: Scalar, b: Scalar) -> Scalar:
    """`a * b`, where a `b` of zero stays zero."""
    return (b == 0).select(b, a * b)


def multiply(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    return a * c - b * d, a * d + b * c


def divide(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    """Smith's method, which squares nothing."""
    is_flat = abs(c) >= abs(d)
    great, small = is_flat.select(c, d), is_flat.select(d, c)
    ratio = small / great
    divisor = great + small * ratio
    real = is_flat.select(a + b * ratio, a * ratio + b) / divisor
    imag = is_flat.select(b - a * ratio, b * ratio - a) / divisor
    is_zero = (c == 0) & (d == 0)
    return is_zero.select(a / abs(c), real), is_zero.select(b / abs(c), imag)


def _balanced(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    """A power of four, and the size of the number times it, which neither overflows nor is subnormal."""
    great = abs(x).maximum(abs(y))
    limit, shift = (2.0**500, 2.0**600) if x.type.bits == 64 else (2.0**50, 2.0**100)
    factor = (great > limit).select(1 / shift, (great < 1 / limit).select(shift, x.like(1)))
    a, b = x * factor, y * factor
    return factor, (x.is_inf() | y.is_inf()).select(inf, (a * a + b * b).sqrt())


def _abs(x: Scalar, y: Scalar) -> Scalar:
    factor, size = _balanced(x.widened(), y.widened())
    return size * (2 * factor.like(1).signed() - factor.signed()).bitcast(
        factor.type
    )  # the reciprocal of a power of two


def _sign(x: Scalar, y: Scalar) -> Parts:
    factor, size = _balanced(x, y)
    return (size == 0).select(x, x * factor / size), (size == 0).select(y, y * factor / size)


def _exp_factors(x: Scalar) -> Parts:
    """exp(x) may overflow where its product with a sine does not. An f32 has no bits to spare for two halves."""
    if x.type.bits == 64:
        return (half := (x * 0.5).exp()), half
    return (x > 88).select(x - 88, x).exp(), (x > 88).select(x.like(math.exp(88)), 1)


def exp(x: Scalar, y: Scalar) -> Parts:
    first, rest = _exp_factors(x)
    is_lost = x.is_inf() & ~y.is_finite()
    real, imag = rest * y.cos() * first, _times(first, _times(rest, y.sin()))
    return is_lost.select(first, real), (is_lost & (x < 0)).select(first.copysign(y), imag)


def _expm1(x: Scalar, y: Scalar) -> Parts:
    (real, imag), sine = exp(x, y), (y * 0.5).sin()
    return (abs(x) < 1).select(x.expm1() * y.cos() - 2 * sine * sine, real - 1), imag


def _log_size(x: Scalar, y: Scalar, square_less_one: Scalar) -> Scalar:
    factor, size = _balanced(x, y)
    shift = (factor == 1).select(0, x.like(600 * math.log(2)).copysign(1 - factor))
    return (abs(square_less_one) < 0.5).select(0.5 * square_less_one.log1p(), size.log() + shift)


def _log(x: Scalar, y: Scalar) -> Parts:
    great, small = abs(x).maximum(abs(y)), abs(x).minimum(abs(y))
    return _log_size(x, y, (great - 1) * (great + 1) + small * small), y.atan2(x)


def _log1p(x: Scalar, y: Scalar) -> Parts:
    return _log_size(1 + x, y, x * (2 + x) + y * y), y.atan2(1 + x)


def sqrt(x: Scalar, y: Scalar) -> Parts:
    factor, size = _balanced(x, y)
    great = (0.5 * (size + abs(x) * factor)).sqrt() / factor.sqrt()
    small = (size == 0).select(0, abs(y) / (2 * great))
    real, imag = (x < 0).select(small, great), (x < 0).select(great, small)
    return y.is_inf().select(inf, real), y.is_inf().select(y, imag.copysign(y))


def _rsqrt(x: Scalar, y: Scalar) -> Parts:
    factor, size = _balanced(x, y)
    real, imag = ((size == inf).select(0, abs(part) * factor / size) for part in sqrt(x, y))
    return (size == 0).select(inf, real), imag.copysign(-y)


def _hyperbolic(x: Scalar, by_sinh: Scalar, by_cosh: Scalar) -> Parts:
    """`sinh(x) * by_sinh` and `cosh(x) * by_cosh`, which may be finite though sinh and cosh are not."""
    is_large, (first, rest) = abs(x) > {32: 88, 64: 700}[x.type.bits], _exp_factors(abs(x))
    rest = is_large.select(0.5 * rest, 1)
    sinh, cosh = is_large.select(first, abs(x).math("sinh")), is_large.select(first, x.math("cosh"))
    by_sinh = ((x == 0) & by_sinh.is_nan()).select(1, by_sinh) * x.like(1).copysign(x)
    return _times(rest, _times(sinh, by_sinh)), _times(rest, _times(cosh, by_cosh))


def _sin(x: Scalar, y: Scalar) -> Parts:
    imag, real = _hyperbolic(y, x.cos(), x.sin())
    return real, (y.is_inf() & ~x.is_finite()).select(inf, imag)


def _cos(x: Scalar, y: Scalar) -> Parts:
    imag, real = _hyperbolic(y, -x.sin(), x.cos())
    return (y.is_inf() & ~x.is_finite()).select(inf, real), imag


def _in_48_bits(formula: Callable[..., tuple[Any, Any]], *values: Scalar) -> Parts:
    if values[0].type.bits == 64:
        return formula(*values)
    real, imag = formula(*map(Pair.of, values))
    return real.rounded(), imag.rounded()


def _tanh_ratios(sinh: Any, sine: Any, cosine: Any) -> tuple[Any, Any]:
    divisor = sinh * sinh + cosine * cosine
    return sinh * (sinh * sinh + 1).sqrt() / divisor, sine * cosine / divisor


def _tanh(x: Scalar, y: Scalar) -> Parts:
    """(sinh x cosh x + i sin y cos y) / (sinh² x + cos² y), which is ±1 long before it overflows."""
    sine, cosine, is_large = y.sin(), y.cos(), abs(x) > 22
    real, imag = _in_48_bits(_tanh_ratios, x.math("sinh"), sine, cosine)
    real = is_large.select(x.like(1).copysign(x), real)
    imag = is_large.select(4 * sine * cosine * (-2 * abs(x)).exp(), imag)
    is_lost = ~y.is_finite()
    real = (x == 0).select(x, (is_lost & ~x.is_inf()).select(nan, real))
    return real, ((y == 0) | (is_lost & x.is_inf())).select(y.like(0).copysign(y), imag)


def _tan(x: Scalar, y: Scalar) -> Parts:
    imag, real = _tanh(y, x)
    return real, imag


def _power(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    return with_special_powers(a, b, c, d, *exp(*multiply(c, d, *_log(a, b))))


def with_special_powers(a: Scalar, b: Scalar, c: Scalar, d: Scalar, real: Scalar, imag: Scalar) -> Parts:
    is_zero, is_one = (a == 0) & (b == 0) & (c > 0), (c == 0) & (d == 0) | (a == 1) & (b == 0)
    return is_one.select(1, is_zero.select(0, real)), (is_one | is_zero).select(0, imag)


def _atan2(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    """-i log((x + iy) / sqrt(x² + y²)), for y = a + ib and x = c + id"""
    x_square, y_square = multiply(c, d, c, d), multiply(a, b, a, b)
    real, imag = _log(*divide(c - b, d + a, *sqrt(x_square[0] + y_square[0], x_square[1] + y_square[1])))
    return imag, -real


# Each takes the parts of its operands, and gives those of its result or a real result.
PLAIN: dict[str, Callable[..., Parts | Scalar]] = {
    "complex.add": lambda a, b, c, d: (a + c, b + d),
    "complex.sub": lambda a, b, c, d: (a - c, b - d),
    "complex.mul": multiply,
    "complex.abs": _abs,
    "complex.neg": lambda x, y: (-x, -y),
    "complex.conj": lambda x, y: (x, -y),
    "complex.eq": lambda a, b, c, d: (a == c) & (b == d),
    "complex.neq": lambda a, b, c, d: (a != c) | (b != d),
    "complex.angle": lambda x, y: y.atan2(x),
}
IN_F64: dict[str, Callable[..., Parts | Scalar]] = {
    "complex.sign": _sign,
    "complex.div": divide,
    "complex.exp": exp,
    "complex.expm1": _expm1,
    "complex.log": _log,
    "complex.log1p": _log1p,
    "complex.sqrt": sqrt,
    "complex.rsqrt": _rsqrt,
    "complex.sin": _sin,
    "complex.cos": _cos,
    "complex.tan": _tan,
    "complex.tanh": _tanh,
    "complex.pow": _power,
    "complex.powi": _power,
    "complex.atan2": _atan2,
}
