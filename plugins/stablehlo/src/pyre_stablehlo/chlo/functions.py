"""The functions of chlo that the math dialect lacks, as elementwise arithmetic in f32 or f64.

`legalize` finds each `complex_NAME` by the name of its op.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache

from pyre.ir import IntegerType, finfo
from pyre_stablehlo.tensors import (
    Tensor,
    atan2,
    copysign,
    cos,
    elementwise,
    exp,
    full_like,
    isinf,
    log,
    log1p,
    make_complex,
    maximum,
    minimum,
    rint,
    rsqrt,
    sin,
    sqrt,
    tan,
    where,
)

_EULER = 0.5772156649015329

# Chebyshev fits of erf_inv(x) / x, where w = -log(1 - x^2): in w - 2.5 up to w = 5, then in sqrt(w) - 3 up to w = 16.
_ERF_INV_CENTRE = (
    1.50140936e+00, 2.46640279e-01, -4.17739288e-03, -1.25272639e-03, 2.18349386e-04,
    -4.97241969e-06, -3.46398527e-06, 4.68131348e-07, 2.33359672e-08, -8.93192597e-09,
)  # fmt: skip
_ERF_INV_TAIL = (
    2.83297679e+00, 1.00167506e+00, 9.44578944e-03, -7.63913432e-03, 5.68227444e-03,
    -3.58768618e-03, 1.49837299e-03, -7.66999359e-05, -3.20954796e-04, 1.29998288e-04,
)  # fmt: skip


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The coefficients start with the constant one."""
    total = full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = x * total + coefficient
    return total


def _by_width(x: Tensor, single: int, double: int) -> int:
    """How many terms a series needs to reach the precision of `x`."""
    return double if x.type.bits == 64 else single


@cache
def _bernoulli(n: int) -> Fraction:
    return Fraction(1) if n == 0 else -sum(math.comb(n + 1, k) * _bernoulli(k) for k in range(n)) / Fraction(n + 1)


def _even_bernoulli(count: int) -> list[tuple[int, float]]:
    """(2, B2), (4, B4), ..."""
    return [(n, float(_bernoulli(n))) for n in range(2, 2 * count + 1, 2)]


def _zeta_minus_one(s: int) -> float:
    far = 32.0
    tail = [b / math.factorial(n) * math.perm(s + n - 2, n - 1) * far ** (1 - s - n) for n, b in _even_bernoulli(6)]
    return math.fsum([*(k**-s for k in range(2, int(far))), far ** (1 - s) / (s - 1), far**-s / 2, *tail])


def _is_whole(x: Tensor) -> Tensor:
    return x == rint(x)


def _parity_sign(n: Tensor) -> Tensor:
    """(-1)^n, for a whole n."""
    return where(_is_whole(n * 0.5), full_like(n, 1), -1)


def lgamma(x: Tensor) -> Tensor:
    """Taylor's series around 2, which keeps the zeros at 1 and 2 sharp; Stirling's from 8; reflection below -1/2."""
    reflects = x < -0.5
    y = where(reflects, -x, x)
    whole = rint(y)
    t = y - whole
    taylor = [1 - _EULER, *((-1) ** k * _zeta_minus_one(k) / k for k in range(2, _by_width(x, 12, 27)))]
    product = where(whole == 0, abs(t), 1)
    for k in range(2, 8):
        product = where(whole > k, product * (t + k), product)
    near = t * polynomial(t, taylor) + where(whole == 0, -log(product), log(product)) - where(whole < 2, log1p(t), 0)

    log_y, inverse = log(y), 1 / y
    stirling = polynomial(inverse * inverse, [b / (n * (n - 1)) for n, b in _even_bernoulli(_by_width(x, 3, 8))])
    far = (y - 0.5) * (log_y - 1) + (stirling * inverse + (math.log(2 * math.pi) - 1) / 2)
    value = where(y < 8, near, far)
    reflected = where(t == 0, math.inf, -log(abs(sin(t * math.pi)) * (y / math.pi)) - value)
    return where(isinf(x), math.inf, where(reflects, reflected, value))


