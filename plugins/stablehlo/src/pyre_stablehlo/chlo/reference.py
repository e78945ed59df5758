"""The special functions in numpy. Each takes and gives doubles."""

from __future__ import annotations

import math
import statistics

import numpy as np

from pyre.ir import Array

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B2, B4, ...
_SHIFT = 24  # terms that are summed before an asymptotic series takes over
_NODES = 64


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # a pole, or too large
        return math.inf


def _erf_inv(x: float) -> float:
    size = abs(x)
    if not size < 1:
        return math.copysign(math.inf, x) if size == 1 else math.nan
    y = -statistics.NormalDist().inv_cdf((1 - size) / 2) / math.sqrt(2) if size > 1e-6 else size
    for _ in range(2):  # Newton's steps restore the digits that 1 - x lost
        excess = math.erf(y) - size if size < 0.5 else (1 - size) - math.erfc(y)
        y -= excess * math.exp(y * y) * math.sqrt(math.pi) / 2
    return math.copysign(y, x)


lgamma, erf_inv = (np.vectorize(function, otypes=[float]) for function in (_lgamma, _erf_inv))


def bessel_i1e(x: Array) -> Array:
    """x/pi times the integral over [0, pi] of exp(|x| (cos t - 1)) sin(t)^2, by the midpoint rule."""
    size = np.abs(x)
    step = np.minimum(math.pi, 12 / np.sqrt(size)) / _NODES  # beyond that, the integrand is nothing
    angles = ((node + 0.5) * step for node in range(_NODES))
    total = sum(np.exp(-2 * (size * np.sin(t / 2) ** 2)) * (size * np.sin(t) * np.sin(t)) for t in angles)
    return np.copysign(np.where(np.isinf(x), 0, total * step / math.pi), x)


def digamma(x: Array) -> Array:
    """NaN at the poles."""
    y = np.where(x < 0, 1 - x, x)
    far = y + _SHIFT
    series = np.log(far) - 0.5 / far - sum(b / (2 * k * far ** (2 * k)) for k, b in enumerate(_BERNOULLI, 1))
    value = series - sum(1 / (y + k) for k in reversed(range(_SHIFT)))
    reflected = value - math.pi / np.tan(math.pi * (x - np.rint(x)))
    return np.where((x <= 0) & (x == np.floor(x)), np.nan, np.where(x < 0, reflected, value))


def _hurwitz(s: Array, q: Array) -> Array:
    """The Euler-Maclaurin formula, for positive q."""
    far = q + _SHIFT
    tail, factor = 1 / (s - 1) + 0.5 / far, s / far / far / 2
    for k, b in enumerate(_BERNOULLI, 1):
        tail = tail + b * factor
        factor = factor * (s + 2 * k - 1) * (s + 2 * k) / (far * far * (2 * k + 1) * (2 * k + 2))
    power = far ** (1 - s)
    return sum(((q + k) ** -s for k in reversed(range(_SHIFT))), np.where(power == 0, 0, power * tail))


def zeta(s: Array, q: Array) -> Array:
    """The sum over k of (q + k)^-s. A negative q needs a whole s, and at a pole only an even s has a limit."""
    fraction, sign = q - np.floor(q), np.where(s % 2 == 0, 1, -1)
    folded = _hurwitz(s, fraction) + sign * _hurwitz(s, np.ceil(q) - q) - sign * _hurwitz(s, 1 - q)
    value = np.where(q > 0, _hurwitz(s, q), np.where(fraction == 0, np.where(sign > 0, np.inf, np.nan), folded))
    return np.where(s == 1, np.inf, np.where((s < 1) | ((q <= 0) & (s != np.floor(s))), np.nan, value))


def polygamma(n: Array, x: Array) -> Array:
    """The n-th derivative of digamma, for a whole n that is not negative."""
    value = np.where(n % 2 == 0, -1, 1) * np.exp(lgamma(n + 1)) * zeta(n + 1, x)
    return np.where((n < 0) | (n != np.floor(n)), np.nan, np.where(n == 0, digamma(x), value))