def digamma(x: Tensor) -> Tensor:
    """Climb by psi(x + 1) = psi(x) + 1/x to where the asymptotic series holds."""
    y, steps = where(x < 0, 1 - x, x), _by_width(x, 5, 10)
    inverse = 1 / (y + steps)
    series = polynomial(inverse * inverse, [b / n for n, b in _even_bernoulli(_by_width(x, 3, 7))])
    correction = inverse * (series * inverse + 0.5)
    for k in reversed(range(steps)):
        correction = correction + 1 / (y + k)
    value = log(y + steps) - correction
    reflected = value - math.pi / tan((x - rint(x)) * math.pi)
    return where((x <= 0) & _is_whole(x), math.nan, where(x < 0, reflected, value))


def _hurwitz(s: Tensor, q: Tensor) -> Tensor:
    """The Euler-Maclaurin formula, for positive q."""
    steps = _by_width(s, 5, 10)
    far = q + steps
    inverse_square, series = 1 / (far * far), full_like(s, 0)
    for n, b in reversed(_even_bernoulli(_by_width(s, 5, 11))):
        series = series * (s + (n - 1)) * (s + n) * inverse_square + b / math.factorial(n)
    power = far ** (1 - s)
    total = where(power == 0, 0, power * (1 / (s - 1) + 0.5 / far + s * inverse_square * series))
    for k in reversed(range(steps)):
        total = total + (q + k) ** -s
    return total


def zeta(s: Tensor, q: Tensor) -> Tensor:
    """For a negative q, the terms below zero are the difference of two sums."""
    below, sign = elementwise("stablehlo.floor", q), _parity_sign(s)
    value = _hurwitz(s, where(q > 0, q, q - below))
    value = where(q > 0, value, value + sign * _hurwitz(s, below + 1 - q) - sign * _hurwitz(s, 1 - q))
    value = where((q <= 0) & _is_whole(q), where(sign > 0, full_like(s, math.inf), math.nan), value)
    return where(s == 1, math.inf, where((s < 1) | ((q <= 0) & ~_is_whole(s)), math.nan, value))


def polygamma(n: Tensor, x: Tensor) -> Tensor:
    value = -_parity_sign(n) * rint(exp(lgamma(n + 1))) * zeta(n + 1, x)
    return where((n < 0) | ~_is_whole(n), math.nan, where(n == 0, digamma(x), value))


def erf_inv(x: Tensor) -> Tensor:
    """A fit that is as good as f32. In f64, Halley's steps finish it."""
    size = abs(x)
    w = -log((1 - size) * (1 + size))
    root = sqrt(w)
    tail = polynomial(minimum(root, 4) - 3, _ERF_INV_TAIL) + maximum(root - 4, 0) * 1.01
    y = size * where(w < 5, polynomial(w - 2.5, _ERF_INV_CENTRE), tail)
    for _ in range(_by_width(x, 0, 2)):
        excess = where(size < 0.5, elementwise("math.erf", y) - size, (1 - size) - elementwise("math.erfc", y))
        step = excess * exp(y * y) * (math.sqrt(math.pi) / 2)
        y = y - step / (1 + y * step)
    return copysign(where(size == 1, math.inf, y), x)


def bessel_i1e(x: Tensor) -> Tensor:
    """The power series, whose terms are all positive, up to where the asymptotic series is precise enough."""
    size, limit = abs(x), _by_width(x, 8, 19)
    terms = [1 / (math.factorial(k) * math.factorial(k + 1)) for k in range(_by_width(x, 15, 36))]
    near = polynomial(size * size * 0.25, terms) * exp(-size) * (size * 0.5)
    terms = [1 / math.sqrt(2 * math.pi)]
    for k in range(1, _by_width(x, 14, 32)):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4) / (8 * k))
    return copysign(where(size < limit, near, polynomial(1 / size, terms) * rsqrt(size)), x)


def next_after(x: Tensor, toward: Tensor) -> Tensor:
    """Neighbouring floats of one sign have neighbouring bit patterns."""
    least, bits = float(finfo(x.dtype).smallest_subnormal), x.view(IntegerType(x.type.bits))
    outward = (x < toward) == (x > 0)
    stepped = where(outward, bits + 1, bits - 1).view(x.element)
    stepped = where(~outward & (abs(x) == least), x * 0, stepped)  # some formats have no negative zero
    stepped = where(x == 0, where(toward > 0, full_like(x, least), -least), stepped)
    return where(x == toward, toward, where((x != x) | (toward != toward), x + toward, stepped))


def mulhi(a: Tensor, b: Tensor) -> Tensor:
    """The upper half of the product of two integers."""
    element = a.element
    if element.bits < 64:
        wide = IntegerType(2 * element.bits, "u" if element.is_unsigned else "")
        return (a.astype(wide) * b.astype(wide) >> element.bits).astype(element)
    mask, (x, y) = 0xFFFFFFFF, (word.astype(IntegerType(64, "u")) for word in (a, b))
    middle = (x >> 32) * (y & mask) + ((x & mask) * (y & mask) >> 32)
    high = ((x >> 32) * (y >> 32) + (middle >> 32) + ((x & mask) * (y >> 32) + (middle & mask) >> 32)).astype(element)
    return high if element.is_unsigned else high - where(a < 0, b, 0) - where(b < 0, a, 0)


# Complex functions. The inverse ones follow Kahan's "Branch cuts for complex elementary functions" (1987).


def _times_i(z: Tensor) -> Tensor:
    return make_complex(-z.imag, z.real)


def _over_i(z: Tensor) -> Tensor:
    return make_complex(z.imag, -z.real)


def _is_huge(z: Tensor) -> Tensor:
    """Whether 1 is lost beside z, so that the asymptotic forms, which cannot overflow, are exact."""
    return maximum(abs(z.real), abs(z.imag)) > 2.0 ** _by_width(z.real, 16, 32)


def asin_acos_kernel(z: Tensor) -> Tensor:
    """The real part of sqrt(1 - z) sqrt(1 + z), and the imaginary part of asin(z)."""
    x, y = z.real, z.imag
    below, above = sqrt(make_complex(1 - x, -y)), sqrt(make_complex(1 + x, y))
    side = below.real * above.real - below.imag * above.imag
    height = elementwise("math.asinh", below.real * above.imag - below.imag * above.real)
    far = copysign(log(abs(make_complex(x * 0.5, y * 0.5))) + 2 * math.log(2), y)
    return make_complex(where(_is_huge(z), abs(y), side), where(_is_huge(z), far, height))


def complex_asin(z: Tensor) -> Tensor:
    kernel = asin_acos_kernel(z)
    return make_complex(atan2(z.real, kernel.real), kernel.imag)


def complex_acos(z: Tensor) -> Tensor:
    kernel = asin_acos_kernel(z)
    return make_complex(atan2(kernel.real, z.real), -kernel.imag)


def complex_acosh(z: Tensor) -> Tensor:
    angle = complex_acos(z)
    return make_complex(abs(angle.imag), copysign(angle.real, z.imag))


def complex_asinh(z: Tensor) -> Tensor:
    return _over_i(complex_asin(_times_i(z)))


def complex_atanh(z: Tensor) -> Tensor:
    x, y = abs(z.real), z.imag
    distance, length = abs(make_complex(1 - x, y)), abs(make_complex(x * 0.5, y * 0.5))
    beside_pole = (log(abs(make_complex(1 + x, y))) - log(distance)) * 0.5
    real = where(distance < 0.25, beside_pole, log1p(x * 4 / ((1 - x) * (1 - x) + y * y)) * 0.25)
    real = where(_is_huge(z), where(isinf(length), 0, x / length / length * 0.25), real)
    imag = where(isinf(length), copysign(math.pi, y), atan2(y, ((1 - x) * (1 + x) - y * y) * 0.5)) * 0.5
    return make_complex(copysign(real, z.real), imag)


def complex_atan(z: Tensor) -> Tensor:
    return _over_i(complex_atanh(_times_i(z)))


def _hyperbolic(x: Tensor, y: Tensor, real: str, imag: str) -> Tensor:
    """real(x) cos(y) + i imag(x) sin(y). A zero part stays zero beside an infinite factor."""
    growth = elementwise(real, x), elementwise(imag, x)
    return make_complex(growth[0] * cos(y), where(y == 0, y * copysign(1, growth[1]), growth[1] * sin(y)))


def complex_sinh(z: Tensor) -> Tensor:
    return _hyperbolic(z.real, z.imag, "math.sinh", "math.cosh")


def complex_cosh(z: Tensor) -> Tensor:
    return _hyperbolic(z.real, z.imag, "math.cosh", "math.sinh")
